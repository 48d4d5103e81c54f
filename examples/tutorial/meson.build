tutorial = executable('tutorial', 'main.cpp', dependencies: stepgraph_onnxruntime_dep)
test(
  'tutorial',
  find_program('sh'),
  args: ['-c', '"$0" "$STEPGRAPH_ONNX_TEST_DATA/node/test_matmul_2d"', tutorial],
  suite: 'examples',
)
