project(
  'stepgraph',
  'cpp',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'warning_level=3', 'buildtype=release', 'b_ndebug=if-release'],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')
pkgconfig = import('pkgconfig')
pkgconfig_dir = get_option('datadir') / 'pkgconfig'

# The core.

core_packages = [dependency('threads')]
if not cpp.has_header('boost/container/flat_map.hpp')
  core_packages += dependency('boost', include_type: 'system')
endif
if not cpp.has_header('range/v3/version.hpp')
  core_packages += dependency('range-v3', include_type: 'system')
endif

stepgraph_header_only_dep = declare_dependency(
  include_directories: 'include',
  # A static plan runs the planner inside the compiler.
  compile_args: cpp.get_supported_arguments(
    '-fconstexpr-ops-limit=2147483647',
    '-fconstexpr-steps=2147483647',
  ),
  dependencies: core_packages,
)

# The project's own programs have the library compiled once, and need its warnings.
separate = get_option('separate_compilation') or not meson.is_subproject()
if not meson.is_subproject()
  add_project_arguments(cpp.get_supported_arguments('-Wshadow', '-Wconversion'), language: 'cpp')
endif

# The file that compiles each part's definitions.
implementations = {}
foreach part : ['core', 'json', 'cache', 'onnx', 'onnxruntime', 'onednn', 'opencl', 'mpi', 'tflite']
  source = configure_file(
    input: 'cmake/implementation.cpp.in',
    output: f'stepgraph-@part@.cpp',
    configuration: {'part': part},
  )
  implementations += {part: source}
endforeach

# The static libraries that hold them, by name.
compiled_parts = {}

stepgraph_dep = stepgraph_header_only_dep
if separate
  declared = declare_dependency(
    compile_args: '-DSTEPGRAPH_SEPARATE_COMPILATION',
    dependencies: stepgraph_dep,
  )
  compiled = static_library(
    'stepgraph',
    implementations['core'],
    dependencies: declared,
    build_by_default: false,
  )
  compiled_parts += {'core': compiled}
  stepgraph_dep = declare_dependency(link_with: compiled, dependencies: declared)
endif
meson.override_dependency('stepgraph', stepgraph_dep)
pkgconfig.generate(
  name: 'stepgraph',
  description: 'Splits a graph of operations across devices, plans its memory and runs it',
  libraries: core_packages,
  install_dir: pkgconfig_dir,
)

# The optional parts: the parts that each is built on, its packages and its flags.
# cmake/stepgraph-targets.cmake says the same for CMake.

recipes = {
  'json': {'packages': [dependency('nlohmann_json', required: get_option('json'))]},
  'cache': {
    'parts': ['json'],
    'packages': [dependency('libxxhash', required: get_option('cache'))],
  },
  'onnx': {
    'packages': [
      # Debian 12's libonnx is too old for the importer, and lacks this header.
      cpp.find_library('onnx', has_headers: 'onnx/inliner/inliner.h', required: get_option('onnx')),
      dependency('protobuf', include_type: 'system', required: get_option('onnx')),
    ],
    'flags': ['-DONNX_ML=1', '-DONNX_NAMESPACE=onnx'],
  },
  'onnxruntime': {
    'parts': ['onnx'],
    'packages': [
      cpp.find_library(
        'onnxruntime',
        has_headers: 'onnxruntime/core/session/onnxruntime_cxx_api.h',
        required: get_option('onnxruntime'),
      ),
    ],
  },
  'onednn': {
    'parts': ['onnx'],
    'packages': [cpp.find_library('dnnl', has_headers: 'oneapi/dnnl/dnnl.hpp', required: get_option('onednn'))],
  },
  'opencl': {
    'parts': ['onnx'],
    'packages': [
      dependency('OpenCL', required: get_option('opencl')),
      dependency('clblast', required: get_option('opencl')),
    ],
  },
  'mpi': {'packages': [dependency('mpi', language: 'cpp', required: get_option('mpi'))]},
  'tflite': {'packages': [dependency('flatbuffers', include_type: 'system', required: get_option('tflite'))]},
}

# What was found, by name. A part that is missing is a disabler in `stepgraph_NAME_dep`, so the
# targets that use it drop out of the build.
available = {}
foreach name, recipe : recipes
  found = true
  foreach package : recipe['packages']
    found = found and package.found()
  endforeach
  bases = [stepgraph_dep]
  base_names = ['stepgraph']
  foreach base : recipe.get('parts', [])
    if base in available
      bases += available[base]
      base_names += f'stepgraph-@base@'
    else
      get_option(name).require(false, error_message: f'it needs the feature "@base@"')
      found = false
    endif
  endforeach

  part = disabler()
  if found
    flags = ['-DSTEPGRAPH_HAS_' + name.to_upper()] + recipe.get('flags', [])
    part = declare_dependency(compile_args: flags, dependencies: bases + recipe['packages'])
    if separate
      compiled = static_library(
        f'stepgraph-@name@',
        implementations[name],
        dependencies: part,
        build_by_default: false,
      )
      compiled_parts += {name: compiled}
      part = declare_dependency(link_with: compiled, dependencies: part)
    endif
    available += {name: part}
    meson.override_dependency(f'stepgraph-@name@', part)
    pkgconfig.generate(
      name: f'stepgraph-@name@',
      description: f'The @name@ part of stepgraph',
      requires: base_names,
      libraries: recipe['packages'],
      extra_cflags: flags,
      install_dir: pkgconfig_dir,
    )
  endif
  set_variable(f'stepgraph_@name@_dep', part)
  summary(name, found, bool_yn: true, section: 'Optional parts')
endforeach

install_subdir('include/stepgraph', install_dir: get_option('includedir'))
subdir('cmake')

if meson.is_subproject()
  subdir_done()
endif

# The project's own programs.

# With a folder and shell patterns after it, prints the files there that match.
list_files = ['sh', '-c', 'cd "$0" && for f in $*; do [ ! -e "$f" ] || echo "$f"; done']

foreach folder, wanted : {'examples': 'examples', 'tests': 'tests', 'bench': 'benchmarks'}
  if get_option(wanted)
    subdir(folder)
  endif
endforeach
