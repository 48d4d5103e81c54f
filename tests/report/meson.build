tests += {'sources': files('packing_csv_test.cpp')}
