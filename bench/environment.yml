# What makes the benchmark models, and the peers that they are timed against.
name: stepgraph-bench
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu
  - torchvision=*=cpu*
  - onnx
  - huggingface_hub
  - pip
  - pip:
      - onnxruntime==1.24.*
      - openvino
