remote_driver = executable(
  'driver',
  'driver.cpp',
  include_directories: '..',
  dependencies: stepgraph_dep,
  override_options: ['optimization=0', 'b_ndebug=false'],
)
tests += {
  'sources': files('isolated_test.cpp', 'protocol_test.cpp'),
  'depends': [remote_driver],
  'environment': {'STEPGRAPH_TEST_DRIVER': remote_driver.full_path()},
}

mpiexec = find_program('mpiexec', required: get_option('mpi'))
if 'mpi' in available and mpiexec.found()
  tests += {
    'sources': files('mpi_test.cpp'),
    'needs': ['mpi', 'onnxruntime'],
    'program': 'mpi',
    'launcher': [mpiexec, '-n', '3'],
  }

  if is_variable('stepgraph_cli') and 'onednn' in available and 'onnxruntime' in available
    test(
      'remote commands',
      import('python').find_installation('python3', modules: ['onnx'], required: false, disabler: true),
      args: files('commands_test.py'),
      env: {'STEPGRAPH': stepgraph_cli.full_path(), 'MPIEXEC': mpiexec.full_path()},
      depends: stepgraph_cli,
      timeout: 300,
    )
  endif
endif
