tests += {'sources': files('schedule_test.cpp')}
