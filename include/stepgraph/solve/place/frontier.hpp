// What the choices so far leave for the rest of a visit order, and how one more changes that.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/capacity_prices.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/visit_order.hpp"

namespace stepgraph::detail::placing {

/// How to build a trellis.
struct Beam {
  u32 width = 0;             ///< About how many states a layer keeps.
  bool long_memory = false;  ///< Tells states apart by steps that only a new branch could join.
  bool late_steps = false;   ///< Puts a new step last, instead of as early as it can go.
  bool in_order = false;     ///< A node joins only the latest step.
  /// Placements, end to end, whose paths are kept. The first is the guess at what is not tracked.
  Vector<u32> placements;
};

/// Works on states. A state is a row of words that ends with the visit order's slots. A node joins
/// the first step of its device that is late enough, or else gets a new step, so parallel branches
/// share launches. Only the last eight steps are remembered. Arenas are filled as if the nodes ran
/// in the visit order.
class Frontier {
 public:
  static constexpr u32 cost_at = 0;  ///< Of the cheapest way here, with its prices.
  static constexpr u32 price_at = 1;
  static constexpr u32 steps_at = 2;  ///< A byte each, the latest lowest: the device plus one.
  static constexpr u32 slots_at = 3;

  constexpr Frontier(const Graph& graph, const VisitOrder& visit_order,
                     const CapacityPrices& prices, const Beam& beam)
      : graph_(graph),
        visit_order_(visit_order),
        prices_(prices),
        beam_(beam),
        known_(beam.placements.data()),
        stride_(slots_at + visit_order.slots),
        idle_(graph.arenas == 0 ? 0 : visit_order.slots - 1, none) {}

  /// Makes the node at `position` the current one. Returns the work of one `advance()`.
  constexpr u64 visit(u32 position) {
    for (const Touch* touch = begin_; touch != end_ && graph_.arenas != 0; ++touch) {
      if (holds_value(*touch) && touch->next != none) idle_[touch->slot] = touch->item;
    }
    node_ = visit_order_.nodes[position];
    begin_ = visit_order_.touches.data() + visit_order_.starts[position];
    end_ = visit_order_.touches.data() + visit_order_.starts[position + 1];
    for (const Touch* touch = begin_; touch != end_ && graph_.arenas != 0; ++touch) {
      if (holds_value(*touch)) idle_[touch->slot] = none;
    }
    return 16 + stride_ + (2 * idle_.size()) + (4 * static_cast<u64>(end_ - begin_));
  }

  /// The part of an arc's cost that no state changes. Its lowest bits break ties.
  constexpr u64 fixed_cost(u32 node, u32 device) const {
    u64 cost = prices_.scaled(graph_.node_cost(node, device)) + (u64{device} * 4);
    for (const Touch* touch = begin_; touch != end_; ++touch) {
      if (touch->slot == none) cost = add(cost, untracked(touch->item, node, device));
    }
    return cost;
  }

  /// Puts the current node on `device`. Returns the launch and the copies, or `impossible`.
  constexpr u64 advance(u64* row, u32 device) const {
    const u64 crowding = graph_.arenas == 0 ? 0 : fill_arena(row, device);
    u64 age = beam_.in_order ? 1 : window;
    for (const Touch* touch = begin_; touch != end_; ++touch) {
      if (!touch->waits) continue;
      const u64 made = row[slots_at + touch->slot] >> age_shift;
      if (made < age) age = made;
    }
    u64 cost = age == window && shares_group_step(device) ? 0 : join_step(row, device, age);
    for (const Touch* touch = begin_; touch != end_; ++touch) {
      if (touch->slot == none) continue;
      u64& slot = row[slots_at + touch->slot];
      if (touch->item >= graph_.values) {
        const u64 choice = owner(touch->item) == device ? taken : declined;
        if (!touch->first && slot != choice) return impossible;
        slot = choice;
      } else {
        if (touch->first && graph_.visits_host(touch->item)) slot = shared;
        cost += ensure_in(slot, touch->item, device);
        if (touch->first) slot |= age << age_shift;
        if (!touch->timed) slot &= memories;
      }
      if (touch->next == none) slot = 0;
    }
    return cost + crowding;
  }

  /// Steps older than every awaited value are left out, so that states merge again after a branch.
  constexpr u64 key(const u64* row) const {
    u64 hash = 0;
    u64 oldest = beam_.long_memory ? window : 0;
    for (u32 at = slots_at; at < stride_; ++at) {
      hash = (hash ^ (hash >> 29U) ^ row[at]) * 0x9fb21c651e98df25;
      hash ^= hash >> 47U;
      if (row[at] >> age_shift > oldest) oldest = row[at] >> age_shift;
    }
    return oldest == 0 ? mix(hash) : mix(mix(hash) + (row[steps_at] << (8 * (window - oldest))));
  }

  /// What it would cost to run a node on `device` in the latest step.
  constexpr u64 switch_cost(const u64* row, u32 device) const {
    return (row[steps_at] & 0xffU) == device + 1 ? 0 : launch(device);
  }

  /// What it would cost to touch an item on `device`. A group that rules this out costs the most.
  constexpr u64 reach_cost(u64 slot, u32 item, u32 device) const {
    if (item < graph_.values) return ensure_in(slot, item, device);
    return (slot == taken) == (owner(item) == device) ? 0 : CapacityPrices::whole;
  }

 private:
  static constexpr u64 window = 8;
  static constexpr u64 too_full = CapacityPrices::whole;

  // A group's slot is `taken` or `declined`. A value's is `alone` with a device, or `shared` with
  // a bit for each device that has it, and above those its step's age: 1 for the latest step.
  static constexpr u64 taken = 1;
  static constexpr u64 declined = 2;
  static constexpr u32 memory_bits = 56;  // Later devices share a bit, and may miss a copy's cost.
  static constexpr u64 alone = bit(56);
  static constexpr u64 shared = bit(57);
  static constexpr u64 dropped = bit(58);  // It had to leave an arena, and cannot come back.
  static constexpr u32 age_shift = 60;
  static constexpr u64 memories = bit(age_shift) - 1;

  constexpr u64 launch(u32 device) const {
    return prices_.scaled(graph_.problem.devices[device].launch);
  }
  constexpr u64 link(u32 value, u32 device) const {
    return prices_.scaled(graph_.copy_cost(value, device));
  }

  /// Makes a value available to a device, and returns what that costs.
  constexpr u64 ensure_in(u64& slot, u32 value, u32 reader) const {
    const u32 device = graph_.memory[reader];
    const bool own = (graph_.own_memory & bit(device)) != 0;
    if ((slot & memories) == 0) slot |= own ? alone | device : shared;
    u64 cost = 0;
    if ((slot & alone) != 0) {
      const auto home = static_cast<u32>(slot % 64);
      if (home == device) return 0;
      cost = link(value, home);
      slot = (slot & ~memories) | shared | bit(home % memory_bits);
    }
    if (!own || (slot & bit(device % memory_bits)) != 0) return cost;
    slot |= bit(device % memory_bits);
    return cost + link(value, device);
  }

  constexpr bool holds_value(const Touch& touch) const {
    return touch.slot != none && touch.item < graph_.values;
  }

  /// Whether a value is in a device's memory, and whether it is nowhere else.
  constexpr bool is_in(u64 slot, u32 device) const {
    if ((slot & alone) != 0) return slot % 64 == graph_.memory[device];
    return (graph_.own_memory & bit(device)) == 0 ||
           (slot & bit(graph_.memory[device] % memory_bits)) != 0;
  }
  constexpr bool is_only_in(u64 slot, u32 device) const {
    return is_in(slot, device) && ((slot & alone) != 0 || slot % alone == 0);
  }

  /// The bytes of the values that are only in a device's memory, and that a later node reads, or
  /// `with_reads`, the current one.
  constexpr u64 bound_to(const u64* row, u32 device, bool with_reads) const {
    const u32 arena = graph_.arena_of[device];
    u64 bytes = 0;
    for (u32 slot = 0; slot < count(idle_); ++slot) {
      if (idle_[slot] != none && is_only_in(row[slots_at + slot], device))
        bytes += graph_.bytes(arena, idle_[slot]);
    }
    for (const Touch* touch = begin_; touch != end_ && with_reads; ++touch) {
      if (holds_value(*touch) && !touch->first && is_only_in(row[slots_at + touch->slot], device))
        bytes += graph_.bytes(arena, touch->item);
    }
    return bytes;
  }

  /// Keeps the copies that a device may read again while they fit beside `need`, and drops the
  /// rest.
  constexpr u64 keep_copies(u64* row, u32 device, u64 need) const {
    const u32 arena = graph_.arena_of[device];
    for (u32 index = 0; index < count(idle_) && arena != graph_.host_arena; ++index) {
      u64& slot = row[slots_at + index];
      if (idle_[index] == none || (slot & alone) != 0 || !is_in(slot, device)) continue;
      if (need + graph_.bytes(arena, idle_[index]) <= graph_.capacity(arena)) {
        need += graph_.bytes(arena, idle_[index]);
      } else {
        slot = (slot & ~bit(graph_.memory[device] % memory_bits)) | dropped;
      }
    }
    return need;
  }

  /// Returns a launch if the node's inputs fit only in a new step, and more than any placement
  /// costs if it does not fit. The last slot has the latest node's device in its lowest byte, and
  /// above that its step's peak, or for a whole step, its inputs.
  constexpr u64 fill_arena(u64* row, u32 device) const {
    u64& step = row[stride_ - 1];
    const auto former = static_cast<u32>(step & 0xffU) - 1;
    u64 peak = step >> 8U;
    u64 cost = 0;
    if (former != device && former != none && graph_.problem.devices[former].takes_whole_steps &&
        peak + bound_to(row, former, true) > graph_.capacity(graph_.arena_of[former])) {
      cost = too_full;
    }
    const u32 arena = graph_.arena_of[device];
    step = 0;
    if (arena == none) return cost;
    const PlacementProblem::Footprint& footprint = graph_.footprint(node_, device);
    const bool is_whole = graph_.problem.devices[device].takes_whole_steps;
    u64 need = footprint.scratch;
    u64 arriving = 0;
    for (const Touch* touch = begin_; touch != end_; ++touch) {
      if (touch->item >= graph_.values) continue;
      const u64 bytes = graph_.bytes(arena, touch->item);
      const bool is_made = graph_.problem.values[touch->item].producer == node_;
      const u64 slot = touch->slot == none ? shared : row[slots_at + touch->slot];
      if (is_made ? is_whole && graph_.visits_host(touch->item)
                  : !is_in(slot, device) || (is_whole && former != device)) {
        arriving += bytes;
        if ((slot & dropped) != 0) cost = too_full;
      }
      const bool is_reused = footprint.is_view || touch->next == none;
      need += bytes - (touch->item == footprint.source && is_reused ? footprint.shared : 0);
    }
    if (former != device) peak = 0;
    if (is_whole) {
      need = peak += arriving;
    } else {
      need = keep_copies(row, device, need + bound_to(row, device, false));
      const bool cuts = peak != 0 && arriving != 0 && peak + arriving > graph_.capacity(arena);
      if (cuts) cost += launch(device);
      peak = cuts || peak + arriving < need ? need : peak + arriving;
    }
    step = (peak % bit(50) << 8U) | (device + 1);
    return need > graph_.capacity(arena) ? too_full : cost;
  }

  /// For an item without a slot, assumes that its other users stay where they are known to be.
  constexpr u64 untracked(u32 item, u32 node, u32 device) const {
    if (item >= graph_.values) {
      return (device == owner(item)) == (known_[node] == owner(item)) ? 0 : impossible;
    }
    const std::span<const u32> users = graph_.users[item];
    u64 slot = graph_.visits_host(item) ? shared : 0;
    for (std::size_t i = 0; i < users.size() && i < 16; ++i) {
      if (users[i] != node) ensure_in(slot, item, known_[users[i]]);
    }
    return ensure_in(slot, item, device);
  }

  /// Finds or makes a step on `device` no older than `age`, and sets `age` to that step's.
  constexpr u64 join_step(u64* row, u32 device, u64& age) const {
    const u64 steps = row[steps_at];
    for (u64 step = age; step > 0; --step) {
      const u64 occupant = (steps >> (8 * (step - 1))) & 0xffU;
      if (occupant == 0) age = step;
      if (occupant != device + 1) continue;
      age = step;
      return 0;
    }
    if (beam_.late_steps) age = 1;
    const u64 later = (u64{1} << (8 * (age - 1))) - 1;
    row[steps_at] = ((steps & ~later) << 8U) | ((later + 1) * (device + 1)) | (steps & later);
    for (u32 at = slots_at; at < stride_; ++at) {
      const u64 other = row[at] >> age_shift;
      if (other >= age && other < window) row[at] += bit(age_shift);
    }
    return launch(device) + 1;
  }

  /// Whether the node only feeds later nodes of a group that `device` takes, and so has their step.
  constexpr bool shares_group_step(u32 device) const {
    bool grouped = false;
    for (const Touch* touch = begin_; touch != end_; ++touch) {
      if (touch->waits) return false;
      grouped = grouped || (touch->item >= graph_.values && touch->next != none &&
                            owner(touch->item) == device);
    }
    return grouped;
  }

  constexpr u32 owner(u32 item) const { return graph_.problem.group_device[item - graph_.values]; }

  const Graph& graph_;
  const VisitOrder& visit_order_;
  const CapacityPrices& prices_;
  const Beam& beam_;
  const u32* known_;
  u32 stride_;
  Vector<u32> idle_;  // With arenas, each slot's value, unless the current node touches it.
  u32 node_ = 0;
  const Touch* begin_ = nullptr;  // The touches of the current node.
  const Touch* end_ = nullptr;
};

}  // namespace stepgraph::detail::placing
