tests += {
  'sources': files('device_test.cpp', 'fences_test.cpp', 'operations_test.cpp'),
  'needs': ['opencl', 'onnxruntime'],
}
