sound_deps = [
  dependency('sndfile', required: false, disabler: true, include_type: 'system'),
  dependency('soxr', required: false, disabler: true, include_type: 'system'),
]
# The pretend NPU's loops need vectorising.
executable(
  'whisper',
  'main.cpp',
  dependencies: [stepgraph_onnxruntime_dep, cli11_dep, sound_deps],
  override_options: ['optimization=' + (get_option('optimization') == '0' ? '0' : '3')],
)
