# The `stepgraph` program. Each backend is optional.

cli_lacks = []
foreach need, found : {
  'Linux': host_machine.system() == 'linux',
  'a recent libonnx': 'onnx' in available,
  'nlohmann_json': 'json' in available,
  'CLI11': cli11_dep.found(),
}
  cli_lacks += found ? [] : need
endforeach
if cli_lacks.length() > 0
  cli_verdict = 'left out, for want of @0@: see docs/install.md'.format(', '.join(cli_lacks))
  summary('stepgraph', cli_verdict, section: 'The command')
  subdir_done()
endif
summary('stepgraph', true, bool_yn: true, section: 'The command')

# A linker keeps the first copy of an inline function, so the library's own lead.
cli_parts = [compiled_parts['core']]
cli_deps = [cli11_dep]
foreach part : ['onnx', 'onnxruntime', 'onednn', 'opencl', 'json', 'cache', 'tflite']
  cli_parts += compiled_parts.get(part, [])
  cli_deps += available.get(part, [])
endforeach

# The headers cost seconds in each translation unit, so each group is compiled as one. Arguments and
# reports take longer to optimise than they ever take to run. None is at -O0: its copies of the
# standard library's functions would replace those of the shared libraries, and slow them down.
cli_groups = {
  'plans': {'sources': ['planning.cpp', 'packing.cpp', 'tuning.cpp', 'isolated_device.cpp']},
  'runs': {
    'sources': [
      'running.cpp',
      'checking.cpp',
      'data_sets.cpp',
      'onnx_files.cpp',
      'onednn_device.cpp',
      'onnxruntime_device.cpp',
      'opencl_device.cpp',
      'compare.cpp',
      'seeded_inputs.cpp',
    ],
  },
  'reports': {'sources': ['described.cpp', 'reports.cpp', 'devices.cpp'], 'optimization': '1'},
  'base': {
    'sources': ['console.cpp', 'files.cpp', 'baking.cpp'],
    'optimization': '1',
    'dependencies': available.get('tflite', stepgraph_dep),
  },
  'mpi': {
    'sources': ['mpi_devices.cpp'],
    'optimization': '1',
    'dependencies': [cli_deps, stepgraph_mpi_dep],
  },
  'main': {'sources': ['main.cpp'], 'optimization': '1'},
}
foreach name, group : cli_groups
  level = get_option('optimization')
  if level in ['2', '3']
    level = group.get('optimization', level)
  endif
  set_variable(
    f'cli_@name@',
    static_library(
      f'cli_@name@',
      group['sources'],
      cpp_args: '-DSTEPGRAPH_VERSION="@0@"'.format(meson.project_version()),
      dependencies: group.get('dependencies', cli_deps),
      override_options: [f'optimization=@level@', 'unity=on', 'unity_size=16'],
      build_by_default: false,
    ),
  )
endforeach
cli_common = cli_parts + [cli_plans, cli_runs, cli_reports, cli_base]

# The installed programs look for their libraries where they were found: in a `-L` of LDFLAGS, a
# package's `libdir` or the compiler's own folders. Meson keeps none of these when it installs.
cli_folders = []
foreach flag : get_option('cpp_link_args')
  cli_folders += flag.startswith('-L') ? flag.substring(2) : []
endforeach
foreach part : available.keys()
  foreach package : recipes[part]['packages']
    if package.type_name() == 'pkgconfig'
      cli_folders += package.get_variable(pkgconfig: 'libdir', default_value: '')
    endif
  endforeach
endforeach
foreach file : ['libonnx.so', 'libonnxruntime.so', 'libdnnl.so', 'libstdc++.so.6']
  where = run_command(cpp.cmd_array(), f'-print-file-name=@file@', check: false)
  cli_folders += fs.parent(where.stdout().strip())
endforeach

cli_rpath = []
foreach folder : meson.is_cross_build() ? [] : cli_folders
  # The system's own would hide a newer libstdc++ after them.
  is_system = folder.startswith('/usr/lib') or folder.startswith('/lib')
  is_new = folder.startswith('/') and fs.is_dir(folder) and not is_system
  foreach known : cli_rpath
    is_new = is_new and not fs.is_samepath(folder, known)
  endforeach
  cli_rpath += is_new ? folder : []
endforeach
cli_installed = {
  'install': true,
  'install_rpath': ':'.join(cli_rpath),
  'build_rpath': ':'.join(cli_rpath),
  # With this, the folders also serve the libraries' own dependencies.
  'link_args': cpp.get_supported_link_arguments('-Wl,--disable-new-dtags'),
}

cli_with_mpi = []
if 'mpi' in available
  cli_with_mpi += executable(
    'stepgraph-mpi',
    link_whole: cli_common + [compiled_parts['mpi'], cli_mpi, cli_main],
    dependencies: cli_deps + available['mpi'],
    kwargs: cli_installed,
  )
endif

stepgraph_cli = executable(
  'stepgraph',
  'mpi_handover.cpp',
  link_whole: cli_common + cli_main,
  link_depends: cli_with_mpi,
  dependencies: cli_deps,
  kwargs: cli_installed,
)

stepgraph_bake = executable(
  'stepgraph-bake',
  'bake_only.cpp',
  link_with: cli_base,
  dependencies: stepgraph_tflite_dep,
  kwargs: cli_installed,
)

install_subdir('../devices', install_dir: get_option('datadir') / 'stepgraph')
