// A layered graph whose paths are placements: one layer for each node of a route, and one state
// for each way in which the choices so far can matter to the rest.
#pragma once

#include <span>
#include <vector>

#include "stepgraph/solve/place/beam.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/route.hpp"
#include "stepgraph/solve/place/tariff.hpp"

namespace stepgraph::detail::placing {

struct Arc {
  u64 cost = 0;
  u32 to = 0;
  u32 device = 0;
};

/// State 0 is the start, and the last state is the end.
struct Trellis {
  std::span<const u32> order;
  std::vector<Arc> arcs;
  std::vector<u32> first_arc;    ///< For each state, and one more.
  std::vector<u32> first_state;  ///< For each position, and for the end.
  bool pruned = false;
  u64 work = 0;
};

/// A state is a row of words: its cheapest priced cost, the devices of the last eight steps, then
/// the route's slots. A node joins the first step of its device that is late enough, or else gets
/// a new step, so parallel branches share launches.
class TrellisBuilder {
 public:
  /// Keeps about `width` states in a layer, and always those of the placement `known`.
  constexpr TrellisBuilder(const Graph& graph, const Route& route, const Tariff& tariff,
                           const u32* known, u32 width)
      : graph_(graph),
        route_(route),
        tariff_(tariff),
        known_(known),
        width_(width),
        stride_(slots_at + route.slots),
        most_((width + graph.devices + 2) * graph.devices),
        rows_(words(std::size_t{most_} * stride_)),
        next_rows_(words(rows_.size())),
        scores_(words(std::size_t{most_} * 2)),
        kept_(indexes(most_, 0)),
        fixed_(words(graph.devices)),
        slot_touch_(indexes(route.slots, none)) {}

  [[gnu::noinline]] constexpr void build(Trellis& trellis) {
    trellis.order = route_.order;
    for (u32 position = 0; position < graph_.nodes; ++position) {
      const u32 first_arc = count(trellis.arcs);
      const u32 first_state = count(trellis.first_arc);
      append(trellis.first_state, first_state);
      expand(position, trellis);
      trellis.pruned = choose_survivors(position) || trellis.pruned;
      keep_survivors(trellis, first_state, first_arc);
    }
    append(trellis.first_state, count(trellis.first_arc));
    append(trellis.first_arc, count(trellis.arcs));
    append(trellis.first_arc, count(trellis.arcs));
    trellis.work = work_;
  }

 private:
  static constexpr u32 cost_at = 0;
  static constexpr u32 steps_at = 1;  // A byte each, the latest lowest: the device plus one.
  static constexpr u32 slots_at = 2;
  static constexpr u64 window = 8;

  // A group's slot is `taken` or `declined`. A value's is `alone` with a device, or `shared` with
  // a bit for each device that has it, and above those its step's age: 1 for the latest step.
  static constexpr u64 taken = 1;
  static constexpr u64 declined = 2;
  static constexpr u32 memory_bits = 56;  // Later devices share a bit, and may miss a copy's cost.
  static constexpr u64 alone = bit(56);
  static constexpr u64 shared = bit(57);
  static constexpr u32 age_shift = 60;
  static constexpr u64 memories = bit(age_shift) - 1;

  constexpr u64 link(u32 value, u32 device) const {
    return tariff_.scaled(graph_.copy_cost(value, device));
  }

  /// Makes a value available to a device, and returns what that costs.
  constexpr u64 bring(u64& slot, u32 value, u32 device) const {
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

  /// For an item without a slot, assumes that its other users stay where they are known to be.
  constexpr u64 untracked(u32 item, u32 node, u32 device) {
    if (item >= graph_.values) {
      const u32 owner = graph_.problem.group_device[item - graph_.values];
      return (device == owner) == (known_[node] == owner) ? 0 : impossible;
    }
    const std::span<const u32> users = graph_.users[item];
    u64 slot = graph_.visits_host(item) ? shared : 0;
    for (std::size_t i = 0; i < users.size() && i < 16; ++i, work_ += 4) {
      if (users[i] != node) bring(slot, item, known_[users[i]]);
    }
    return bring(slot, item, device);
  }

  /// The part of an arc's cost that no state changes. Its lowest bits break ties.
  constexpr u64 fixed_cost(u32 node, u32 device) {
    u64 cost = tariff_.scaled(graph_.node_cost(node, device)) + (u64{device} * 4);
    for (const Touch* touch = begin_; touch != end_; ++touch) {
      if (touch->slot == none) cost = add(cost, untracked(touch->item, node, device));
    }
    return cost;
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
    const u64 later = (u64{1} << (8 * (age - 1))) - 1;
    row[steps_at] = ((steps & ~later) << 8U) | ((later + 1) * (device + 1)) | (steps & later);
    for (u32 at = slots_at; at < stride_; ++at) {
      const u64 other = row[at] >> age_shift;
      if (other >= age && other < window) row[at] += bit(age_shift);
    }
    return tariff_.scaled(graph_.problem.devices[device].launch) + 1;
  }

  /// Puts the current node on `device`. Returns the launch and the copies, or `impossible`.
  constexpr u64 advance(u64* row, u32 device) const {
    u64 age = window;
    for (const Touch* touch = begin_; touch != end_; ++touch) {
      if (!touch->waits) continue;
      const u64 made = row[slots_at + touch->slot] >> age_shift;
      if (made < age) age = made;
    }
    u64 cost = join_step(row, device, age);
    for (const Touch* touch = begin_; touch != end_; ++touch) {
      if (touch->slot == none) continue;
      u64& slot = row[slots_at + touch->slot];
      if (touch->item >= graph_.values) {
        const u32 owner = graph_.problem.group_device[touch->item - graph_.values];
        const u64 choice = owner == device ? taken : declined;
        if (!touch->first && slot != choice) return impossible;
        slot = choice;
      } else {
        if (touch->first && graph_.visits_host(touch->item)) slot = shared;
        cost += bring(slot, touch->item, device);
        if (touch->first) slot |= age << age_shift;
        if (!touch->timed) slot &= memories;
      }
      if (touch->next == none) slot = 0;
    }
    return cost;
  }

  /// Steps older than every awaited value are left out, so that states merge again after a branch.
  constexpr u64 key(const u64* row) const {
    u64 hash = 0;
    u64 oldest = 0;
    for (u32 at = slots_at; at < stride_; ++at) {
      hash = (hash ^ (hash >> 29U) ^ row[at]) * 0x9fb21c651e98df25;
      hash ^= hash >> 47U;
      if (row[at] >> age_shift > oldest) oldest = row[at] >> age_shift;
    }
    return oldest == 0 ? mix(hash) : mix(mix(hash) + (row[steps_at] << (8 * (window - oldest))));
  }

  constexpr void copy_row(const u64* from, u64* to) const {
    for (u32 at = 0; at < stride_; ++at) to[at] = from[at];
  }

  constexpr void expand(u32 position, Trellis& trellis) {
    const u32 node = route_.order[position];
    begin_ = route_.touches.data() + route_.starts[position];
    end_ = route_.touches.data() + route_.starts[position + 1];
    const u64 weight = tariff_.weight(node);
    u64* fixed = fixed_.data();
    u64 devices = 0;
    for (u64 rest = tariff_.devices_left(node); rest != 0; rest &= rest - 1) {
      fixed[lowest(rest)] = fixed_cost(node, lowest(rest));
      if (fixed[lowest(rest)] != impossible) devices |= bit(lowest(rest));
    }
    table_.reset(most_);
    const u32 known_from = known_state_;
    u64* next_rows = next_rows_.data();
    const u64* from = rows_.data();
    for (u32 state = 0; state < states_; ++state, from += stride_) {
      append(trellis.first_arc, count(trellis.arcs));
      for (u64 rest = devices; rest != 0; rest &= rest - 1) {
        const u32 device = lowest(rest);
        const u32 fresh = table_.size();
        u64* row = next_rows + (std::size_t{fresh} * stride_);
        copy_row(from, row);
        work_ += 16 + stride_ + (4 * static_cast<u64>(end_ - begin_));
        const u64 cost = advance(row, device);
        if (cost == impossible) continue;
        row[cost_at] = add(row[cost_at], cost + fixed[device] + tariff_.toll(device, weight));
        const u32 to = table_.number(key(row));
        u64* same = next_rows + (std::size_t{to} * stride_);
        if (row[cost_at] < same[cost_at]) copy_row(row, same);
        if (state == known_from && device == known_[node]) known_state_ = to;
        trellis.arcs.push_back({cost + fixed[device], to, device});
      }
    }
  }

  /// A guide is a guess at the future: all that it can on one device, or else the known placement.
  constexpr u32 guided(u32 guide, u32 node) const {
    return guide < graph_.devices && tariff_.allows(node, guide) ? guide : known_[node];
  }

  /// Each state's cost so far, plus what it takes to go on as the guide says.
  constexpr void score(u32 guide, u32 next_node) {
    u64* scores = scores_.data();
    const u64* rows = next_rows_.data();
    const u32 size = table_.size();
    const u32 next_device = guided(guide, next_node);
    const u64 launch = tariff_.scaled(graph_.problem.devices[next_device].launch);
    for (u32 state = 0; state < size; ++state) {
      const u64* row = rows + (std::size_t{state} * stride_);
      scores[state] = row[cost_at] + ((row[steps_at] & 0xffU) == next_device + 1 ? 0 : launch);
    }
    for (u32 slot = 0; slot < route_.slots; ++slot) {
      if (slot_touch_[slot] == none) continue;
      const Touch& touch = route_.touches[slot_touch_[slot]];
      const u32 device = guided(guide, touch.next);
      for (u32 state = 0; state < size; ++state) {
        u64 held = rows[(std::size_t{state} * stride_) + slots_at + slot];
        scores[state] += bring(held, touch.item, device);
      }
      work_ += size;
    }
    work_ += u64{8} * size;
  }

  /// Cost so far would always drop the state that has just paid to move to a better device, so
  /// each guide keeps its own favourites. Returns whether there were too many states.
  constexpr bool choose_survivors(u32 position) {
    for (u32 index = route_.starts[position]; index < route_.starts[position + 1]; ++index) {
      const Touch& touch = route_.touches[index];
      if (touch.slot == none) continue;
      slot_touch_[touch.slot] = touch.next != none && touch.item < graph_.values ? index : none;
    }
    const u32 size = table_.size();
    const bool crowded = size > width_;
    u32* kept = kept_.data();
    for (u32 state = 0; state < size; ++state) kept[state] = crowded ? none : 0;
    if (!crowded) return false;
    // With more devices than room, only the preferred ones are guides.
    const u32 guides = graph_.devices < width_ ? graph_.devices + 1 : width_;
    for (u32 guide = 0; guide < guides; ++guide) {
      score(guide + 1 == guides ? none : guide, route_.order[position + 1]);
      keep_lowest(scores_.data(), size, width_ / guides, kept);
    }
    kept[known_state_] = 0;
    return true;
  }

  constexpr void keep_survivors(Trellis& trellis, u32 first_state, u32 first_arc) {
    u32* kept = kept_.data();
    states_ = 0;
    for (u32 state = 0; state < table_.size(); ++state) {
      if (kept[state] == none) continue;
      kept[state] = states_++;
      copy_row(next_rows_.data() + (std::size_t{state} * stride_),
               rows_.data() + (std::size_t{kept[state]} * stride_));
    }
    known_state_ = kept[known_state_];

    const u32 next_layer = count(trellis.first_arc);
    const u32 arc_count = count(trellis.arcs);
    Arc* arcs = trellis.arcs.data();
    u32* starts = trellis.first_arc.data();
    u32 written = first_arc;
    for (u32 state = first_state, read = first_arc; state < next_layer; ++state) {
      starts[state] = written;
      for (const u32 end = state + 1 < next_layer ? starts[state + 1] : arc_count; read < end;
           ++read) {
        const Arc arc = arcs[read];
        if (kept[arc.to] != none)
          arcs[written++] = {arc.cost, next_layer + kept[arc.to], arc.device};
      }
    }
    for (; written < arc_count; ++written) trellis.arcs.pop_back();
  }

  const Graph& graph_;
  const Route& route_;
  const Tariff& tariff_;
  const u32* known_;
  u32 width_;
  u32 stride_;
  u32 most_;  // States in a layer before it is pruned.
  std::vector<u64> rows_;
  std::vector<u64> next_rows_;
  std::vector<u64> scores_;
  std::vector<u32> kept_;
  std::vector<u64> fixed_;
  std::vector<u32> slot_touch_;  // The latest touch of the value in each slot.
  KeyTable table_;
  const Touch* begin_ = nullptr;  // The touches of the current node.
  const Touch* end_ = nullptr;
  u32 states_ = 1;
  u32 known_state_ = 0;
  u64 work_ = 0;
};

}  // namespace stepgraph::detail::placing
