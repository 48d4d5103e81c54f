tests += {
  'sources': files('bad_model_test.cpp', 'load_test.cpp', 'op_test.cpp', 'tensor_file_test.cpp'),
  'needs': ['onnx'],
}
tests += {'sources': files('shared_weights_test.cpp'), 'needs': ['onnxruntime']}
tests += {
  'sources': files('shape_sweep_test.cpp'),
  'needs': ['onnxruntime'] + ('onednn' in available ? ['onednn'] : []),
  'environment': {'STEPGRAPH_SHAPE_SWEEP': meson.current_source_dir() / 'shape_sweep.txt'},
}
