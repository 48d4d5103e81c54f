# tests/consumer/run copies this beside core/ and onnx/.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

set(parts json cache onnx onnxruntime onednn opencl mpi)

if(STEPGRAPH_URL)
  include(FetchContent)
  set(STEPGRAPH_COMPONENTS ${parts})
  FetchContent_Declare(stepgraph GIT_REPOSITORY "${STEPGRAPH_URL}" GIT_TAG "${STEPGRAPH_COMMIT}")
  FetchContent_MakeAvailable(stepgraph)
  add_executable(consumer core/main.cpp core/model.cpp)
  target_link_libraries(consumer PRIVATE stepgraph::stepgraph)
else()
  find_package(stepgraph 0.1 REQUIRED COMPONENTS ${parts})
  add_executable(consumer onnx/main.cpp onnx/load.cpp)
  target_link_libraries(consumer PRIVATE stepgraph::onnxruntime)
endif()
