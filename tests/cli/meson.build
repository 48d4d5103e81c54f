tests += {'sources': files('readers_test.cpp'), 'needs': ['json']}

if is_variable('stepgraph_cli') and 'onednn' in available and 'onnxruntime' in available
  # The scripts make their models with the onnx package.
  foreach script : ['pack', 'program', 'safety']
    test(
      f'stepgraph @script@',
      import('python').find_installation('python3', modules: ['onnx'], required: false, disabler: true),
      args: files(f'@script@_test.py'),
      env: {'STEPGRAPH': stepgraph_cli.full_path(), 'PYTHONDONTWRITEBYTECODE': '1'},
      depends: stepgraph_cli,
      timeout: 300,
    )
  endforeach
endif
