// The definitions of the part `onednn`, for the one file that compiles them.
#pragma once

#include "stepgraph/backends/onednn/impl/device.hpp"
