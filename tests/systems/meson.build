# What it prints here is what tools/systems.sh expects of each other system.
if 'cache' in available
  test(
    'probe',
    executable(
      'probe',
      'probe.cpp',
      include_directories: '..',
      dependencies: available['cache'],
      override_options: ['optimization=0'],
    ),
  )
endif
