# Collects the `tests` entries of the folders below and joins them into few programs, because the
# headers cost seconds in each translation unit: see docs/contributing.md.

catch2_dep = dependency('catch2-with-main', required: false, include_type: 'system')
if not catch2_dep.found()
  cpp.has_header('catch2/catch.hpp', required: true)
  catch2_dep = declare_dependency(
    link_with: static_library(
      'catch2_main',
      'support/catch2_main.cpp',
      override_options: ['optimization=0'],
    ),
  )
endif

test_dep = declare_dependency(include_directories: '.', dependencies: [stepgraph_dep, catch2_dep])
test_options = ['optimization=' + (get_option('optimization') == '0' ? '0' : '1'), 'b_ndebug=false']

tests = []
listing = run_command(
  list_files,
  meson.current_source_dir(),
  '*/meson.build',
  'backends/*/meson.build',
  check: true,
)
# A sanitiser has nothing to find in these.
left_out = {
  'address,undefined': ['setup'],
  'thread': ['core', 'model', 'report', 'schedule', 'setup', 'solve', 'static', 'tune'],
}.get(get_option('b_sanitize'), [])
foreach folder_file : listing.stdout().split()
  if fs.parent(folder_file) not in left_out
    subdir(fs.parent(folder_file))
  endif
endforeach

programs = {}
foreach entry : tests
  needs = entry.get('needs', [])
  entry_deps = []
  foreach need : needs
    assert(need in recipes, f'A test needs "@need@", which is not an optional part')
    entry_deps += available.get(need, [])
  endforeach
  if entry_deps.length() == needs.length() and entry['sources'].length() > 0
    name = entry.get('program', needs.length() == 0 ? 'core' : 'optional')
    before = programs.get(name, {})
    merged = {'environment': before.get('environment', {}) + entry.get('environment', {})}
    merged += {'dependencies': before.get('dependencies', []) + entry_deps}
    foreach key : ['sources', 'depends', 'launcher']
      merged += {key: before.get(key, []) + entry.get(key, [])}
    endforeach
    programs += {name: merged}
  endif
endforeach

foreach name, program : programs
  # Two translation units, unless the program is small.
  half = (program['sources'].length() + 1) / 2
  command = program['launcher'] + executable(
    f'@name@_tests',
    program['sources'],
    dependencies: [test_dep] + program['dependencies'],
    override_options: test_options + ['unity=on', 'unity_size=@0@'.format(half < 4 ? 4 : half)],
  )
  arguments = []
  foreach index : range(1, command.length())
    arguments += command[index]
  endforeach
  # Under a sanitiser, the conformance kit takes as long as the rest, so it gets its own core.
  runs = name == 'core' ? {name: '~conformance:*', 'conformance': 'conformance:*'} : {name: []}
  foreach run, filter : runs
    test(
      run,
      command[0],
      args: arguments + filter,
      env: program['environment'],
      depends: program['depends'],
      timeout: 1200,
    )
  endforeach
endforeach
