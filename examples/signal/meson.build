# This one shows that the headers alone are enough.
signal = executable('signal', 'main.cpp', dependencies: stepgraph_header_only_dep)
test('signal', signal, suite: 'examples')
