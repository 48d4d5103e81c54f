tests += {'sources': files('calibrate_test.cpp')}
tests += {
  'sources': files('cache_test.cpp', 'schedule_file_test.cpp'),
  'needs': ['cache'],
  'environment': {'STEPGRAPH_SCHEDULE_V1': meson.current_source_dir() / 'schedule_v1.json'},
}
tests += {
  'sources': files('onnx_schedule_test.cpp'),
  'needs': ['json', 'onnxruntime', 'onednn'],
  'environment': {'STEPGRAPH_ONNX_SCHEDULES': meson.current_source_dir() / 'onnx_v1'},
}
