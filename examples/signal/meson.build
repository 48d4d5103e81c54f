test('signal', executable('signal', 'main.cpp', dependencies: stepgraph_dep), suite: 'examples')
