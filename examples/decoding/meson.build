test('decoding', executable('decoding', 'main.cpp', dependencies: stepgraph_dep), suite: 'examples')
