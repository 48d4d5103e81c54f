tests += {
  'sources': files('device_test.cpp', 'hazards_test.cpp', 'loop_test.cpp', 'profile_test.cpp'),
  'needs': ['onnxruntime'],
}
tests += {
  'sources': files('node_suite_test.cpp'),
  'needs': ['onnxruntime'] + ('onednn' in available ? ['onednn'] : []),
}

# A program of its own, since it chooses another ONNX Runtime library.
if 'onnxruntime' in available
  provider_tests = executable(
    'provider_tests',
    'provider_test.cpp',
    dependencies: [test_dep, stepgraph_onnxruntime_dep],
    override_options: ['optimization=0', 'b_ndebug=false'],
  )
  test('provider', provider_tests, args: '--allow-running-no-tests', env: {'LP_NUM_THREADS': '1'}, timeout: 300)
  if is_variable('stepgraph_cli')
    old_library = shared_module('old_onnxruntime', 'old_library.cpp')
    test(
      'stepgraph provider',
      import('python').find_installation('python3', modules: ['onnx'], required: false, disabler: true),
      args: files('../../cli/provider_test.py'),
      env: {
        'STEPGRAPH': stepgraph_cli.full_path(),
        'OLD_LIBRARY': old_library.full_path(),
        'LP_NUM_THREADS': '1',
        'PYTHONDONTWRITEBYTECODE': '1',
      },
      depends: [stepgraph_cli, old_library],
      timeout: 300,
    )
  endif
endif
