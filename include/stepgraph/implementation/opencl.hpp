// The definitions of the part `opencl`, for the one file that compiles them.
#pragma once

#include "stepgraph/backends/opencl/impl/device.hpp"
