// Reading a schedule. It knows no device type and no `Op`. A view is valid as long as its plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "stepgraph/core/index.hpp"
#include "stepgraph/schedule/records.hpp"
#include "stepgraph/solve/rounded_product.hpp"

namespace stepgraph {
namespace detail {

constexpr std::optional<std::uint32_t> unless_none(u32 index) {
  return index == none ? std::nullopt : std::optional(index);
}

}  // namespace detail

/// Where one operand is, in one memory space.
class Location {
 public:
  constexpr Location(const detail::ScheduleSpans& all, std::uint32_t index)
      : record_(&all.slots[index]), device_(all.spaces[record_->space.value()].device) {}

  constexpr LocationKind kind() const { return record_->kind; }
  /// By `Operand::id()`. Nothing for a device's scratch.
  constexpr std::optional<std::uint32_t> operand() const {
    return detail::unless_none(record_->operand);
  }
  constexpr SpaceId space() const { return record_->space; }
  /// The device in whose own memory it is; of several, the one that makes the copies. Nothing for
  /// the host.
  constexpr std::optional<std::uint32_t> device() const { return detail::unless_none(device_); }
  /// Of a static temporary: the bank of its arena, and its place in that bank.
  constexpr std::uint32_t bank() const { return record_->bank; }
  constexpr std::uint64_t offset() const { return record_->offset; }
  /// With padding. 0 if its size has no bound.
  constexpr std::uint64_t bytes() const { return record_->bytes; }
  constexpr MemoryPreference preference() const { return record_->preference; }
  /// The location whose bytes it shares, as a view of it or by running in place.
  constexpr std::optional<std::uint32_t> alias_of() const {
    return detail::unless_none(record_->alias);
  }
  /// The location of an input that it may partly overlap, by `InPlace::ahead_by()`.
  constexpr std::optional<std::uint32_t> overlaps() const {
    return detail::unless_none(record_->overlaps);
  }
  /// A temporary is alive over [first_tick, end_tick). Each step takes one tick, or one for each
  /// operation on a device that runs them singly.
  constexpr std::uint32_t first_tick() const { return record_->life.begin; }
  constexpr std::uint32_t end_tick() const { return record_->life.end; }

 private:
  const detail::SlotRecord* record_;
  std::uint32_t device_;
};

class Step {
 public:
  constexpr Step(const detail::ScheduleSpans& all, std::uint32_t index)
      : all_(all), record_(&all.steps[index]) {}

  constexpr StepKind kind() const { return record_->kind; }
  /// This step as an `ExecutionStep`, `CopyStep`, `IfStep`, `WhileStep` or `GotoStep`, if it is
  /// one.
  template <class Kind>
  constexpr std::optional<Kind> as() const {
    return kind() == Kind::step_kind ? std::optional(Kind{*this}) : std::nullopt;
  }

  /// Who does the work. Nothing for control flow, and for a copy within the host.
  constexpr std::optional<std::uint32_t> device() const {
    return detail::unless_none(record_->device);
  }
  constexpr SourceModelIndex source_model() const { return SourceModelIndex(record_->graph); }
  /// By `Operation::id()`, in running order: what it executes, or its `If` or `While`.
  constexpr std::span<const std::uint32_t> operations() const {
    return record_->operations.of(all_.ids);
  }
  /// The earlier steps whose results it reads, or whose side effects it follows.
  constexpr std::span<const std::uint32_t> dependencies() const {
    return record_->dependencies.of(all_.ids);
  }
  /// The estimate for one run of it, with its launch.
  constexpr Cost cost() const { return record_->cost; }
  /// For each run of the plan: loops count by their expected trips, and each branch by half.
  constexpr double expected_runs() const { return record_->runs; }
  /// The first of the devices that share its queue. Nothing for the library's own queue.
  constexpr std::optional<std::uint32_t> queue() const {
    return detail::unless_none(record_->queue);
  }
  /// When it starts and ends if the queues work at the same time. All its runs count as one.
  constexpr Duration estimated_start() const { return Duration::from_picoseconds(record_->start); }
  constexpr Duration estimated_end() const {
    return estimated_start() + Duration::from_picoseconds(record_->duration());
  }
  constexpr std::uint32_t first_tick() const { return record_->calls.begin; }
  constexpr std::uint32_t end_tick() const { return record_->calls.end; }

 protected:
  constexpr const detail::CallRecord& call() const { return all_.calls[record_->calls.begin]; }
  constexpr Location source() const { return {all_, all_.uses[call().reads.begin].slot}; }
  constexpr Location destination() const { return {all_, all_.uses[call().writes.begin].slot}; }
  /// The count of steps stands for the end.
  constexpr std::uint32_t target_step() const {
    return call().target < all_.calls.size() ? all_.calls[call().target].step
                                             : detail::count(all_.steps);
  }

 private:
  detail::ScheduleSpans all_;
  const detail::StepRecord* record_;
};

struct ExecutionStep : Step {
  static constexpr StepKind step_kind = StepKind::execute;
};

struct CopyStep : Step {
  static constexpr StepKind step_kind = StepKind::copy;
  constexpr Location from() const { return source(); }
  constexpr Location to() const { return destination(); }
  /// Whether it adds a row to a loop's stacked output.
  constexpr bool appends() const { return call().kind == detail::CallKind::append; }
};

/// The `then` branch follows it.
struct IfStep : Step {
  static constexpr StepKind step_kind = StepKind::if_then_else;
  constexpr Location condition() const { return source(); }
  constexpr std::uint32_t else_step() const { return target_step(); }
};

/// The condition's steps precede it, and the body follows.
struct WhileStep : Step {
  static constexpr StepKind step_kind = StepKind::while_loop;
  constexpr Location condition() const { return source(); }
  constexpr std::uint32_t exit_step() const { return target_step(); }
};

/// At the end of a body, it also swaps the carried values.
struct GotoStep : Step {
  static constexpr StepKind step_kind = StepKind::go_to;
  constexpr std::uint32_t target() const { return target_step(); }
};

class ScheduleView {
 public:
  constexpr explicit ScheduleView(const detail::ScheduleSpans& all) : all_(all) {}

  constexpr std::uint32_t step_count() const { return detail::count(all_.steps); }
  constexpr Step step(std::uint32_t index) const { return {all_, index}; }
  constexpr std::uint32_t location_count() const { return detail::count(all_.slots); }
  constexpr Location location(std::uint32_t index) const { return {all_, index}; }
  /// Every place where an operand is, as indexes for `location()`: one in each space that it is
  /// copied to, and both buffers of a carried value or a state. An input or an output of a nested
  /// graph may share a location with an operand outside it. There are none for an operand that
  /// stays within a prepared step, or that is not in the model. It takes O(log operands) time.
  constexpr std::span<const std::uint32_t> locations(SourceOperandIndex operand) const {
    for (auto rest = all_.operand_slots; !rest.empty();) {
      const std::size_t half = rest.size() / 2;
      if (rest[half].operand == operand) return rest[half].slots.of(all_.ids);
      rest = rest[half].operand < operand ? rest.subspan(half + 1) : rest.first(half);
    }
    return {};
  }
  /// Whether steps run at the same time: overlap was asked for, and there are several queues.
  constexpr bool overlaps() const { return all_.overlap; }
  /// How many queues have a step.
  constexpr std::uint32_t queue_count() const { return all_.queues; }

  /// Of the host's arena, or of the one in a device's own memory: all its banks.
  constexpr std::uint64_t arena_bytes(std::optional<std::uint32_t> device = {}) const {
    return arena(device).bytes;
  }
  /// The most bytes that are alive together.
  constexpr std::uint64_t arena_lower_bound(std::optional<std::uint32_t> device = {}) const {
    return arena(device).lower_bound;
  }
  constexpr MemoryPreference arena_preference(std::optional<std::uint32_t> device = {}) const {
    return arena(device).preference;
  }
  /// `unlimited` if none is stated.
  constexpr std::uint64_t arena_capacity(std::optional<std::uint32_t> device = {}) const {
    return arena(device).capacity;
  }
  constexpr std::uint32_t bank_count(std::optional<std::uint32_t> device = {}) const {
    return arena(device).banks.size();
  }
  /// `bank` is below the count.
  constexpr std::uint64_t bank_bytes(std::uint32_t bank,
                                     std::optional<std::uint32_t> device = {}) const {
    return arena(device).banks.of(all_.banks)[bank].bytes;
  }
  /// How many inputs of a stream the capacities hold at once. Nothing if they set no limit.
  constexpr std::optional<std::uint32_t> most_in_flight() const {
    return detail::unless_none(all_.most_in_flight);
  }

  /// For one run, with the steps one after another.
  constexpr Cost estimate() const {
    double time = 0;
    double energy = 0;
    for (const detail::StepRecord& each : all_.steps) {
      time +=
          detail::rounded_product(each.runs, static_cast<double>(each.cost.time().picoseconds()));
      energy += detail::rounded_product(each.runs, static_cast<double>(each.cost.picojoules()));
    }
    return {Duration::from_picoseconds(detail::saturate(time)), detail::saturate(energy)};
  }

  /// When the last step of one run ends, if the queues work at the same time.
  constexpr Duration latency() const { return Duration::from_picoseconds(all_.prices.latency); }
  /// The most work that one queue has in a run: the time between the results of a stream.
  constexpr Duration period() const { return Duration::from_picoseconds(all_.prices.period); }

  friend constexpr bool operator==(const ScheduleView& a, const ScheduleView& b) {
    const auto same = [](auto x, auto y) {
      bool equal = x.size() == y.size();
      for (std::size_t i = 0; equal && i < x.size(); ++i) equal = x[i] == y[i];
      return equal;
    };
    return same(a.all_.steps, b.all_.steps) && same(a.all_.calls, b.all_.calls) &&
           same(a.all_.slots, b.all_.slots) && same(a.all_.uses, b.all_.uses) &&
           same(a.all_.ids, b.all_.ids) && same(a.all_.spaces, b.all_.spaces) &&
           same(a.all_.banks, b.all_.banks) && same(a.all_.operand_slots, b.all_.operand_slots);
  }

  /// For the library.
  constexpr const detail::ScheduleSpans& records() const { return all_; }

 private:
  constexpr detail::SpaceRecord arena(std::optional<std::uint32_t> device) const {
    for (const detail::SpaceRecord& each : all_.spaces) {
      if (!device || (*device < 64 && (each.members >> *device & 1U) != 0)) return each;
    }
    return {};
  }

  detail::ScheduleSpans all_;
};

/// Owns what a `ScheduleView` shows.
class Schedule {
 public:
  constexpr Schedule() = default;
  constexpr explicit Schedule(detail::ScheduleData&& data) : data_(std::move(data)) {}

  constexpr ScheduleView view() const {
    return ScheduleView({data_.steps, data_.calls, data_.slots, data_.uses, data_.ids, data_.spaces,
                         data_.banks, data_.overlap, data_.operand_slots, data_.queues,
                         data_.prices, data_.most_in_flight});
  }

  /// For the library.
  constexpr const detail::ScheduleData& records() const { return data_; }

 private:
  detail::ScheduleData data_;
};

}  // namespace stepgraph
