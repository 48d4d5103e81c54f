#!/bin/sh
# Cross-compiles the firmware for a Cortex-M4F, prints its sizes, and checks that it has no heap.
# usage: cortex-m.sh OUTPUT.elf
set -eu
here=$(dirname "$0")
if ! command -v arm-none-eabi-g++ >/dev/null; then
  echo "skipped: it needs Debian's gcc-arm-none-eabi and libstdc++-arm-none-eabi-newlib"
  exit 77
fi
# newlib's abort() raises a signal, and its signal table is on the heap.
arm-none-eabi-g++ -std=c++20 -Os -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 \
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -ffunction-sections -fdata-sections \
  -Wall -Wextra -Werror -Wno-psabi -I "$here/../../include" "$here/main.cpp" \
  --specs=nano.specs --specs=nosys.specs -Wl,--gc-sections -Wl,--defsym=abort=_exit -o "$1"
arm-none-eabi-size "$1"
if arm-none-eabi-nm --demangle "$1" | grep -E 'malloc|sbrk|Partitioner|placing::|packing::'; then
  echo "the firmware holds a heap or a planner"
  exit 1
fi
