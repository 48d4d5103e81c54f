tests += {'sources': files('builder_test.cpp', 'compose_test.cpp')}
