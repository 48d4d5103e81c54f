// Why one device does not run the operations that run elsewhere.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/report/replan.hpp"
#include "stepgraph/report/usage.hpp"

namespace stepgraph::detail::report {

enum class Cause : u8 {
  chosen,       // It does run there.
  unsupported,  // The device said so.
  pinned,       // The caller said so.
  group,        // It is tied to an operation that cannot go there.
  no_room,      // For its weights.
  slower,
  overhead,     // Faster, by less than its copies and launches would cost.
  passed_over,  // Faster even so, by this estimate.
  priority,
  random,
  interpreted,
  balance,   // The plan spreads work over queues, so that less work is not what it is after.
  capacity,  // It would run there if the space had room for the operands.
};

/// Prices are for one run of the plan.
struct Verdict {
  Cause cause = Cause::chosen;
  std::string_view detail{};  // The device's reason, or the label of the operation in the way.
  double there = 0;
  double overhead = 0;                         // This operation's share.
  std::shared_ptr<const Shortage> shortage{};  // For `Cause::capacity`.
};

/// Whether a refusal in a cost table is one that `apply_pins()` made.
inline bool is_pin(std::string_view reason) {
  return reason.starts_with("pinned to ") || reason == "forbidden by the caller";
}

/// Of operations.
class DisjointSets {
 public:
  explicit DisjointSets(std::size_t size) : leader_(size) {
    std::iota(leader_.begin(), leader_.end(), 0U);
  }
  u32 find(u32 id) {
    while (leader_[id] != id) id = leader_[id] = leader_[leader_[id]];
    return id;
  }
  void join(u32 a, u32 b) { leader_[find(a)] = find(b); }
  /// For each leader, its members. Empty for any other operation.
  JaggedArray members() {
    JaggedArray leaders;
    for (u32 id = 0; id < count(leader_); ++id) {
      leaders.push(find(id));
      leaders.close();
    }
    return leaders.inverted(count(leader_));
  }

 private:
  std::vector<u32> leader_;
};

/// Prices a move to one device. A unit is what must move together: groups, and what objects tie. An
/// island is neighbouring units that would each gain there, and so share their copies and launches.
class MovePricer {
 public:
  MovePricer(const PlanView& plan, const Usage& usage, u32 device)
      : plan_(plan),
        usage_(usage),
        data_(plan.graph().data()),
        device_(device),
        sets_(data_.operations.size()),
        verdicts_(data_.operations.size()),
        seen_by_(data_.operands.size(), none) {
    for (u32 index = 0; index < plan.schedule().step_count(); ++index) {
      const Step step = plan.schedule().step(index);
      if (step.as<ExecutionStep>() && step.device() == device) own_steps_.push_back(index);
    }
  }

  /// For each operation that has a step.
  std::vector<Verdict> verdicts() && {
    join_units();
    const JaggedArray units = sets_.members();
    for (u32 leader = 0; leader < units.size(); ++leader) price_unit(units[leader]);
    for (u32 id = 0; id < count(verdicts_); ++id) {
      for_each_producer(id, [&](u32 from) {
        if (gains(id) && gains(from) && step_of(id) == step_of(from)) sets_.join(id, from);
      });
    }
    const JaggedArray islands = sets_.members();
    for (u32 leader = 0; leader < islands.size(); ++leader) {
      if (!islands[leader].empty() && gains(leader)) price_island(leader, islands[leader]);
    }
    for (u32 id = 0; id < count(verdicts_); ++id) {
      if (usage_.device_of[id] == device_) verdicts_[id] = {};
      if (is_for_balance(id)) verdicts_[id].cause = Cause::balance;
    }
    return std::move(verdicts_);
  }

 private:
  const CostTable& costs() const { return plan_.costs(); }
  u32 step_of(u32 id) const { return usage_.step_of[id]; }
  double runs(u32 id) const { return plan_.schedule().step(step_of(id)).expected_runs(); }
  double price(u32 id, u32 device) const {
    return plan_.price(costs().cost(id, device)) * runs(id);
  }
  bool gains(u32 id) const { return verdicts_[id].cause == Cause::overhead; }

  /// Whether an operation is no slower on the device, but on another queue for the plan's goal.
  bool is_for_balance(u32 id) const {
    const Verdict& verdict = verdicts_[id];
    if (verdict.cause != Cause::passed_over && verdict.cause != Cause::slower) return false;
    const u32 present = usage_.device_of[id];
    return plan_.goal() != Goal::sum && costs().queue(present) != costs().queue(device_) &&
           (verdict.cause == Cause::passed_over || verdict.there <= price(id, present));
  }

  template <class Visit>
  void for_each_producer(u32 id, const Visit& visit) const {
    for (const u32 input : data_.reads[id]) {
      const u32 producer = input == none ? none : data_.operands[input].producer;
      if (producer != none) visit(producer);
    }
  }

  void join_units() {
    for (u32 group = 0; group < costs().group_count(); ++group) {
      const std::span<const u32> members = costs().group(group);
      const u32 owner = costs().group_device(group);
      for (const u32 id : members) {
        if (owner == device_ || owner == usage_.device_of[id]) sets_.join(id, members[0]);
      }
    }
    for (u32 operand = 0; operand < count(data_.operands); ++operand) {
      const OperandRecord& record = data_.operands[operand];
      if (record.type.element_type() != ElementType::object || record.producer == none) continue;
      for (const u32 reader : data_.readers[operand]) sets_.join(reader, record.producer);
    }
  }

  double saving(std::span<const u32> members) const {
    double total = 0;
    for (const u32 id : members) total += price(id, usage_.device_of[id]) - price(id, device_);
    return total;
  }

  bool has_room(std::span<const u32> members) const {
    const u64 room = usage_.weights.room(device_);
    return room == unlimited || usage_.weights.extra(members, device_) <= room;
  }

  /// `Cause::overhead` stands for a gain until the unit's island is priced.
  Verdict verdict_on(std::span<const u32> unit) const {
    for (const u32 id : unit) {
      if (!costs().supports(id, device_)) return {Cause::group, Operation(data_, id).label()};
      if (usage_.device_of[id] == none) return {Cause::interpreted};
    }
    if (plan_.placement() == Placement::random) return {Cause::random};
    if (plan_.placement() == Placement::priority) {
      const bool preferred = device_ < usage_.device_of[unit[0]];
      return {preferred && !has_room(unit) ? Cause::no_room : Cause::priority};
    }
    if (saving(unit) <= 0) return {Cause::slower};
    return {has_room(unit) ? Cause::overhead : Cause::no_room};
  }

  void price_unit(std::span<const u32> unit) {
    if (unit.empty() || step_of(unit[0]) == none) return;
    const Verdict shared = verdict_on(unit);
    for (const u32 id : unit) {
      const std::string_view reason = costs().reason(id, device_);
      if (costs().supports(id, device_)) {
        verdicts_[id] = {shared.cause, shared.detail, price(id, device_)};
      } else {
        verdicts_[id] = {is_pin(reason) ? Cause::pinned : Cause::unsupported, reason};
      }
    }
  }

  void price_island(u32 leader, std::span<const u32> island) {
    const double overhead =
        (extra_copies(leader, island) + extra_launches(leader, island)) * runs(leader);
    Cause cause = Cause::overhead;
    if (saving(island) > overhead) cause = has_room(island) ? Cause::passed_over : Cause::no_room;
    for (const u32 id : island) {
      verdicts_[id].cause = cause;
      verdicts_[id].overhead = overhead / static_cast<double>(island.size());
    }
  }

  /// What an operand's copies cost, if the island of `moved` goes to the device.
  double copy_price(u32 operand, u32 moved) {
    const auto space_of = [&](u32 id) {
      const u32 device = sets_.find(id) == moved ? device_ : usage_.device_of[id];
      return device != none && costs().device(device).link ? device : none;
    };
    const OperandRecord& record = data_.operands[operand];
    const u32 home = record.producer == none ? none : space_of(record.producer);
    bool leaves = record.is_output;
    u64 links = 0;  // A bit for each device.
    for (const u32 reader : data_.readers[operand]) {
      const u32 space = space_of(reader);
      leaves = leaves || space != home;
      if (space != home && space != none) links |= u64{1} << space;
    }
    if (leaves && home != none) links |= u64{1} << home;
    double total = 0;
    for (u32 device = 0; device < costs().device_count(); ++device) {
      if ((links >> device & 1U) == 0) continue;
      total += plan_.price(costs().device(device).link->copy_cost(record.type.nominal_bytes()));
    }
    return total;
  }

  double extra_copies(u32 leader, std::span<const u32> island) {
    double extra = 0;
    for (const u32 id : island) {
      for (const std::span<const u32> operands : {data_.reads[id], data_.writes[id]}) {
        for (const u32 operand : operands) {
          if (operand == none || data_.operands[operand].constant != none) continue;
          if (std::exchange(seen_by_[operand], leader) == leader) continue;
          // Pricing an operand that many islands read again for each would take quadratic time.
          if (data_.readers[operand].size() > 256) continue;
          extra += copy_price(operand, leader) - copy_price(operand, none);
        }
      }
    }
    return extra;
  }

  /// The island joins one of the device's steps if one lies between its inputs and its readers.
  /// Otherwise it needs a launch, and a second if it cuts its present step in two.
  double extra_launches(u32 leader, std::span<const u32> island) {
    u32 after = 0;
    u32 before = none;
    bool fed = false;
    for (const u32 id : island) {
      for_each_producer(id, [&](u32 from) {
        if (sets_.find(from) == leader) return;
        after = (std::max)(after, step_of(from));
        fed = true;
      });
      for (const u32 output : data_.writes[id]) {
        if (output == none) continue;
        for (const u32 reader : data_.readers[output]) {
          if (sets_.find(reader) != leader) before = (std::min)(before, step_of(reader));
        }
      }
    }
    const auto launch = [&](u32 device) { return plan_.price(costs().device(device).launch); };
    const auto next = std::ranges::lower_bound(own_steps_, after);
    const Step present = plan_.schedule().step(step_of(leader));
    double extra = next != own_steps_.end() && *next <= before ? 0 : launch(device_);
    if (fed && after >= before) extra += launch(*present.device());
    if (island.size() == present.operations().size()) extra -= launch(*present.device());
    return extra;
  }

  const PlanView& plan_;
  const Usage& usage_;
  const GraphData& data_;
  u32 device_;
  DisjointSets sets_;
  std::vector<Verdict> verdicts_;
  std::vector<u32> seen_by_;
  std::vector<u32> own_steps_;
};

/// For each device, and each operation that has a step.
inline std::vector<std::vector<Verdict>> verdicts_of(const PlanView& plan, const Usage& usage) {
  std::vector<std::vector<Verdict>> verdicts;
  std::map<SpaceId, std::shared_ptr<const Shortage>> shortages;
  for (u32 device = 0; device < plan.costs().device_count(); ++device) {
    verdicts.push_back(MovePricer(plan, usage, device).verdicts());
    const SpaceId space = plan.costs().space_of(device);
    for (u32 id = 0; id < plan.graph().operation_count(); ++id) {
      Verdict& verdict = verdicts[device][id];
      const bool is_wanted = verdict.cause == Cause::overhead ||
                             verdict.cause == Cause::passed_over ||
                             verdict.cause == Cause::balance ||
                             (verdict.cause == Cause::slower && plan.goal() != Goal::sum) ||
                             (verdict.cause == Cause::priority && device < usage.device_of[id]);
      if (!is_wanted || plan.costs().space_of(usage.device_of[id]) == space) continue;
      const auto [entry, is_new] = shortages.try_emplace(space);
      if (is_new) entry->second = shortage_of(plan, space);
      if (!entry->second || entry->second->device_of[id] != device) continue;
      verdict.cause = Cause::capacity;
      verdict.shortage = entry->second;
    }
  }
  return verdicts;
}

}  // namespace stepgraph::detail::report
