if 'tflite' in available
  litert = import('python').find_installation('python3', modules: ['ai_edge_litert'], required: false, disabler: true)
  scripts = {'PYTHONPATH': meson.project_source_root() / 'tools', 'PYTHONDONTWRITEBYTECODE': '1'}
  run_layers = executable(
    'run_layers',
    'run_layers.cpp',
    include_directories: '..',
    dependencies: stepgraph_tflite_dep,
    override_options: test_options,
  )
  test(
    'int8 layers',
    litert,
    args: files('layers_test.py'),
    env: scripts + {'RUN_LAYERS': run_layers.full_path()},
    depends: run_layers,
    timeout: 120,
  )
  if is_variable('stepgraph_bake')
    test(
      'stepgraph bake',
      litert,
      args: files('command_test.py'),
      env: scripts + {'STEPGRAPH': stepgraph_cli.full_path()},
      depends: stepgraph_cli,
    )
    test(
      'baked firmware',
      litert,
      args: files('firmware_test.py'),
      env: scripts + {'STEPGRAPH_BUILD': meson.project_build_root()},
      depends: stepgraph_bake,
      timeout: 120,
    )
  endif
endif
