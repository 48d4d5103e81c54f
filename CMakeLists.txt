# For FetchContent and add_subdirectory. Meson builds the tests and installs the library.
cmake_minimum_required(VERSION 3.25)
project(stepgraph LANGUAGES CXX)

# Set STEPGRAPH_COMPONENTS to the optional parts wanted, such as "onnx;onnxruntime".
include(cmake/stepgraph-targets.cmake)
foreach(part IN ITEMS stepgraph LISTS STEPGRAPH_COMPONENTS)
  stepgraph_define(${part} "${CMAKE_CURRENT_SOURCE_DIR}/include" missing)
  if(missing)
    message(FATAL_ERROR "stepgraph::${part} lacks ${missing}")
  endif()
endforeach()
