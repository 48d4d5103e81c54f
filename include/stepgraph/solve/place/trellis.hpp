// A layered graph whose paths are placements: one layer for each node of a visit order, and one
// state for each way in which the choices so far can matter to the rest.
#pragma once

#include <span>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/beam.hpp"
#include "stepgraph/solve/place/capacity_prices.hpp"
#include "stepgraph/solve/place/frontier.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/visit_order.hpp"

namespace stepgraph::detail::placing {

struct Arc {
  u64 cost = 0;
  u32 to = 0;
  u32 device = 0;
};

/// State 0 is the start, and the last state is the end.
struct Trellis {
  std::span<const u32> order;
  Vector<Arc> arcs;
  Vector<u32> first_arc;    ///< For each state, and one more.
  Vector<u32> first_state;  ///< For each position, and for the end.
  bool pruned = false;
  u64 work = 0;
};

/// The trellis of a problem whose launches and copies are free, and which has no groups.
constexpr Trellis without_copies(const Graph& graph, std::span<const u32> order,
                                 const CapacityPrices& prices) {
  Trellis trellis;
  trellis.order = order;
  for (u32 position = 0; position <= graph.nodes; ++position) {
    trellis.first_state.push_back(position);
    trellis.first_arc.push_back(count(trellis.arcs));
    if (position == graph.nodes) break;
    const u32 node = order[position];
    for (u64 rest = prices.devices_left(node); rest != 0; rest &= rest - 1) {
      trellis.arcs.push_back(
          {prices.scaled(graph.node_cost(node, lowest_bit(rest))), position + 1, lowest_bit(rest)});
    }
  }
  trellis.first_arc.push_back(count(trellis.arcs));
  return trellis;
}

class TrellisBuilder {
 public:
  constexpr TrellisBuilder(const Graph& graph, const VisitOrder& visit_order,
                           const CapacityPrices& prices, const Beam& beam)
      : graph_(graph),
        visit_order_(visit_order),
        prices_(prices),
        frontier_(graph, visit_order, prices, beam),
        known_(beam.placements.data()),
        width_(beam.width),
        stride_(Frontier::slots_at + visit_order.slots),
        kept_paths_(count(beam.placements) / graph.nodes),
        most_((width_ + kept_paths_ + 1) * graph.devices),
        rows_(std::size_t{most_} * stride_),
        next_rows_(rows_.size()),
        scores_(std::size_t{most_} * 2),
        kept_(most_),
        band_best_(width_),
        fixed_(graph.devices),
        path_states_(kept_paths_),
        slot_touch_(visit_order.slots, none) {}

  constexpr void build(Trellis& trellis) {
    trellis.order = visit_order_.nodes;
    for (u32 position = 0; position < graph_.nodes; ++position) {
      const u32 first_arc = count(trellis.arcs);
      const u32 first_state = count(trellis.first_arc);
      trellis.first_state.push_back(first_state);
      expand(position, trellis);
      follow_paths(visit_order_.nodes[position], trellis, first_state);
      trellis.pruned = choose_survivors(position) || trellis.pruned;
      keep_survivors(trellis, first_state, first_arc);
    }
    trellis.first_state.push_back(count(trellis.first_arc));
    trellis.first_arc.push_back(count(trellis.arcs));
    trellis.first_arc.push_back(count(trellis.arcs));
    trellis.work = work_;
  }

 private:
  static constexpr u32 cost_at = Frontier::cost_at;
  static constexpr u32 price_at = Frontier::price_at;

  constexpr void copy_row(const u64* from, u64* to) const {
    for (u32 at = 0; at < stride_; ++at) to[at] = from[at];
  }

  constexpr void expand(u32 position, Trellis& trellis) {
    const u32 node = visit_order_.nodes[position];
    const u64 work = frontier_.visit(position);
    const u64 weight = prices_.weight(node);
    u64* fixed = fixed_.data();
    u64 devices = 0;
    for (u64 rest = prices_.devices_left(node); rest != 0; rest &= rest - 1) {
      fixed[lowest_bit(rest)] = frontier_.fixed_cost(node, lowest_bit(rest));
      work_ += work;
      if (fixed[lowest_bit(rest)] != impossible) devices |= bit(lowest_bit(rest));
    }
    table_.reset(most_);
    u64* next_rows = next_rows_.data();
    const u64* from = rows_.data();
    for (u32 state = 0; state < states_; ++state, from += stride_) {
      trellis.first_arc.push_back(count(trellis.arcs));
      for (u64 rest = devices; rest != 0; rest &= rest - 1) {
        const u32 device = lowest_bit(rest);
        const u32 fresh = table_.size();
        u64* row = next_rows + (std::size_t{fresh} * stride_);
        copy_row(from, row);
        work_ += work;
        const u64 cost = frontier_.advance(row, device);
        if (cost == impossible) continue;
        const u64 price = prices_.price(device, weight);
        row[price_at] += price;
        row[cost_at] = add(row[cost_at], cost + fixed[device] + price);
        const u32 to = table_.number(position + 1 == graph_.nodes ? 0 : frontier_.key(row));
        u64* same = next_rows + (std::size_t{to} * stride_);
        if (row[cost_at] < same[cost_at]) copy_row(row, same);
        trellis.arcs.push_back({cost + fixed[device], to, device});
      }
    }
  }

  constexpr void follow_paths(u32 node, const Trellis& trellis, u32 first_state) {
    const u32* device = known_ + node;
    for (u32 path = 0; path < kept_paths_; ++path) {
      u32& state = path_states_[path];
      if (state == none) continue;
      const u32 end =
          state + 1 < states_ ? trellis.first_arc[first_state + state + 1] : count(trellis.arcs);
      u32 index = trellis.first_arc[first_state + state];
      while (index < end && trellis.arcs[index].device != device[std::size_t{path} * graph_.nodes])
        ++index;
      state = index < end ? trellis.arcs[index].to : none;
    }
  }

  /// A guide is a guess at the future: all that it can on one device, or else the known placement.
  constexpr u32 guided(u32 guide, u32 node) const {
    return guide < graph_.devices && prices_.allows(node, guide) ? guide : known_[node];
  }

  /// Each state's cost so far, plus what it takes to go on as the guide says.
  constexpr void score(u32 guide, u32 next_node) {
    u64* scores = scores_.data();
    const u64* rows = next_rows_.data();
    const u32 size = table_.size();
    const u32 next_device = guided(guide, next_node);
    for (u32 state = 0; state < size; ++state) {
      const u64* row = rows + (std::size_t{state} * stride_);
      scores[state] = row[cost_at] + frontier_.switch_cost(row, next_device);
    }
    for (u32 slot = 0; slot < visit_order_.slots; ++slot) {
      if (slot_touch_[slot] == none) continue;
      const Touch& touch = visit_order_.touches[slot_touch_[slot]];
      const u32 device = guided(guide, touch.next);
      for (u32 state = 0; state < size; ++state) {
        const u64 held = rows[(std::size_t{state} * stride_) + Frontier::slots_at + slot];
        scores[state] += frontier_.reach_cost(held, touch.item, device);
      }
      work_ += size;
    }
    work_ += u64{8} * size;
  }

  /// The best scores are all alike, but a path may have to use more room here, or less, to fit.
  constexpr void keep_bands(u32 bands) {
    const u32 size = table_.size();
    const auto price = [&](u32 state) {
      return next_rows_[(std::size_t{state} * stride_) + price_at];
    };
    u64 least = unlimited;
    u64 most = 0;
    for (u32 state = 0; state < size; ++state) {
      least = price(state) < least ? price(state) : least;
      most = price(state) > most ? price(state) : most;
    }
    u32* best = band_best_.data();
    for (u32 band = 0; band < bands; ++band) best[band] = none;
    for (u32 state = 0; state < size; ++state) {
      u32& other = best[(price(state) - least) / (((most - least) / bands) + 1)];
      if (other == none || scores_[state] < scores_[other]) other = state;
    }
    for (u32 band = 0; band < bands; ++band) {
      if (best[band] != none) kept_[best[band]] = 0;
    }
  }

  /// Cost so far would always drop the state that has just paid to move to a better device, so
  /// each guide keeps its own favourites. Returns whether there were too many states.
  constexpr bool choose_survivors(u32 position) {
    for (u32 index = visit_order_.starts[position]; index < visit_order_.starts[position + 1];
         ++index) {
      const Touch& touch = visit_order_.touches[index];
      if (touch.slot == none) continue;
      slot_touch_[touch.slot] = touch.next != none ? index : none;
    }
    const u32 size = table_.size();
    const bool crowded = size > width_;
    u32* kept = kept_.data();
    for (u32 state = 0; state < size; ++state) kept[state] = crowded ? none : 0;
    if (!crowded) return false;
    // With more devices than the beam is wide, only the preferred ones are guides.
    const u32 guides = graph_.devices < width_ ? graph_.devices + 1 : width_;
    for (u32 guide = 0; guide < guides; ++guide) {
      score(guide + 1 == guides ? none : guide, visit_order_.nodes[position + 1]);
      const u32 quota = width_ / guides;
      const u32 bands = prices_.limits.empty() ? 0 : quota * 3 / 4;
      keep_lowest(scores_.data(), size, quota - bands, kept);
      if (bands != 0) keep_bands(bands);
    }
    for (const u32 state : path_states_) {
      if (state != none) kept[state] = 0;
    }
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
    for (u32& state : path_states_) {
      if (state != none) state = kept[state];
    }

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
    trellis.arcs.truncate(written);
  }

  const Graph& graph_;
  const VisitOrder& visit_order_;
  const CapacityPrices& prices_;
  Frontier frontier_;
  const u32* known_;
  u32 width_;
  u32 stride_;
  u32 kept_paths_;
  u32 most_;  // States in a layer before it is pruned.
  Vector<u64> rows_;
  Vector<u64> next_rows_;
  Vector<u64> scores_;
  Vector<u32> kept_;
  Vector<u32> band_best_;
  Vector<u64> fixed_;
  Vector<u32> path_states_;  // Where each of the beam's placements is, or `none`.
  Vector<u32> slot_touch_;   // The latest touch of the item in each slot.
  KeyTable table_;
  u32 states_ = 1;
  u64 work_ = 0;
};

}  // namespace stepgraph::detail::placing
