firmware = executable(
  'firmware',
  'main.cpp',
  'no_heap.cpp',
  dependencies: stepgraph_header_only_dep,
  override_options: ['optimization=0', 'cpp_eh=none', 'cpp_rtti=false'],
)
test('firmware', firmware, suite: 'examples')
test('cortex-m', files('cortex-m.sh'), args: meson.current_build_dir() / 'firmware.elf', suite: 'examples', timeout: 120)
