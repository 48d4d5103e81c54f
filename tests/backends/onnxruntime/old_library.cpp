// Stands for a libonnxruntime that is too old.
#include <onnxruntime/core/session/onnxruntime_c_api.h>

const OrtApiBase* OrtGetApiBase() noexcept {
  static constexpr OrtApiBase base{[](uint32_t) noexcept -> const OrtApi* { return nullptr; },
                                   []() noexcept { return "1.17.3"; }};
  return &base;
}
