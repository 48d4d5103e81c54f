# tests/consumer/run copies this beside core/, and writes subprojects/stepgraph.wrap.
project('consumer', 'cpp', default_options: ['cpp_std=c++20', 'warning_level=3', 'werror=true'])

executable('consumer', 'core/main.cpp', dependencies: dependency('stepgraph'))

foreach part : ['json', 'cache', 'onnx', 'onnxruntime', 'onednn', 'opencl', 'mpi', 'tflite']
  dependency('stepgraph-' + part)
endforeach
