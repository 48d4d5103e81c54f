# The WebGPU execution provider, a build of ONNX Runtime that is new enough for it, and a software
# Vulkan adapter. These have an environment of their own, since the adapter conflicts with PoCL.
name: stepgraph-providers
channels:
  - conda-forge
dependencies:
  - libvulkan-loader
  - mesa-lavapipe
  - python=3.11
  - pip
  - pip:
      - onnxruntime==1.32.*
      - onnxruntime-ep-webgpu==0.4.*
