test('kv_cache', executable('kv_cache', 'main.cpp', dependencies: stepgraph_dep), suite: 'examples')
