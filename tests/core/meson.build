tests += {'sources': files('core_test.cpp')}
