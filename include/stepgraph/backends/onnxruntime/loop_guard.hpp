// An operator in each loop's body, through which a request's limits reach ONNX Runtime.
#pragma once

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "stepgraph/onnx/op_definition.hpp"
#include "stepgraph/run/run_control.hpp"

namespace stepgraph::detail::ort {

/// One run's loops. A session runs its nodes on the calling thread, where the guards find this.
class RunningLoops {
 public:
  std::function<void()> on_trip;

  explicit RunningLoops(LoopLimits limits)
      : limits_(limits), outer_(std::exchange(current(), this)) {}
  RunningLoops(const RunningLoops&) = delete;
  RunningLoops& operator=(const RunningLoops&) = delete;
  ~RunningLoops() { current() = outer_; }

  static RunningLoops*& current() {
    thread_local RunningLoops* loops = nullptr;
    return loops;
  }

  /// Whether the loop at this depth, which has made `trips`, may make another.
  bool allows_trip(std::size_t depth, u64 trips, u64 max_trips) {
    if (on_trip) on_trip();
    if (depth >= watches_.size()) watches_.resize(depth + 1);
    watches_[depth].trips = trips;
    Status status = watches_[depth].count_trip(max_trips, limits_);
    if (status) return true;
    status_ = std::move(status);
    return false;
  }

  const Status& status() const { return status_; }

 private:
  LoopLimits limits_;
  RunningLoops* outer_;
  std::vector<LoopWatch> watches_;
  Status status_;
};

/// Takes the index of the trip that is starting, and may fail the run. It has no output, which
/// would have to be allocated.
class LoopGuardKernel {
 public:
  explicit LoopGuardKernel(Ort::ConstKernelInfo info)
      : depth_(static_cast<std::size_t>(info.GetAttribute<i64>("depth"))),
        max_trips_(static_cast<u64>(info.GetAttribute<i64>("max_trips"))) {}

  // NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime's name
  OrtStatusPtr ComputeV2(OrtKernelContext* raw) const {
    const auto trips = static_cast<u64>(*Ort::KernelContext(raw).GetInput(0).GetTensorData<i64>());
    RunningLoops* loops = RunningLoops::current();
    if (loops == nullptr || loops->allows_trip(depth_, trips, max_trips_)) return nullptr;
    return Ort::GetApi().CreateStatus(ORT_FAIL, "a loop was stopped");
  }

 private:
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
  static std::size_t GetInputTypeCount() { return 1; }
  static std::size_t GetOutputTypeCount() { return 0; }
  static ONNXTensorElementDataType GetInputType(std::size_t /*index*/) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
  }
  static ONNXTensorElementDataType GetOutputType(std::size_t /*index*/) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace stepgraph::detail::ort
