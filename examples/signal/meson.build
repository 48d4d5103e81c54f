test(
  'signal',
  executable('signal', 'main.cpp', dependencies: stepgraph_dep, override_options: ['optimization=0']),
  suite: 'examples',
)
