tests += {'sources': files('host_test.cpp')}
