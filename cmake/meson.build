# Installs the CMake package. It is written by hand, so that installing does not need CMake.

cmake_dir = get_option('datadir') / 'cmake' / 'stepgraph'
cmake_values = {
  'version': meson.project_version(),
  'major': meson.project_version().split('.')[0],
  'include_dir': get_option('includedir'),
  'package_dir': cmake_dir,
  'prefix': get_option('prefix'),
}
foreach file : ['stepgraph-config.cmake', 'stepgraph-config-version.cmake']
  configure_file(
    input: f'@file@.in',
    output: file,
    configuration: cmake_values,
    install_dir: cmake_dir,
  )
endforeach
install_data('stepgraph-targets.cmake', install_dir: cmake_dir)
