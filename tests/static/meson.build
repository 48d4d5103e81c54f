baked_models = custom_target(
  output: 'baked_models.hpp',
  command: executable('bake_models', 'bake_models.cpp', include_directories: '..', dependencies: stepgraph_dep, override_options: ['optimization=0']),
  capture: true,
)
tests += {'sources': files('static_plan_test.cpp', 'baked_plan_test.cpp') + [baked_models]}

includes = ['-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'tests']
test(
  'compiler messages',
  find_program('python3'),
  args: [files('expect_messages.py', 'messages_fail.cpp'), cpp.cmd_array(), '-std=c++20', includes],
  timeout: 120,
)
