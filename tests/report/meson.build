tests += {'sources': files('explain_test.cpp', 'packing_csv_test.cpp', 'packing_fuzz_test.cpp')}
tests += {'sources': files('json_test.cpp'), 'needs': ['json']}
