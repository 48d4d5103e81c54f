// An operator in each loop's condition, through which a request's limits reach ONNX Runtime.
#pragma once

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "stepgraph/device/request.hpp"
#include "stepgraph/host/clock.hpp"
#include "stepgraph/onnx/op_definition.hpp"

namespace stepgraph::detail::ort {

/// One run's loops. A session runs its nodes on the calling thread, where the guards find this.
class LoopWatch {
 public:
  explicit LoopWatch(const Request& request)
      : request_(request), outer_(std::exchange(current(), this)) {}
  LoopWatch(const LoopWatch&) = delete;
  LoopWatch& operator=(const LoopWatch&) = delete;
  ~LoopWatch() { current() = outer_; }

  static LoopWatch*& current() {
    thread_local LoopWatch* watch = nullptr;
    return watch;
  }

  /// Whether the loop at this depth, which has made `trips`, may make another.
  bool allows_trip(std::size_t depth, u64 trips, u64 max_trips) {
    const LoopLimits limits = request_.loop_limits();
    if (trips == 0) {
      while (deadlines_.size() > depth) deadlines_.pop_back();
      deadlines_.resize(depth + 1, Deadline(limits.time));
    }
    if (const u64 most = std::min(limits.trips, max_trips); trips >= most) {
      status_ = Error(ErrorCode::loop_limit, "a loop passed its limit of ", most, " trips");
    } else if (depth < deadlines_.size() && deadlines_[depth].passed()) {
      status_ =
          Error(ErrorCode::loop_limit, "a loop passed its time limit, after ", trips, " trips");
    } else {
      status_ = request_.check();
    }
    return status_.has_value();
  }

  const Status& status() const { return status_; }

 private:
  const Request& request_;
  LoopWatch* outer_;
  std::vector<Deadline> deadlines_;
  Status status_;
};

/// Takes a loop's condition and the index of the trip that has just ended, -1 at first. Gives the
/// condition back, or fails the run.
class LoopGuardKernel {
 public:
  explicit LoopGuardKernel(Ort::ConstKernelInfo info)
      : depth_(static_cast<std::size_t>(info.GetAttribute<i64>("depth"))),
        max_trips_(static_cast<u64>(info.GetAttribute<i64>("max_trips"))) {}

  // NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime's name
  OrtStatusPtr ComputeV2(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    const Ort::ConstValue condition = context.GetInput(0);
    if (condition.GetTensorSizeInBytes() != 1) return failure("a condition must be one bool");
    const bool goes_on = *condition.GetTensorData<std::uint8_t>() != 0;
    const auto trips = static_cast<u64>(*context.GetInput(1).GetTensorData<i64>() + 1);
    *context.GetOutput(0, nullptr, 0).GetTensorMutableData<bool>() = goes_on;
    LoopWatch* watch = LoopWatch::current();
    const bool stops =
        goes_on && watch != nullptr && !watch->allows_trip(depth_, trips, max_trips_);
    return stops ? failure("a loop was stopped") : nullptr;
  }

 private:
  static OrtStatusPtr failure(const char* cause) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, cause);
  }

  std::size_t depth_;
  u64 max_trips_;
};

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime's names
struct LoopGuard : Ort::CustomOpBase<LoopGuard, LoopGuardKernel, true> {
  static OrtStatusPtr CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* info,
                                     void** kernel) {
    *kernel = new LoopGuardKernel(Ort::ConstKernelInfo(info));
    return nullptr;
  }
  static const char* GetName() { return "LoopGuard"; }
  static std::size_t GetInputTypeCount() { return 2; }
  static std::size_t GetOutputTypeCount() { return 1; }
  static ONNXTensorElementDataType GetInputType(std::size_t index) {
    return index == 0 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL : ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
  }
  static ONNXTensorElementDataType GetOutputType(std::size_t /*index*/) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL;
  }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace stepgraph::detail::ort
