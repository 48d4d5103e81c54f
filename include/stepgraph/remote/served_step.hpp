// The driver's memory, and its steps: each is a plan of its own, on the one device.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/compile/planner.hpp"
#include "stepgraph/device/slot_calls.hpp"
#include "stepgraph/host/mapped_memory.hpp"
#include "stepgraph/remote/read_model.hpp"

namespace stepgraph::detail::rpc {

/// They take no memory until they are written.
inline Result<Memory> zero_pages(u64 bytes, bool writable) {
  const auto mapping = std::make_shared<Mapping>();
  mapping->length = to_size(bytes == 0 ? 1 : bytes);
  mapping->address = os::map_zeros(mapping->length, writable);
  if (mapping->address == nullptr) return system_error("cannot allocate ", bytes, " bytes");
  const std::span all(static_cast<std::byte*>(mapping->address), static_cast<std::size_t>(bytes));
  return writable ? Memory::wrap(all, mapping) : Memory::wrap(ByteView(all), mapping);
}

class Pools {
 public:
  Status add(u64 id, const Result<Memory>& memory) {
    if (!memory) return memory.error();
    pools_[id] = *memory;
    return {};
  }
  void release(u64 id) { pools_.erase(id); }

  /// Valid until its pool is released.
  Result<HostBuffer> buffer(Place place, bool for_writing) const {
    if (place.length == 0) return HostBuffer();
    const auto found = pools_.find(place.pool);
    if (found == pools_.end() || detail::add(place.offset, place.length) > found->second.size() ||
        (for_writing && !found->second.is_writable())) {
      return bad_request();
    }
    return HostBuffer{found->second.data() + place.offset, place.length};
  }

  Result<Memory> region(Place place) const {
    const auto found = pools_.find(place.pool);
    return found == pools_.end() ? bad_request() : found->second.region(place.offset, place.length);
  }

 private:
  std::unordered_map<u64, Memory> pools_;
};

/// Passes one step's compiled form between the client's cache and the device.
class CarriedStore final : public StepStore {
 public:
  explicit CarriedStore(ByteView cached) : cached_(cached) {}

  Bytes load(u32 /*device*/, std::span<const u32> /*operations*/) override {
    return {cached_.begin(), cached_.end()};
  }
  void save(u32 /*device*/, std::span<const u32> /*operations*/, ByteView compiled) override {
    if (compiled.size() <= most_compiled_bytes) {
      saved_.assign(compiled.begin(), compiled.end());
    } else {
      failure_ = concat("a driver's compiled step has over ", most_compiled_bytes, " bytes");
    }
  }
  void not_saved(const Error& cause) override { failure_ = Text(cause.cause()); }

  ByteView saved() const { return saved_; }
  std::string_view failure() const { return failure_; }

 private:
  ByteView cached_;
  Bytes saved_;
  Text failure_;
};

/// `store` may be null.
inline Result<std::shared_ptr<const PlanData>> prepare_step(const CompileInput& job,
                                                            StepStore* store) {
  Result<CostTable> costs = Compiler(job).ask();
  if (!costs) return std::move(costs).error();
  Result<Partition> parts = planner::partition(job.data(), *costs, job.options.schedule);
  if (!parts) return std::move(parts).error();
  const PrepareOptions options{.store = parts->size() == 1 ? store : nullptr};
  return prepare_plan(job, std::move(*costs), &*parts, options, {});
}

/// One of the client's executions, for one step. Every run binds every argument afresh, so it
/// never touches a pool that has been released since.
class ServedExecution {
 public:
  explicit ServedExecution(const std::shared_ptr<const PlanData>& plan)
      : execution_(plan), inputs_(plan->input_count()), room_(plan->state_slot(0) - inputs_) {}

  Status run(Reader& in, u64 burst, const Pools& pools, Writer& out) {
    has_results_ = false;
    const RunOptions options = read_options(in);
    STEPGRAPH_TRY(bind(in, pools));
    if (burst != burst_) STEPGRAPH_TRY(set_burst(burst));
    // An output that outgrows its place is finished in the execution's own memory.
    const Status status = execution_.compute(options);
    if (!status && status.error().code() != ErrorCode::output_too_small) {
      return Error(status.error().code(), status.error().cause());
    }
    for (u32 i = 0; i < count(room_); ++i) out.shape(output(i).shape());
    has_results_ = true;
    return {};
  }

  /// Copies the outputs that outgrew their places to new ones.
  Status deliver(Reader& in, const Pools& pools) {
    if (!std::exchange(has_results_, false)) return bad_request();
    for (u32 i = 0; i < count(room_); ++i) {
      if (output(i).length <= room_[i]) continue;
      const Result<HostBuffer> to = pools.buffer(in.place(), true);
      if (!to || to->bytes != output(i).length) return bad_request();
      copy_bytes(to->data, output(i).data, to->bytes);
    }
    return in.finished() ? Status() : bad_request();
  }

  Status set_burst(u64 burst) {
    burst_ = burst;
    return burst != 0 ? execution_.begin_burst() : execution_.end_burst();
  }

 private:
  const Slot& output(u32 position) const { return execution_.output_slot(position); }

  static RunOptions read_options(Reader& in) {
    RunOptions options{.priority = in.choice(Priority::high)};
    options.deadline = in.duration();
    options.loop_limits = {.trips = in.number(), .time = in.duration()};
    return options;
  }

  Status bind(Reader& in, const Pools& pools) {
    for (u32 i = 0; i < inputs_; ++i) {
      const Result<HostBuffer> buffer = pools.buffer(in.place(), false);
      if (!buffer) return buffer.error();
      const Shape shape = in.shape();
      STEPGRAPH_TRY(execution_.bind_input(i, *buffer, &shape));
    }
    for (u32 i = 0; i < count(room_); ++i) {
      const Result<HostBuffer> buffer = pools.buffer(in.place(), true);
      if (!buffer) return buffer.error();
      room_[i] = buffer->bytes;
      // Here a control flow's result may have a fixed size that the client does not know.
      const bool too_small = output(i).info->fixed && room_[i] < output(i).length;
      STEPGRAPH_TRY(too_small ? execution_.unset_output(i) : execution_.bind_output(i, *buffer));
    }
    return in.finished() ? Status() : bad_request();
  }

  Execution execution_;
  u32 inputs_;
  std::vector<u64> room_;  // For each output, in the last run.
  u64 burst_ = 0;
  bool has_results_ = false;
};

}  // namespace stepgraph::detail::rpc
