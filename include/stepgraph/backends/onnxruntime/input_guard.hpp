// An operator that passes one input on, and stands beside a node that ONNX Runtime cannot be
// trusted with. It hides the value and its shape from inference and folding, fails the run where
// the node's kernel would crash or read out of bounds, and writes what the kernel leaves unwritten.
#pragma once

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstddef>
#include <limits>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/backends/onnxruntime/hazards.hpp"

namespace stepgraph::detail::ort {

class InputGuardKernel {
 public:
  explicit InputGuardKernel(Ort::ConstKernelInfo info)
      : hazard_(static_cast<Hazard>(info.GetAttribute<i64>("hazard"))) {}

  // NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime's name
  OrtStatusPtr ComputeV2(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    const Ort::ConstValue input = context.GetInput(0);
    const auto info = input.GetTensorTypeAndShapeInfo();
    const std::span bytes(static_cast<const std::byte*>(input.GetTensorRawData()),
                          input.GetTensorSizeInBytes());
    const Text fault = fault_of(context, info.GetShape(), bytes);
    if (!fault.empty()) return Ort::GetApi().CreateStatus(ORT_FAIL, std::string(fault).c_str());
    if (hazard_ == Hazard::empty_product && element_count(integers(context, 1)) == 0) {
      give_zeros(context, info.GetShape());
      return nullptr;
    }
    void* output = context.GetOutput(0, info.GetShape()).GetTensorMutableRawData();
    std::ranges::copy(bytes, static_cast<std::byte*>(output));
    return nullptr;
  }

 private:
  Text fault_of(const Ort::KernelContext& context, ShapeView shape,
                std::span<const std::byte> bytes) const {
    if (hazard_ == Hazard::long_reflection || hazard_ == Hazard::long_wrap)
      return pad_fault(hazard_, integers(context, 1), integers(context, 2), integers(context, 3));
    if (hazard_ == Hazard::empty_axis) {
      const bool takes_none = std::ranges::count(integers(context, 2), 0) != 0;
      if (takes_none || element_count(axes_in(shape, integers(context, 1))) != 0) return {};
      return concat("its kernel cannot take the empty input ", Shape(shape));
    }
    if (hazard_ == Hazard::negative_size &&
        std::ranges::any_of(integers(context, 0), [](i64 size) { return size < 0; })) {
      return concat("Split is given a negative size");
    }
    if (hazard_ != Hazard::division || bytes.empty()) return {};
    const auto size = static_cast<std::size_t>(bytes.size() / element_count(shape));
    if (has_integer_of(std::byte{0}, bytes, size)) return concat("an integer is divided by zero");
    if (!overflows(context, shape, bytes, size)) return {};
    return concat("the lowest integer is divided by -1, which overflows");
  }

  /// Whether broadcasting pairs the lowest integer of `size` bytes with a divisor of -1.
  static bool overflows(const Ort::KernelContext& context, ShapeView divisor_shape,
                        std::span<const std::byte> divisors, std::size_t size) {
    const std::span<const i64> dividends = integers(context, 1);
    const i64 lowest =
        size == 4 ? (std::numeric_limits<std::int32_t>::min)() : (std::numeric_limits<i64>::min)();
    if (std::ranges::count(dividends, lowest) == 0) return false;
    const std::vector<i64> shape = context.GetInput(1).GetTensorTypeAndShapeInfo().GetShape();
    // Two elements meet if their indexes agree on each axis that both tensors have in full.
    const auto shared_index = [](std::size_t flat, ShapeView own, ShapeView other) {
      std::vector<std::size_t> index;
      for (std::size_t back = 1; back <= (std::min)(own.size(), other.size()); ++back) {
        const auto length = static_cast<std::size_t>(own[own.size() - back]);
        index.push_back(other[other.size() - back] == 1 ? 0 : flat % length);
        flat /= length;
      }
      return index;
    };
    std::set<std::vector<std::size_t>> lows;
    for (std::size_t i = 0; i < dividends.size(); ++i) {
      if (dividends[i] == lowest) lows.insert(shared_index(i, shape, divisor_shape));
    }
    for (std::size_t i = 0; i * size < divisors.size(); ++i) {
      if (has_integer_of(std::byte{0xFF}, divisors.subspan(i * size, size), size) &&
          lows.contains(shared_index(i, divisor_shape, shape)))
        return true;
    }
    return false;
  }

  static void give_zeros(const Ort::KernelContext& context, std::vector<i64> shape) {
    const std::span<const i64> second = integers(context, 2);
    for (std::size_t back = 3; back <= second.size() && second.size() <= shape.size(); ++back) {
      i64& size = shape[shape.size() - back];
      if (size == 1) size = second[second.size() - back];
    }
    Ort::UnownedValue output = context.GetOutput(0, shape);
    std::fill_n(static_cast<std::byte*>(output.GetTensorMutableRawData()),
                output.GetTensorSizeInBytes(), std::byte{});
  }

  static std::span<const i64> integers(const Ort::KernelContext& context, std::size_t position) {
    if (position >= context.GetInputCount()) return {};
    const Ort::ConstValue list = context.GetInput(position);
    return {list.GetTensorData<i64>(), list.GetTensorSizeInBytes() / sizeof(i64)};
  }

  Hazard hazard_;
};

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime's names
struct InputGuard : Ort::CustomOpBase<InputGuard, InputGuardKernel, true> {
  static OrtStatusPtr CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* info,
                                     void** kernel) {
    *kernel = new InputGuardKernel(Ort::ConstKernelInfo(info));
    return nullptr;
  }

  static const char* GetName() { return "InputGuard"; }
  static std::size_t GetInputTypeCount() { return 4; }
  static std::size_t GetOutputTypeCount() { return 1; }
  static ONNXTensorElementDataType GetInputType(std::size_t index) {
    return index == 0 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED
                      : ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
  }
  static OrtCustomOpInputOutputCharacteristic GetInputCharacteristic(std::size_t index) {
    return index == 0 ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
  }
  static ONNXTensorElementDataType GetOutputType(std::size_t /*index*/) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace stepgraph::detail::ort
