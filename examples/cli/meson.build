# The `stepgraph` program. Each backend is optional.

cli_deps = [stepgraph_onnx_dep, stepgraph_json_dep, cli11_dep]
foreach part : ['onnxruntime', 'onednn', 'opencl', 'cache', 'tflite']
  cli_deps += available.get(part, [])
endforeach

# Arguments and reports take longer to optimise than they ever take to run.
cli_options = ['optimization=' + (get_option('optimization') == '0' ? '0' : '1')]
cli_front = static_library(
  'cli_front',
  'baking.cpp',
  'console.cpp',
  'data_sets.cpp',
  'described.cpp',
  'devices.cpp',
  'files.cpp',
  'main.cpp',
  'reports.cpp',
  cpp_args: '-DSTEPGRAPH_VERSION="@0@"'.format(meson.project_version()),
  dependencies: cli_deps,
  override_options: cli_options,
)

# The linker keeps the first copy of an inline function, so the planner and the runtime lead.
cli_back = static_library(
  'cli_back',
  'planning.cpp',
  'packing.cpp',
  'running.cpp',
  'checking.cpp',
  'onednn_device.cpp',
  'onnxruntime_device.cpp',
  'opencl_device.cpp',
  'isolated_device.cpp',
  'onnx_files.cpp',
  'tuning.cpp',
  'compare.cpp',
  'seeded_inputs.cpp',
  dependencies: cli_deps,
)

cli_with_mpi = []
if 'mpi' in available
  cli_mpi = static_library(
    'cli_mpi',
    'mpi_devices.cpp',
    dependencies: cli_deps + available['mpi'],
    override_options: cli_options,
  )
  cli_with_mpi += executable('stepgraph-mpi', link_whole: [cli_back, cli_front, cli_mpi], dependencies: cli_deps)
endif

stepgraph_cli = executable(
  'stepgraph',
  'mpi_handover.cpp',
  link_whole: [cli_back, cli_front],
  link_depends: cli_with_mpi,
  dependencies: cli_deps,
)

stepgraph_bake = executable(
  'stepgraph-bake',
  'bake_only.cpp',
  objects: cli_front.extract_objects('baking.cpp', 'console.cpp', 'files.cpp'),
  dependencies: stepgraph_tflite_dep,
  override_options: cli_options,
)
