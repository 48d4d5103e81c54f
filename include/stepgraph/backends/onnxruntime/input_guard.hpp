// An operator that passes one input on, and stands beside a node that ONNX Runtime cannot be
// trusted with. It hides the value and its shape from inference and folding, fails the run where
// the node's kernel would crash or read out of bounds, and writes what the kernel leaves unwritten.
#pragma once

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/model/model.hpp"
#include "stepgraph/onnx/op.hpp"

namespace stepgraph::detail::ort {

/// What the guard's further inputs hold, all as int64, and what it refuses.
enum class Hazard : u8 {
  none,
  zero_divisor,     // No further inputs.
  long_reflection,  // The shape, the pads, and perhaps their axes.
  long_wrap,        // The same.
  empty_product,    // The first factor's shape, and perhaps the second's. It gives zeros if empty.
};

/// Empty if the kernel for Pad stays within its input.
inline Text pad_fault(Hazard hazard, ShapeView shape, std::span<const i64> pads,
                      std::span<const i64> axes) {
  const std::size_t listed = pads.size() / 2;
  for (std::size_t i = 0; i < listed; ++i) {
    const i64 given = i < axes.size() ? axes[i] : static_cast<i64>(i);
    const auto axis = static_cast<std::size_t>(given < 0 ? given + std::ssize(shape) : given);
    if (axis >= shape.size()) continue;
    const i64 size = shape[axis];
    const i64 kept =
        size + std::clamp<i64>(pads[i], -size, 0) + std::clamp<i64>(pads[listed + i], -size, 0);
    const bool reflects = hazard == Hazard::long_reflection;
    const i64 pad = reflects ? (std::max)(pads[i], pads[listed + i]) : pads[i];
    if (pad <= 0 || pad < kept + (reflects ? 0 : 1)) continue;
    return concat("Pad cannot ", reflects ? "reflect " : "wrap ", pad, " elements from axis ", axis,
                  " of ", Shape(shape), ", which is too short");
  }
  return {};
}

/// `size` is that of one element.
inline bool has_zero(std::span<const std::byte> integers, std::size_t size) {
  const auto is_set = [](std::byte byte) { return byte != std::byte{}; };
  for (; !integers.empty(); integers = integers.subspan(size)) {
    if (std::ranges::none_of(integers.first(size), is_set)) return true;
  }
  return false;
}

inline bool may_divide_by_zero(OperationView<onnx::Op> op) {
  if (!op->is_any_of({"Div", "Mod"}) || !op.input(1)) return false;
  const ElementType element = op.input(1).type().element_type();
  if (!name_of(element).starts_with('i') && !name_of(element).starts_with('u')) return false;
  return !op.input(1).is_constant() || has_zero(op.input(1).values(), natural_alignment(element));
}

/// Whether the optimiser may fuse a Transpose, perhaps with a scale or a cast after it, into the
/// product that reads this input. It does for the last two axes, and for the first one moved back.
inline bool may_be_fused_transposed(OperationView<onnx::Op> op, std::size_t input, int depth = 3) {
  const auto from = op.producer(input);
  if (!from || from->kind() != OperationKind::ordinary) return false;
  if ((*from)->is("Transpose")) {
    const std::vector<i64> order = (*from)->get_ints("perm");
    return order.empty() || order.front() != 0 || order.back() != std::ssize(order) - 1;
  }
  return depth != 0 && (*from)->is_any_of({"Mul", "Div", "Cast", "Identity"}) &&
         (may_be_fused_transposed(*from, 0, depth - 1) ||
          may_be_fused_transposed(*from, 1, depth - 1));
}

/// Whether the second factor's batch has an axis that the first one is known to lack.
inline bool repeats_first_factor(const TensorType& a, const TensorType& b) {
  for (std::size_t back = 3; back <= b.rank(); ++back) {
    if (back > a.rank() || (a.shape()[a.rank() - back] == 1 && b.shape()[b.rank() - back] != 1))
      return true;
  }
  return !b.has_rank();
}

/// Over an axis of length 0, the kernel is right only if it can take the batch for one matrix.
/// Otherwise it clears just the first matrix, or makes too few.
inline bool may_leave_product_unwritten(OperationView<onnx::Op> op) {
  const bool is_fused = op->type() == "FusedMatMul" || op->type() == "TransposeMatMul";
  if ((!op->is("MatMul") && !is_fused) || !op.input(1) || !op.output(0)) return false;
  const TensorType& a = op.input(0).type();
  const TensorType& b = op.input(1).type();
  const auto has_elements = [](const TensorType& type) {
    return type.is_fixed() && type.nominal_bytes() != 0;
  };
  if (has_elements(a) || has_elements(b)) return false;
  if (a.has_rank() && b.has_rank() && (std::max)(a.rank(), b.rank()) <= 2) return false;
  if (is_fused) return true;
  if (a.rank() >= 1 && a.shape().back() > 0) return false;
  if (b.rank() >= 2 && b.shape()[b.rank() - 2] > 0) return false;
  return repeats_first_factor(a, b) || may_be_fused_transposed(op, 0) ||
         may_be_fused_transposed(op, 1);
}

/// None if the operation is surely safe.
inline Hazard pad_hazard(OperationView<onnx::Op> op) {
  const std::string_view mode = op->get_string("mode");
  if (!op->is("Pad") || (mode != "reflect" && mode != "wrap")) return Hazard::none;
  const Hazard hazard = mode == "reflect" ? Hazard::long_reflection : Hazard::long_wrap;
  const bool known =
      op.input(0).type().is_fixed() && (!op.input(1) || op.input(1).is_constant()) && !op.input(3);
  const std::vector<i64> pads = op->get_ints("pads", op.input(1).values<i64>());
  return known && pad_fault(hazard, op.input(0).shape(), pads, {}).empty() ? Hazard::none : hazard;
}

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
    Text fault;
    if (hazard_ == Hazard::zero_divisor) {
      if (!bytes.empty() && has_zero(bytes, bytes.size() / info.GetElementCount())) {
        fault.append("an integer is divided by zero");
      }
    } else if (hazard_ == Hazard::long_reflection || hazard_ == Hazard::long_wrap) {
      fault = pad_fault(hazard_, integers(context, 1), integers(context, 2), integers(context, 3));
    }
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
