listing = run_command(list_files, meson.current_source_dir(), '*_test.cpp', check: true)
tests += {'sources': files(listing.stdout().split())}
