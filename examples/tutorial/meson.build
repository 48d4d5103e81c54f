# The docs run its plain loops on BERT, so they need some optimising.
tutorial = executable(
  'tutorial',
  'main.cpp',
  dependencies: stepgraph_onnxruntime_dep,
  override_options: ['optimization=' + (get_option('optimization') == '0' ? '0' : '1')],
)
test(
  'tutorial',
  find_program('sh'),
  args: ['-c', '"$0" "$STEPGRAPH_ONNX_TEST_DATA/node/test_matmul_2d"', tutorial],
  suite: 'examples',
)
