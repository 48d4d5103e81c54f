// Places and lays out, again and again, until every packed arena fits its space.
#pragma once

#include <span>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/schedule/arena_room.hpp"
#include "stepgraph/schedule/lay_out.hpp"
#include "stepgraph/schedule/partition.hpp"
#include "stepgraph/schedule/refusals.hpp"

namespace stepgraph {
namespace detail {

/// Placement counts the bytes that are alive, and packing them may take more. Each round gives it
/// less room in the spaces that were over:
///
///   0        no limit, so that a capacity that is large enough changes nothing
///   1 to 7   the capacities, and then less
///   8        no room in any device's own memory, so only what must be there stays
///   9        nor on the host
///
/// The first and the last two do not depend on the capacities, so what one of them needs is enough.
class Fitter {
 public:
  /// Of `needs`, only the stored sizes count. The space `exempt` may stay over its capacity.
  constexpr Fitter(const GraphData& data, const CostTable& costs, const ScheduleOptions& options,
                   Needs needs = {}, u32 exempt = none)
      : data_(data), given_(costs), options_(options), needs_(std::move(needs)), exempt_(exempt) {}

  /// The next partition that fits by what the devices have declared. If none is left, the one that
  /// is over by the least.
  STEPGRAPH_COLD constexpr Result<Partition> place() {
    if (rooms_.empty()) STEPGRAPH_TRY(start());
    if (!is_limited_)
      return Partitioner(data_, costs(), options_, arguments_, search(1), nullptr).run();
    if (std::exchange(resumes_, false)) return now_.parts;
    if (round_ == 0 && goal() != Goal::sum && is_far_over()) {
      next_round();
      nearest_.spaces.clear();
    }
    while (round_ <= last_round) {
      const Status tried = attempt(rooms_, search(round_ < 2 ? 1 : 4), now_);
      if (!tried && round_ == 0) return tried.error();
      if (tried && excess(now_.spaces) == 0) break;
      if (!tried) now_.spaces.clear();
      next_round();
    }
    if (round_ > last_round) now_ = nearest_;
    if (goal() == Goal::period && round_ != 0 && !std::exchange(tried_sum_, true)) try_least_sum();
    return now_.parts;
  }

  /// The last partition was laid out as `prepared` once its devices had prepared, and is over.
  constexpr void reject(const ScheduleData& prepared) {
    if (!replaced_.spaces.empty()) {
      now_ = std::exchange(replaced_, {});
      resumes_ = true;
      return;
    }
    now_.spaces = prepared.spaces;
    rejected_ = now_;
    for (const CallRecord& call : prepared.calls) {
      if (call.kind != CallKind::step || call.scratch == none) continue;
      const SlotRecord& scratch = prepared.slots[call.scratch];
      const auto members = prepared.steps[call.step].operations.of<u32>(prepared.ids);
      Room& room = rooms_[scratch.space.value()];
      if (room.counts_inner || !could_hold_inner(scratch.bytes, members)) continue;
      room.counts_inner = true;
      if (!now_.peaks.empty()) now_.peaks[scratch.space.value()] = unlimited;
    }
    next_round();
  }

 private:
  static constexpr u32 last_round = 9;

  struct Attempt {
    Partition parts{};
    Prices prices{};
    Vector<SpaceRecord> spaces{};  // As far as they are known. Empty if there was no partition.
    Vector<u64> peaks{};           // As placement counted them. `unlimited` if it now counts more.
  };

  constexpr const CostTable& costs() const {
    return refused_.device_count() != 0 ? refused_ : given_;
  }
  constexpr Goal goal() const { return goal_of(costs(), options_); }

  /// With this fraction of the effort.
  constexpr PlaceOptions search(u64 divisor) const {
    const u64 effort = options_.placement_effort;
    return {.effort = effort == 0 ? 0 : 1 + ((effort - 1) / divisor), .goal = goal()};
  }

  constexpr Status start() {
    STEPGRAPH_TRY(check_costs(data_, costs()));
    Result<Vector<SpaceId>> arguments = argument_spaces(data_, costs(), options_);
    STEPGRAPH_TRY(arguments);
    arguments_ = std::move(*arguments);
    rooms_.resize(costs().space_count());
    tightened_.resize(rooms_.size());
    is_limited_ = has_capacity(costs(), options_);
    if (!may_refuse(given_, options_)) return {};
    refused_ = given_;
    return add_refusals(data_, options_, refused_);
  }

  /// With nothing prepared.
  constexpr Result<Schedule> lay_out(const Partition& parts, u64 effort,
                                     RunsInFlight in_flight) const {
    ScheduleOptions options = options_;
    options.packing_effort = effort;
    return make_schedule({data_, costs(), parts, needs_, options}, in_flight);
  }

  constexpr Status attempt(std::span<const Room> rooms, const PlaceOptions& how,
                           Attempt& result) const {
    ArenaRoom room(data_, costs(), options_, needs_, rooms, arguments_);
    bool any = false;
    for (const Room& each : rooms) any = any || each.bytes != unlimited;
    Result<Partition> parts =
        Partitioner(data_, costs(), options_, arguments_, how, any ? &room : nullptr).run();
    STEPGRAPH_TRY(parts);
    if (!rejected_.spaces.empty() && *parts == rejected_.parts) result = rejected_;
    result.peaks = room.peaks();
    if (!result.spaces.empty() && *parts == result.parts) return {};
    // A quick packing nearly always tells whether it fits.
    const u64 effort = options_.packing_effort / (round_ < 2 || round_ >= last_round - 1 ? 1 : 8);
    Result<Schedule> laid = lay_out(*parts, effort / 256, RunsInFlight::enough);
    if (laid && may_yet_fit(laid->records())) laid = lay_out(*parts, effort, RunsInFlight::enough);
    STEPGRAPH_TRY(laid);
    result.parts = std::move(*parts);
    result.spaces = laid->records().spaces;
    result.prices = laid->records().prices;
    return {};
  }

  /// Whether it is over, but only by what a better packing could save.
  constexpr bool may_yet_fit(const ScheduleData& laid) const {
    const u64 runs = runs_in_flight(options_.objective, laid.prices);
    for (u32 index = 0; index < count(laid.spaces); ++index) {
      const SpaceRecord& space = laid.spaces[index];
      if (index != exempt_ && add(space.lower_bound, space.reserved) > space.capacity / runs)
        return false;
    }
    return excess(laid.spaces) != 0;
  }

  /// The search for latency or period takes seconds, which a quick plan that needs more than twice
  /// a capacity shows would be wasted on round 0.
  constexpr bool is_far_over() {
    if (!attempt(rooms_, search(unlimited), now_)) return false;
    for (u32 index = 0; index < count(now_.spaces); ++index) {
      if (index != exempt_ && now_.spaces[index].needed / 2 > now_.spaces[index].capacity)
        return true;
    }
    return false;
  }

  constexpr u64 excess(std::span<const SpaceRecord> spaces) const {
    u64 total = 0;
    for (u32 index = 0; index < count(spaces); ++index) {
      const SpaceRecord& space = spaces[index];
      if (space.fits || index == exempt_) continue;
      total = add(total, space.needed > space.capacity ? space.needed - space.capacity : 1);
    }
    return total;
  }

  /// Whether a step's scratch is large enough to be where it keeps its own operands.
  constexpr bool could_hold_inner(u64 scratch, std::span<const u32> operations) const {
    for (const u32 id : operations.first(operations.size() - 1)) {
      for (const u32 output : data_.writes[id]) {
        if (output != none && data_.operands[output].type.max_bytes().value_or(0) > scratch)
          return false;
      }
    }
    return operations.size() > 1;
  }

  constexpr void next_round() {
    const bool is_fixed = round_ == 0 || round_ >= last_round - 1;
    if (is_fixed && round_ <= last_round && !now_.spaces.empty() &&
        (nearest_.spaces.empty() || excess(now_.spaces) < excess(nearest_.spaces))) {
      nearest_ = now_;
    }
    if (round_ != 0 && round_ < last_round - 2 && !tighten()) round_ = last_round - 2;
    ++round_;
    if (round_ == 1) {
      // Two in flight are the fewest for a pipeline. A plan that needs more will be over.
      const u64 runs =
          goal() == Goal::period && runs_in_flight(options_.objective, now_.prices) > 1 ? 2 : 1;
      for (u32 index = 0; index < count(rooms_); ++index)
        rooms_[index].bytes = share_of(index, runs);
    }
    if (round_ < last_round - 1) return;
    bool on_devices = false;
    for (u32 index = 0; index < count(rooms_); ++index) {
      const bool limited = share_of(index, 1) != unlimited;
      rooms_[index] = {limited ? 0 : unlimited};
      on_devices = on_devices || (limited && index != 0);
    }
    if (round_ == last_round - 1 && (!on_devices || rooms_[0].bytes == unlimited)) ++round_;
    if (round_ == last_round - 1) rooms_[0].bytes = unlimited;
  }

  constexpr u64 share_of(u32 space, u64 runs) const {
    const u64 capacity = arena_capacity(costs(), options_, SpaceId(space));
    return capacity == unlimited || space == exempt_ ? unlimited : capacity / runs;
  }

  /// Placement may have missed a share of the bytes, or a fixed number of them, so this tries the
  /// one and then the other. Returns false if placement could not even keep to the room it had.
  constexpr bool tighten() {
    bool helps = false;
    for (u32 index = 0; index < count(now_.spaces); ++index) {
      const SpaceRecord& space = now_.spaces[index];
      u64& room = rooms_[index].bytes;
      const u64 peak = now_.peaks[index];
      if (space.fits || index == exempt_) continue;
      // A nested graph is placed first, and may have left the one around it too little.
      helps = helps || peak <= room || peak == unlimited || data_.graphs.size() > 1;
      if (peak == unlimited) continue;
      const u64 used = peak < room ? peak : room;
      const u64 over = excess({&space, 1});
      const double share =
          static_cast<double>(space.capacity) / static_cast<double>(add(space.capacity, over));
      const u64 scaled = saturate(static_cast<double>(used) * share);
      const bool is_first = ++tightened_[index] == 1;
      room = is_first || over >= used ? scaled : used - over;
      if (!is_first && over >= used) room /= 2;
      if (tightened_[index] > 2) room -= room / 8;
      if (room == used && room != 0) --room;
    }
    return helps;
  }

  /// One input at a time has all of the capacity, and may be faster than a pipeline in part of it.
  constexpr void try_least_sum() {
    ScheduleOptions in_turn = options_;
    in_turn.objective = Objective::latency;
    in_turn.overlap = false;
    Result<Partition> parts = Fitter(data_, given_, in_turn, needs_, exempt_).place();
    if (!parts || (!rejected_.spaces.empty() && *parts == rejected_.parts)) return;
    const Result<Schedule> laid =
        lay_out(*parts, options_.packing_effort, RunsInFlight::enough_or_one);
    if (!laid || excess(laid->records().spaces) != 0) return;
    const ScheduleData& other = laid->records();
    const u64 in_flight = other.most_in_flight == 0 ? 1 : other.most_in_flight;
    const bool is_faster = other.prices.period < now_.prices.period &&
                           other.prices.latency / in_flight < now_.prices.period;
    if (excess(now_.spaces) != 0 || (options_.placement == Placement::cost && is_faster))
      replaced_ = std::exchange(now_, {std::move(*parts), other.prices, other.spaces});
  }

  const GraphData& data_;
  const CostTable& given_;
  const ScheduleOptions& options_;
  Needs needs_;
  u32 exempt_;
  CostTable refused_;  // A copy with further refusals, if there can be any.
  Vector<SpaceId> arguments_;
  bool is_limited_ = false;
  bool tried_sum_ = false;
  bool resumes_ = false;  // `now_` is the next answer.
  u32 round_ = 0;
  Vector<Room> rooms_;
  Vector<u32> tightened_;  // For each space, how often.
  Attempt rejected_;       // The last.
  Attempt now_;
  Attempt replaced_;  // By the least sum, until that is rejected.
  Attempt nearest_;   // Of the rounds that do not depend on the capacities.
};

}  // namespace detail

/// Places every operation and forms the steps, so that the arenas fit by what `costs` declare. Pure
/// and deterministic. When no device can run an operation, the error gives every device's reason.
/// When nothing fits, it gives what comes nearest, and `lay_out()` then tells the size needed.
constexpr Result<Partition> partition(Graph graph, const CostTable& costs,
                                      const ScheduleOptions& options = {}) {
  return detail::Fitter(graph.data(), costs, options).place();
}

/// `partition()`, then `lay_out()`, for devices that have declared all their needs in `costs`.
constexpr Result<Schedule> schedule(Graph graph, const CostTable& costs,
                                    const ScheduleOptions& options = {}) {
  const Result<Partition> parts = partition(graph, costs, options);
  STEPGRAPH_TRY(parts);
  return lay_out(graph, costs, *parts, {}, options);
}

}  // namespace stepgraph
