// The definitions of the part `tflite`, for the one file that compiles them.
#pragma once

#include "stepgraph/tflite/impl/load.hpp"
