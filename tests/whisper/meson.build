tests += {'sources': files('transcriber_test.cpp'), 'needs': ['onnxruntime']}

if is_variable('sound_deps')
  test(
    'sound files',
    executable(
      'audio_tests',
      'audio_test.cpp',
      dependencies: [test_dep, sound_deps],
      override_options: ['optimization=0'],
    ),
  )
endif
