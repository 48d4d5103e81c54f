tests += {
  'sources': files(
    'binding_test.cpp',
    'concurrency_test.cpp',
    'execution_test.cpp',
    'failing_device_test.cpp',
    'fallback_test.cpp',
    'fork_test.cpp',
    'stop_test.cpp',
    'stream_test.cpp',
  ),
}

# It replaces operator new, as the sanitisers do.
if get_option('b_sanitize') in ['none', '']
  tests += {'sources': files('allocation_test.cpp'), 'program': 'allocation'}
endif
