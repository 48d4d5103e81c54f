tests += {'sources': files('schedule_test.cpp', 'locations_test.cpp', 'queues_test.cpp', 'capacity_test.cpp')}
