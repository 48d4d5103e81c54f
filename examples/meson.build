# Every folder here with a meson.build is an example: see docs/contributing.md.

cli11_dep = dependency('CLI11', required: false, disabler: true, include_type: 'system')

# Only the command is installed, so a build without tests has no use for the rest.
if not get_option('tests')
  subdir('cli')
  subdir_done()
endif

listing = run_command(list_files, meson.current_source_dir(), '*/meson.build', check: true)
foreach example_file : listing.stdout().split()
  subdir(fs.parent(example_file))
endforeach
