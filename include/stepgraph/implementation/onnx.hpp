// The definitions of the part `onnx`, for the one file that compiles them.
#pragma once

#include "stepgraph/onnx/impl/load.hpp"
#include "stepgraph/onnx/impl/tensor_file.hpp"
