// A program from outside the project that makes no plan, and so compiles quickly. With
// WITH_ONNXRUNTIME, it needs that part's flags and libraries.
#include <stepgraph/core/tensor_type.hpp>

#ifdef WITH_ONNXRUNTIME
#include <onnx/onnx_pb.h>
#include <onnxruntime/core/session/onnxruntime_c_api.h>

#if !defined(STEPGRAPH_HAS_ONNX) || !defined(STEPGRAPH_HAS_ONNXRUNTIME)
#error "A part defines its own macro, and those of the parts that it is built on."
#endif
#endif

int main() {
#ifdef WITH_ONNXRUNTIME
  onnx::ModelProto model;
  if (!model.ParseFromString("\x08\x07") || model.ir_version() != 7) return 1;
  if (OrtGetApiBase()->GetApi(ORT_API_VERSION) == nullptr) return 1;
#endif
  return stepgraph::f32({2, 3}).max_bytes() == 24 ? 0 : 1;
}
