test(
  'kv_cache',
  executable('kv_cache', 'main.cpp', dependencies: stepgraph_dep, override_options: ['optimization=0']),
  suite: 'examples',
)
