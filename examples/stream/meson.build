test('stream', executable('stream', 'main.cpp', dependencies: stepgraph_dep), suite: 'examples')
