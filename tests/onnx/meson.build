tests += {
  'sources': files('bad_model_test.cpp', 'load_test.cpp', 'op_test.cpp', 'tensor_file_test.cpp'),
  'needs': ['onnx'],
}
