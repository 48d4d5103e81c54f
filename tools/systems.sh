#!/usr/bin/env bash
# Builds the core for other systems, and runs it there. See docs/systems.md.
#
#   tools/systems.sh quick|whole [windows|aarch64|arm|libc++]...
#   tools/systems.sh packages      prints the Debian packages that it installs
#
# STEPGRAPH_PROBE    a native build of tests/systems/probe.cpp, to save making one
# STEPGRAPH_SYSTEMS  a folder to build in and keep, in place of a temporary one
# STEPGRAPH_JOBS     how many compilers run at once
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cd "$root"
# shellcheck source=tools/setup.sh
source tools/setup.sh

debian_systems_packages=(g++ ninja-build libboost-dev librange-v3-dev catch2 nlohmann-json3-dev
  libxxhash-dev g++-mingw-w64-x86-64-posix wine wine64 qemu-user g++-aarch64-linux-gnu
  g++-arm-linux-gnueabihf clang-16 lld-16 libc++-16-dev libc++abi-16-dev)

# Sets how to compile for the system NAME, how to link, and what starts its programs.
choose() {
  local gcc='-fconstexpr-ops-limit=2147483647'
  linker='' link=-static suffix='' runner=() optimised=-O0 alone=-fwhole-program
  case $1 in
    native) compiler="/usr/bin/g++ $gcc" link='' ;;
    # GNU's linker takes minutes over so many sections, and this GCC starts no other.
    windows)
      compiler="x86_64-w64-mingw32-g++-posix $gcc -Wa,-mbig-obj" suffix=.exe runner=(wine)
      linker='clang++-16 --target=x86_64-w64-mingw32 -fuse-ld=lld-16'
      link+=" -L$(echo /usr/lib/gcc/x86_64-w64-mingw32/*-posix)"
      ;;
    # At -O2, GCC fuses multiplications and additions here.
    aarch64)
      compiler="aarch64-linux-gnu-g++ $gcc -Wno-psabi"
      runner=(qemu-aarch64) optimised='-O2 -Wno-maybe-uninitialized'
      ;;
    arm)
      compiler="arm-linux-gnueabihf-g++ $gcc -D_FILE_OFFSET_BITS=64 -Wno-psabi"
      runner=(qemu-arm) optimised=-O1
      ;;
    # With the plain POSIX calls, this is as near to macOS as Linux gets.
    libc++)
      compiler='/usr/bin/clang++-16 -stdlib=libc++ -fconstexpr-steps=2147483647'
      compiler+=' -DSTEPGRAPH_LINUX_CALLS=0' link='' alone=''
      ;;
    *) fail "there is no system named $1" ;;
  esac
  [[ ${runner[*]} != qemu* ]] || compiler+=' -DSTEPGRAPH_TESTS_EMULATED'
}

includes() {
  printf '#include "%s"\n' "$@"
}

# Leaves a file with the same text as it is, so that nothing is rebuilt.
write_if_changed() {
  local text
  text=$(cat)
  [[ $text == "$(cat "$1" 2>/dev/null)" ]] || echo "$text" >"$1"
}

# The headers of the library that match a pattern, less those that match another.
headers() {
  (cd include && find stepgraph -name '*.hpp' | grep -E "$1" | grep -Ev "$2" | sort)
}

# Includes the headers given with the macros of <windows.h> defined. MinGW's standard library
# removes `min` and `max`, which Microsoft's does not, so it and the other packages come first.
after_windows_h() {
  echo '#ifdef _WIN32'
  grep -rhE '^#include <[a-z_]+>' include | sort -u
  grep -hE '^#include <.*/.*>' "${@/#/include/}" | grep -Ev '<(sys|linux)/' | sort -u
  printf '%s\n' '#include <windows.h>' '#undef min' '#undef max' '#define small char' \
    '#define min(a, b) (((a) < (b)) ? (a) : (b))' '#define max(a, b) (((a) > (b)) ? (a) : (b))'
  includes "$@"
  printf '%s\n' '#undef min' '#undef max' '#undef small' '#endif'
}

# The translation units, which are the same for every system.
write_sources() {
  local name portable to=$work/sources
  local needs_more='/(onnx|onnxruntime|onednn|opencl|backends|tflite)[/.]|mpi|isolated|serve\.hpp|_channel|mailbox'
  mkdir -p "$to" "$work/packages"
  # A cross compiler must not see the rest of /usr/include.
  for name in boost range concepts meta std catch2 nlohmann xxhash.h; do
    ln -sfn "/usr/include/$name" "$work/packages/$name"
  done
  for name in onnx google absl utf8_validity.h utf8_range.h flatbuffers; do
    ln -sfn "$root/.env/include/$name" "$work/packages/$name"
  done
  mapfile -t portable < <(headers . "$needs_more")
  { after_windows_h "${portable[@]}" && includes systems/probe.cpp; } | write_if_changed "$to/quick.cpp"
  includes stepgraph/implementation.hpp | write_if_changed "$to/library.cpp"
  mapfile -t portable < <(headers . "$needs_more|/impl|/host/os/")
  {
    includes "${portable[@]}"
    printf '%s\n' '#ifdef _WINDOWS_' '#error a header brings <windows.h>' '#elif defined(_WIN32)' \
      '#include <windows.h>' '#endif'
  } | write_if_changed "$to/headers.cpp"
  mapfile -t portable < <(headers '^stepgraph/(onnx|tflite)/' '^$')
  { after_windows_h "${portable[@]}" && includes "${portable[@]}"; } | write_if_changed "$to/importers.cpp"
  (
    cd tests
    includes solve/*_test.cpp | write_if_changed "$to/solving.cpp"
    includes {core,model,schedule,static,report,hazards,testing}/*_test.cpp | write_if_changed "$to/planning.cpp"
    includes {host,run,random,tune}/*_test.cpp | grep -Ev 'allocation|onnx' | write_if_changed "$to/running.cpp"
  )
}

write_build_file() {
  local separate=-DSTEPGRAPH_SEPARATE_COMPILATION sources=$work/sources
  # The library's own warnings show in the units that have no test.
  local tests="$separate -w"
  write_if_changed "$out/build.ninja" <<END
compile = $compiler -std=c++20 -pthread -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror \$
  -I$root/include -I$root/tests -I. -isystem $work/packages -DXXH_INLINE_ALL \$
  -DSTEPGRAPH_HAS_JSON -DSTEPGRAPH_HAS_CACHE
rule compile
  command = \$compile \$flags -MD -MF \$out.d -c \$in -o \$out
  depfile = \$out.d
  deps = gcc
rule check
  command = \$compile \$flags -MD -MF \$out.d -fsyntax-only \$in && touch \$out
  depfile = \$out.d
  deps = gcc
rule link
  command = ${linker:-$compiler} -pthread $link \$in -o \$out
rule run
  command = ${runner[*]} ./\$in >\$out
build quick.o: compile $sources/quick.cpp
  flags = $alone
build quick$suffix: link quick.o
build importers.checked: check $sources/importers.cpp
  flags = -DONNX_ML=1 -DONNX_NAMESPACE=onnx
build headers.checked: check $sources/headers.cpp
  flags = $separate
build library.o: compile $sources/library.cpp
  flags = $separate $optimised
build solving.o: compile $sources/solving.cpp
  flags = $tests ${optimised/2*/1}
build baked_models.hpp: run bake_models$suffix
build planning.o: compile $sources/planning.cpp || baked_models.hpp
  flags = $tests
$(
    for source in "$sources/running.cpp" \
      "$root"/tests/{systems/probe,static/bake_models,run/allocation_test,support/catch2_main}.cpp; do
      printf 'build %s.o: compile %s\n  flags = %s\n' "$(basename "$source" .cpp)" "$source" "$tests"
    done
  )
# Of an inline function's copies the first is kept, so the optimised objects come first.
build probe$suffix: link library.o probe.o
build bake_models$suffix: link library.o bake_models.o
build core_tests$suffix: link library.o solving.o planning.o running.o catch2_main.o
build allocation_tests$suffix: link library.o allocation_test.o catch2_main.o
END
}

prepare() {
  choose "$1"
  out=$work/$1
  mkdir -p "$out"
  write_build_file
}

build() {
  ninja -C "$out" -k 0 -j "${STEPGRAPH_JOBS:-$(nproc)}" --quiet "$@" >&2
}

run() {
  local program=$1
  shift
  (cd "$out" && timeout 3000 "${runner[@]}" "./$program$suffix" "$@")
}

has_native_plans() {
  run "$1" "$seeds" | tr -d '\r' >"$out/plans" && diff "$work/plans" "$out/plans" >&2
}

quick() {
  build "quick$suffix" && has_native_plans quick
}

whole() {
  local status=0
  build "probe$suffix" "core_tests$suffix" "allocation_tests$suffix" || return 1
  build headers.checked || status=1
  [[ $1 != windows ]] || build quick.o || status=1
  if [[ $1 == libc++ ]]; then
    echo "The importers are skipped: Clang 16 crashes on protobuf's headers." >&2
  elif has_environment; then
    build importers.checked || status=1
  else
    echo "The importers are skipped: their packages' headers come with .env/." >&2
  fi
  has_native_plans probe || status=1
  export STEPGRAPH_SCHEDULE_V1=$root/tests/tune/schedule_v1.json
  STEPGRAPH_SEEDS=${STEPGRAPH_SEEDS:-0:300} run core_tests >&2 || status=1
  run allocation_tests >&2 || status=1
  return "$status"
}

clean_up() {
  [[ ! -d $WINEPREFIX ]] || wineserver --kill --wait || true
  [[ -n ${STEPGRAPH_SYSTEMS:-} ]] || rm -rf "$work"
}

mode=${1:-}
case $mode in
  quick) seeds=10 ;;
  whole) seeds=100 ;;
  packages) echo "${debian_systems_packages[@]}" && exit ;;
  *) fail "usage: tools/systems.sh quick|whole [windows|aarch64|arm|libc++]..." ;;
esac
systems=("${@:2}")
((${#systems[@]} > 0)) || systems=(windows aarch64 arm libc++)
for system in "${systems[@]}"; do choose "$system"; done
export PATH=/usr/bin:/bin:/usr/sbin:/sbin
install_debian_packages "${debian_systems_packages[@]}"

work=$(realpath -m "${STEPGRAPH_SYSTEMS:-$(mktemp -d)}")
# Wine keeps a Unicode name only in a UTF-8 locale. The overrides keep it from fetching anything.
export LC_ALL=C.UTF-8 WINEPREFIX=$work/wine WINEDEBUG=-all
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
trap clean_up EXIT
write_sources

probe=${STEPGRAPH_PROBE:-}
if [[ -z $probe ]]; then
  prepare native
  build quick || exit 1
  probe=$out/quick
fi
"$probe" "$seeds" >"$work/plans" || exit 1

status=0
for system in "${systems[@]}"; do
  prepare "$system"
  verdict=ok
  "$mode" "$system" || verdict=FAILED status=1
  echo "$system: $verdict"
done
exit "$status"
