tests += {
  'sources': files('device_test.cpp', 'operations_test.cpp', 'sweep_test.cpp', 'values_test.cpp'),
  'needs': ['onednn', 'onnxruntime'],
}
