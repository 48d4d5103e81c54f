# What `./dev demo` runs. It waits for the compiler, and spends its own time in the libraries.
executable(
  'demo',
  'main.cpp',
  dependencies: [stepgraph_onednn_dep, stepgraph_onnxruntime_dep],
  override_options: ['optimization=0'],
)
