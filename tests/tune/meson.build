tests += {'sources': files('calibrate_test.cpp')}
tests += {
  'sources': files('cache_test.cpp', 'schedule_file_test.cpp'),
  'needs': ['cache'],
  'environment': {'STEPGRAPH_SCHEDULE_V1': meson.current_source_dir() / 'schedule_v1.json'},
}
