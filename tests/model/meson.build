tests += {'sources': files('builder_test.cpp')}
