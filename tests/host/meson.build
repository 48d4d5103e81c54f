tests += {'sources': files('files_test.cpp', 'host_test.cpp', 'thread_pool_test.cpp')}
