name: stepgraph
channels:
  - conda-forge
dependencies:
  # The core
  - libboost-headers
  - range-v3
  # Optional headers
  - libonnx=1.22
  - onnxruntime-cpp=1.24
  - onednn=3.13.*=threadpool*
  - opencl-headers
  - ocl-icd
  - pocl-cpu
  - clblast
  - mpich
  - nlohmann_json
  - xxhash
  - flatbuffers
  # Build, tests and examples
  - gxx=16  # Warnings are errors, and a new compiler brings new ones
  - meson
  - ninja
  - cmake
  - pkg-config
  - catch2
  - cli11
  - libsndfile
  - soxr
  - clang-tools=22
  - clang-22  # The built-in headers that clang-tidy reads
  - clangxx=*=default_nocfg*  # PoCL cannot read the other build's .cfg files
  - python
  - onnx=1.22
  - ruff
  - mypy
  # Benchmarks
  - taskflow
  # What the int8 kernels are tested against
  - pip
  - pip:
      - ai-edge-litert==2.*
