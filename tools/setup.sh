# Gets the project's tools and configures build folders. Sourced by ./dev and .ci/run, which set
# `root` and work there. What setting up prints goes to standard error.

debian_core_packages=(g++ meson ninja-build pkg-config libboost-dev librange-v3-dev catch2)
debian_firmware_packages=(gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib
  qemu-system-arm)

fail() {
  echo "dev: $*" >&2
  exit 2
}

install_debian_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  command -v apt-get >/dev/null ||
    fail "this needs micromamba, mamba or conda on the path, or Debian's packages: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing Debian's packages: ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

conda_client() {
  type -P micromamba || type -P mamba || type -P conda
}

# Stops unless FOLDER is absent, is empty, or holds the file STAMP, which only this script writes.
require_own_folder() {
  local folder=$1 stamp=$2 reason
  if [[ -L $folder ]]; then
    reason="it is a symbolic link"
  elif [[ -e $folder && ! -d $folder ]]; then
    reason="it is a file"
  elif [[ -d $folder && ! -f $folder/$stamp && -n $(ls -A "$folder") ]]; then
    reason="it has content, and no $stamp"
  else
    return 0
  fi
  fail "this script did not make ${folder#"$root"/} ($reason), and needs that name." \
    "Move it away or delete it, and run this again."
}

# A conda client takes no folder that has a stamp in it already. So while one creates FOLDER, the
# empty FOLDER-unfinished stands beside it. This turns that into a stamp that matches nothing.
stamp_unfinished_environment() {
  local folder=$1
  [[ -d $folder-unfinished ]] || return 0
  [[ -L $folder || ! -d $folder/conda-meta ]] || echo unfinished >"$folder/.made-from"
  rmdir "$folder-unfinished"
}

# Makes or updates the environment FOLDER from FILE, unless it was made here from that very text.
make_environment() {
  local folder=$root/$1 file=$2 client wanted action=update
  wanted=$(echo "$folder" && cat "$file")
  [[ $(cat "$folder/.made-from" 2>/dev/null) != "$wanted" ]] || return 0
  client=$(conda_client) || fail "making $1/ from $file needs micromamba, mamba or conda on the path"
  stamp_unfinished_environment "$folder"
  require_own_folder "$folder" .made-from
  echo "Making $1/ from $file with ${client##*/}. This takes a minute or two." >&2
  # An environment that is half made, or was made in another place, cannot be updated. Its stamp
  # goes last, so that it is still known if this is interrupted.
  if [[ $(head -n 1 "$folder/.made-from" 2>/dev/null) != "$folder" ]]; then
    [[ ! -d $folder ]] || find "$folder" -mindepth 1 ! -name .made-from -delete
    rm -rf "$folder"
    mkdir "$folder-unfinished"
    action=create
  fi
  (
    trap 'stamp_unfinished_environment "$folder"' EXIT
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
      "$client" env "$action" --quiet --prefix "$folder" --file "$file" >&2
  )
  echo "$wanted" >"$folder/.made-from"
}

has_environment() {
  [[ -f $root/.env/.made-from ]]
}

need_environment() {
  has_environment || fail "$1 needs conda-forge's tools: put micromamba, mamba or conda on the path"
}

say_what_is_left_out() {
  cat >&2 <<'END'

Built with Debian's packages, which cover the core. Left out: the ONNX importer, the ONNX Runtime,
oneDNN and OpenCL devices, the `stepgraph` command, the speech demo, and their tests.
To get them, put micromamba, mamba or conda on the path and run this again.
END
}

set_up() {
  if has_environment || conda_client >/dev/null; then
    make_environment .env environment.yml
    export PATH=$root/.env/bin:$PATH
    export CXX=${STEPGRAPH_CXX:-$root/.env/bin/g++}
    local data=("$root"/.env/lib/python3*/site-packages/onnx/backend/test/data)
    export STEPGRAPH_ONNX_TEST_DATA=${data[-1]}
  else
    install_debian_packages "${debian_core_packages[@]}"
  fi
}

# Lets `ort:webgpu` run, on a software adapter if there is no GPU. See docs/providers.md.
set_up_providers() {
  has_environment || return 0
  make_environment .env-providers tools/providers.yml
  local folder=$root/.env-providers
  local wheels=$folder/lib/python3.11/site-packages
  local library=("$wheels"/onnxruntime/capi/libonnxruntime.so.*)
  local plugin=$wheels/onnxruntime_ep_webgpu adapter=("$folder"/share/vulkan/icd.d/lvp_*.json)
  # The plugin looks for Vulkan's loader beside itself, and then in the system's folders.
  [[ -L $plugin/libvulkan.so.1 || ! -d $plugin ]] || ln -sf "$folder/lib/libvulkan.so.1" "$plugin"
  export STEPGRAPH_ORT_LIBRARY=${STEPGRAPH_ORT_LIBRARY:-${library[0]}}
  export STEPGRAPH_ORT_PLUGINS=${STEPGRAPH_ORT_PLUGINS:+$STEPGRAPH_ORT_PLUGINS:}$plugin/libonnxruntime_providers_webgpu.so
  export VK_ADD_DRIVER_FILES=${VK_ADD_DRIVER_FILES:+$VK_ADD_DRIVER_FILES:}${adapter[0]}
  export ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1 ORT_DISABLE_TELEMETRY=1
}

# Configures the build folder FOLDER with Meson's OPTIONS, and again each time, to find new files.
# In the environment every optional part is required, so that none drops out unnoticed.
configure() {
  local folder=$1 mode=() options=(-Dwerror=true -Doptimization=2 -Ddebug=false -Db_ndebug=true) tools log
  shift
  ! has_environment || options+=(-Dauto_features=enabled)
  tools="$(type -P meson) ${CXX:-} $(cksum "$root/environment.yml")"
  if [[ $(cat "$folder/.made-with" 2>/dev/null) == "$tools" ]]; then
    mode=(--reconfigure)
  else
    require_own_folder "$folder" .made-with
    mkdir -p "$folder"
    echo unfinished >"$folder/.made-with"
    # Without these, Meson and Ninja start afresh. Whatever else was put there stays.
    rm -rf "$folder"/{meson-private,meson-info,meson-uninstalled,build.ninja,.ninja_log,.ninja_deps}
  fi
  log=$(meson setup "${mode[@]}" "$folder" "${options[@]}" "$@" 2>&1) || {
    echo "$log" >&2
    return 1
  }
  echo "$tools" >"$folder/.made-with"
}

# So that tests which fail to build are not counted by an earlier run's results.
forget_test_results() {
  [[ ! -f $1/.made-with ]] || rm -f "$1/meson-logs/testlog.json"
}

# Builds and runs the tests of the build folder FOLDER, with further arguments for `meson test`.
test_in() {
  local folder=$1
  shift
  forget_test_results "$folder"
  (($# > 0)) || ninja -C "$folder" -j "$(nproc)" meson-test-prereq || return
  meson test -C "$folder" --print-errorlogs --num-processes "$(nproc)" "$@"
}
