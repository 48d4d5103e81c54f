test('accelerator', executable('accelerator', 'main.cpp', dependencies: stepgraph_dep), suite: 'examples')
