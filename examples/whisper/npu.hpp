// A pretend NPU. It has its own memory, and runs MatMul, Add, Mul and Transpose at fixed shapes.
// The heap stands for that memory, and plain loops for the hardware.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/onnx/workload.hpp"
#include "stepgraph/stepgraph.hpp"

namespace whisper {

namespace sg = stepgraph;

/// What has crossed the link.
struct Traffic {
  std::uint64_t copies = 0;
  std::uint64_t bytes = 0;
  std::uint64_t largest = 0;

  void add(const Traffic& more) {
    *this = {copies + more.copies, bytes + more.bytes, std::max(largest, more.largest)};
  }
};

class Npu {
 public:
  static std::string_view name() { return "npu"; }

  static sg::Support supports(sg::OperationView<sg::onnx::Op> op) {
    if (!op->is_any_of({"MatMul", "Add", "Mul", "Transpose"}))
      return sg::unsupported("has no kernel for it");
    for (const sg::Operand operand : {op.input(0), op.input(1), op.output(0)}) {
      if (!operand) continue;
      if (operand.type().element_type() != sg::ElementType::f32) return sg::unsupported("not f32");
      if (!operand.type().is_fixed()) return sg::unsupported("needs fixed shapes");
      if (op->is("MatMul") && operand.type().rank() < 2) return sg::unsupported("needs matrices");
    }
    return sg::costs(sg::onnx::workload_of(op).time(
        {.flops_per_microsecond = 2e6, .bytes_per_microsecond = 1e5}));
  }

  static sg::Link link() {
    return {.latency = std::chrono::microseconds(5), .bytes_per_microsecond = 8000};
  }
  const sg::MemorySpace& memory_space() const { return space_; }
  sg::Result<sg::Memory> allocate(std::uint64_t bytes) const {
    const auto buffer = std::make_shared<std::vector<float>>((bytes / sizeof(float)) + 1);
    return space_.adopt({buffer, buffer->data()}, bytes);
  }
  sg::Status upload(sg::Request& request) const {
    return copy(address(request.output(0)), request.input(0).data(), request.input(0).length());
  }
  sg::Status download(sg::Request& request) const {
    return copy(request.output(0).data(), address(request.input(0)), request.input(0).length());
  }

  static sg::Status run(const sg::onnx::Op& op, sg::Request& request) {
    if (op.is("MatMul")) matmul(request.input(0), request.input(1), request.output(0));
    if (op.is("Add")) combine(request.input(0), request.input(1), request.output(0), std::plus());
    if (op.is("Mul"))
      combine(request.input(0), request.input(1), request.output(0), std::multiplies());
    if (op.is("Transpose")) transpose(request.input(0), op.get_ints("perm"), request.output(0));
    return {};
  }

  /// Since the last call, for all the device's copies.
  Traffic take_traffic() const {
    const std::scoped_lock lock(counter_->mutex);
    return std::exchange(counter_->traffic, {});
  }

 private:
  using Sizes = std::vector<std::int64_t>;

  struct Counter {
    std::mutex mutex;
    Traffic traffic;
  };

  static float* address(sg::ConstTensor tensor) {
    return static_cast<float*>(tensor.pool().handle()) + (tensor.offset() / sizeof(float));
  }

  sg::Status copy(void* to, const void* from, std::uint64_t bytes) const {
    if (bytes != 0) std::memcpy(to, from, bytes);
    const std::scoped_lock lock(counter_->mutex);
    counter_->traffic.add({1, bytes, bytes});
    return {};
  }

  /// For each of `rank` axes, the distance between elements: 0 where the tensor is broadcast.
  static Sizes strides_of(sg::ConstTensor tensor, std::size_t rank) {
    Sizes strides(rank);
    std::int64_t stride = 1;
    for (std::size_t axis = tensor.shape().size(); axis-- > 0; stride *= tensor.shape()[axis])
      strides[--rank] = tensor.shape()[axis] == 1 ? 0 : stride;
    return strides;
  }

  /// Calls `visit(i, j)` for each index of `shape` in order, with its offsets by the two strides.
  template <class Visit>
  static void walk(sg::ShapeView shape, const std::int64_t* a, const std::int64_t* b,
                   const Visit& visit, std::int64_t i = 0, std::int64_t j = 0) {
    if (shape.empty()) return visit(i, j);
    for (std::int64_t n = 0; n < shape[0]; ++n, i += *a, j += *b)
      shape.size() == 1 ? visit(i, j) : walk(shape.subspan(1), a + 1, b + 1, visit, i, j);
  }

  template <class Function>
  static void combine(sg::ConstTensor a, sg::ConstTensor b, sg::Tensor y, Function function) {
    const std::size_t rank = y.shape().size();
    const float* left = address(a);
    const float* right = address(b);
    float* next = address(y);
    walk(y.shape(), strides_of(a, rank).data(), strides_of(b, rank).data(),
         [&](std::int64_t i, std::int64_t j) { *next++ = function(left[i], right[j]); });
  }

  static void transpose(sg::ConstTensor x, const Sizes& order, sg::Tensor y) {
    const Sizes own = strides_of(x, x.shape().size());
    Sizes strides(own.rbegin(), own.rend());  // With no order given, the axes are reversed.
    for (std::size_t axis = 0; axis < order.size(); ++axis)
      strides.at(axis) = own.at(static_cast<std::size_t>(order[axis]));
    const float* from = address(x);
    float* next = address(y);
    walk(y.shape(), strides.data(), strides.data(),
         [&](std::int64_t i, std::int64_t) { *next++ = from[i]; });
  }

  static void matmul(sg::ConstTensor a, sg::ConstTensor b, sg::Tensor y) {
    const std::size_t rank = y.shape().size();
    const std::int64_t depth = a.shape().back();
    const std::int64_t columns = y.shape().back();
    Sizes right_strides = strides_of(b, rank);
    right_strides[rank - 2] = 0;  // Every row of `a` meets the whole of a matrix of `b`.
    const float* left = address(a);
    const float* right = address(b);
    float* row = address(y);
    walk(y.shape().first(rank - 1), strides_of(a, rank).data(), right_strides.data(),
         [&](std::int64_t i, std::int64_t j) {
           std::fill_n(row, columns, 0.0F);
           for (std::int64_t k = 0; k < depth; ++k) {
             const float factor = left[i + k];
             for (std::int64_t n = 0; n < columns; ++n)
               row[n] += factor * right[j + (k * columns) + n];
           }
           row += columns;
         });
  }

  sg::MemorySpace space_;
  std::shared_ptr<Counter> counter_ = std::make_shared<Counter>();
};
static_assert(sg::check_device<Npu, sg::onnx::Op>());

}  // namespace whisper
