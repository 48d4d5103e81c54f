// The device `onednn`.
#include "backends.hpp"

#ifdef STEPGRAPH_HAS_ONEDNN
#include "stepgraph/backends/onednn/device.hpp"

cli::sg::Result<cli::Device> cli::onednn_device(int threads) {
  return Device(sg::onednn::Device({.threads = threads}));
}
#else
cli::sg::Result<cli::Device> cli::onednn_device(int) { return not_built("oneDNN"); }
#endif
