tests += {'sources': files('readers_test.cpp'), 'needs': ['json']}

if is_variable('stepgraph_cli') and 'onednn' in available and 'onnxruntime' in available
  # The script makes its models with the onnx package.
  test(
    'stepgraph program',
    import('python').find_installation('python3', modules: ['onnx'], required: false, disabler: true),
    args: files('program_test.py'),
    env: {'STEPGRAPH': stepgraph_cli.full_path()},
    depends: stepgraph_cli,
    timeout: 300,
  )
endif
