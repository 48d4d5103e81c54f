# tests/consumer/run copies this beside the programs' folders.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

set(parts json cache onnx onnxruntime onednn opencl mpi tflite)

if(STEPGRAPH_URL)
  include(FetchContent)
  set(STEPGRAPH_COMPONENTS ${parts})
  set(STEPGRAPH_SEPARATE_COMPILATION ON)
  FetchContent_Declare(stepgraph GIT_REPOSITORY "${STEPGRAPH_URL}" GIT_TAG "${STEPGRAPH_COMMIT}")
  FetchContent_MakeAvailable(stepgraph)
  add_executable(consumer core/main.cpp)
  target_link_libraries(consumer PRIVATE stepgraph::stepgraph)
else()
  # What a project written for the first release asks for.
  find_package(stepgraph 0.1 REQUIRED COMPONENTS ${parts})
  add_executable(consumer onnx/main.cpp)
  target_link_libraries(consumer PRIVATE stepgraph::onnxruntime)
  add_executable(tflite tflite/main.cpp)
  target_link_libraries(tflite PRIVATE stepgraph::tflite)
endif()
