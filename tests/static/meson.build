tests += {'sources': files('static_plan_test.cpp')}

includes = ['-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'tests']
test(
  'compiler messages',
  find_program('python3'),
  args: [files('expect_messages.py', 'messages_fail.cpp'), cpp.cmd_array(), '-std=c++20', includes],
  timeout: 120,
)
