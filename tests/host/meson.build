tests += {'sources': files('files_test.cpp', 'host_test.cpp', 'memory_space_test.cpp', 'thread_pool_test.cpp')}
