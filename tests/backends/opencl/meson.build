tests += {
  'sources': files(
    'device_test.cpp',
    'fences_test.cpp',
    'hardware_test.cpp',
    'numerics_test.cpp',
    'operations_test.cpp',
  ),
  'needs': ['opencl', 'onnxruntime'],
}
