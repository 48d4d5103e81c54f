if meson.can_run_host_binaries()
  filter_header = custom_target(
    output: 'filter.hpp',
    command: executable('bake', 'bake.cpp', dependencies: stepgraph_dep, override_options: ['optimization=0']),
    capture: true,
  )
  baked = executable(
    'baked',
    'firmware.cpp',
    '../firmware/no_heap.cpp',
    filter_header,
    dependencies: stepgraph_header_only_dep,
    override_options: ['optimization=0', 'cpp_eh=none', 'cpp_rtti=false'],
  )
  test('bake', baked, suite: 'examples')
endif
