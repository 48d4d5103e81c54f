#!/bin/sh
# Builds a program for a Cortex-M4F, checks that it has no heap, and runs it in QEMU, where it can
# open the files of the current folder. By default the program is the tone detector.
# usage: cortex-m.sh OUTPUT.elf [SOURCE.cpp [COMPILER ARGUMENT]...]
set -eu
here=$(dirname "$0")
image=$1
shift
[ $# -gt 0 ] || set -- "$here/main.cpp"
if ! command -v arm-none-eabi-g++ >/dev/null || ! command -v qemu-system-arm >/dev/null; then
  echo "skipped: it needs Debian's gcc-arm-none-eabi, libstdc++-arm-none-eabi-newlib and qemu-system-arm"
  exit 77
fi
arm-none-eabi-g++ -std=c++20 -Os -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 \
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -ffunction-sections -fdata-sections \
  -fconstexpr-ops-limit=2147483647 -Wall -Wextra -Werror -Wno-psabi -I "$here/../../include" -I "$here" \
  "$@" "$here/startup.S" "$here/board.cpp" "$here/no_heap.cpp" \
  --specs=nano.specs -nostartfiles -T "$here/mps2.ld" -Wl,--gc-sections -o "$image"
arm-none-eabi-size "$image"
if arm-none-eabi-nm --demangle "$image" | grep -E 'malloc|sbrk|Partitioner|placing::|packing::'; then
  echo "the firmware holds a heap or a planner"
  exit 1
fi
exec qemu-system-arm -machine mps2-an386 -display none -monitor none -serial none \
  -semihosting-config enable=on,target=native -kernel "$image" </dev/null
