tests += {
  'sources': files('device_test.cpp', 'operations_test.cpp'),
  'needs': ['onednn', 'onnxruntime'],
}
