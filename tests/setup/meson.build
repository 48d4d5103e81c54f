test('set-up', find_program('python3'), args: files('setup_test.py'), timeout: 120)
