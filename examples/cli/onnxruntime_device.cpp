// The device `onnxruntime`.
#include "backends.hpp"

#ifdef STEPGRAPH_HAS_ONNXRUNTIME
#include "stepgraph/backends/onnxruntime/device.hpp"

cli::sg::Result<cli::Device> cli::onnxruntime_device(int threads) {
  return Device(sg::onnxruntime::Device({.threads = threads}));
}
#else
cli::sg::Result<cli::Device> cli::onnxruntime_device(int) { return not_built("ONNX Runtime"); }
#endif
