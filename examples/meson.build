# Every folder here with a meson.build is an example: see docs/contributing.md.

cli11_dep = dependency('CLI11', required: false, disabler: true, include_type: 'system')

listing = run_command(list_files, meson.current_source_dir(), '*/meson.build', check: true)
foreach example_file : listing.stdout().split()
  subdir(fs.parent(example_file))
endforeach
