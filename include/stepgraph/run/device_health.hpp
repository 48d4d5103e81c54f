// Which devices keep failing, and when to try them again.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "stepgraph/core/result.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph::detail {

/// Time is counted in runs, so the same failures give the same runs on any machine. A set of
/// devices is a mask of their indexes.
class DeviceHealth {
 public:
  /// After this many runs in a row in which a call of a device fails again, the device is left out
  /// of as many. Each further failed run doubles that.
  static constexpr u32 patience = 4;

  explicit DeviceHealth(u32 devices) : records_(devices) {}

  static bool has(u64 set, u32 device) { return ((set >> device) & 1U) != 0; }

  /// Of a device that is left out.
  const Error& cause(u32 device) const { return records_[device].cause.error(); }

  /// Returns the devices that this run leaves out.
  u64 begin_run() {
    failed_ = left_out_ = 0;
    for (u64 rest = suspects_; rest != 0; rest &= rest - 1) {
      Record& record = records_[static_cast<u32>(std::countr_zero(rest))];
      if (record.pause == 0) continue;
      --record.pause;
      left_out_ |= rest & ~(rest - 1);
    }
    return left_out_;
  }

  void note_failure(u32 device, u32 tick, const Error& cause) {
    Record& record = records_[device];
    if (!has(failed_, device)) {
      record.cause = cause;
      record.earlier_calls = std::exchange(record.calls, 0);
    }
    record.calls |= u64{1} << (tick % 64);
    failed_ |= u64{1} << device;
  }
  /// The fallback device failed at the same work, so the fault is likely the input's.
  void excuse(u32 device) { failed_ &= ~(u64{1} << device); }

  /// `completed` if the plan ran to its end, so that a device which did not fail has worked.
  void end_run(bool completed) {
    if ((failed_ | suspects_) != 0) [[unlikely]]
      judge(completed);
  }

 private:
  void judge(bool completed) {
    for (u32 device = 0; device < count(records_); ++device) {
      Record& record = records_[device];
      if (has(failed_, device)) {
        suspects_ |= u64{1} << device;
        const bool again = (record.calls & record.earlier_calls) != 0;
        if (!again && record.failed_runs < patience) record.failed_runs = 0;
        if (++record.failed_runs < patience) continue;
        record.pause = u64{patience} << (std::min)(record.failed_runs - patience, 32U);
      } else if (completed && !has(left_out_, device)) {
        suspects_ &= ~(u64{1} << device);
        record = {};
      }
    }
  }

  struct Record {
    u32 failed_runs = 0;
    u64 pause = 0;
    u64 calls = 0;  // That failed in its last failed run: a mask of ticks, modulo 64.
    u64 earlier_calls = 0;
    Status cause;
  };

  Vector<Record> records_;
  u64 suspects_ = 0;
  u64 failed_ = 0;    // In this run.
  u64 left_out_ = 0;  // Likewise.
};

}  // namespace stepgraph::detail
