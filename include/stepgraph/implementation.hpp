// With STEPGRAPH_SEPARATE_COMPILATION defined for every file of a program, one of them includes
// this, and so compiles the definitions of the core and of each part whose macro is defined.
#pragma once

#include "stepgraph/implementation/core.hpp"

#ifdef STEPGRAPH_HAS_JSON
#include "stepgraph/implementation/json.hpp"
#endif
#ifdef STEPGRAPH_HAS_CACHE
#include "stepgraph/implementation/cache.hpp"
#endif
#ifdef STEPGRAPH_HAS_ONNX
#include "stepgraph/implementation/onnx.hpp"
#endif
#ifdef STEPGRAPH_HAS_ONNXRUNTIME
#include "stepgraph/implementation/onnxruntime.hpp"
#endif
#ifdef STEPGRAPH_HAS_ONEDNN
#include "stepgraph/implementation/onednn.hpp"
#endif
#ifdef STEPGRAPH_HAS_OPENCL
#include "stepgraph/implementation/opencl.hpp"
#endif
#ifdef STEPGRAPH_HAS_MPI
#include "stepgraph/implementation/mpi.hpp"
#endif
#ifdef STEPGRAPH_HAS_TFLITE
#include "stepgraph/implementation/tflite.hpp"
#endif
