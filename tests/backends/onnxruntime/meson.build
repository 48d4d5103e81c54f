tests += {'sources': files('device_test.cpp', 'loop_test.cpp', 'profile_test.cpp'), 'needs': ['onnxruntime']}
tests += {
  'sources': files('node_suite_test.cpp'),
  'needs': ['onnxruntime'] + ('onednn' in available ? ['onednn'] : []),
}
