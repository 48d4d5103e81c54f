// The definitions of the part `onnxruntime`, for the one file that compiles them.
#pragma once

#include "stepgraph/backends/onnxruntime/impl/device.hpp"
