# The `stepgraph` program. Each backend is optional.

cli_deps = [stepgraph_onnx_dep, stepgraph_json_dep, cli11_dep]
foreach part : ['onnxruntime', 'onednn', 'opencl', 'mpi', 'cache']
  cli_deps += available.get(part, [])
endforeach

# Arguments and reports take longer to optimise than they ever take to run.
cli_front = static_library(
  'cli_front',
  'console.cpp',
  'described.cpp',
  'devices.cpp',
  'main.cpp',
  'reports.cpp',
  cpp_args: '-DSTEPGRAPH_VERSION="@0@"'.format(meson.project_version()),
  dependencies: cli_deps,
  override_options: ['optimization=' + (get_option('optimization') == '0' ? '0' : '1')],
)

# The linker keeps the first copy of an inline function, so the planner and the runtime lead.
stepgraph_cli = executable(
  'stepgraph',
  'planning.cpp',
  'running.cpp',
  'onednn_device.cpp',
  'onnxruntime_device.cpp',
  'opencl_device.cpp',
  'remote_devices.cpp',
  'onnx_files.cpp',
  'tuning.cpp',
  'compare.cpp',
  'seeded_inputs.cpp',
  link_whole: cli_front,
  dependencies: cli_deps,
)
