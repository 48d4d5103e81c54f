// Finds cheap paths through a trellis that keep to the devices' capacities.
#pragma once

#include <array>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/beam.hpp"
#include "stepgraph/solve/place/capacity_prices.hpp"
#include "stepgraph/solve/place/trellis.hpp"

namespace stepgraph::detail::placing {

/// Puts a Lagrangian price on each scarce device's room, then searches along the trellis for a
/// path that fits, guided by the lower bounds that the prices give.
class Paths {
 public:
  constexpr Paths(const Trellis& trellis, CapacityPrices& prices)
      : trellis_(trellis),
        prices_(prices),
        nodes_(count(trellis.order)),
        states_(count(trellis.first_arc) - 1),
        limits_(count(prices.limits)),
        factors_(limits_ + 1, 16) {}

  constexpr u64 work() const { return work_; }

  /// The cheapest path at the present prices, which may not fit.
  constexpr void cheapest(Vector<u32>& node_device) {
    tables_ = 1;
    fill_tables();
    loads_ = Vector<u64>(limits_);
    if (ahead_[0] == unlimited) return;
    const Arc* arcs = trellis_.arcs.data();
    const u64* ahead = ahead_.data();
    u32 state = 0;
    for (const u32 node : trellis_.order) {
      const u64 weight = limits_ == 0 ? 0 : prices_.weight(node);
      const Arc* arc = arcs + trellis_.first_arc[state];
      while (join(arc->cost + prices_.price(arc->device, weight), ahead[arc->to]) != ahead[state])
        ++arc;
      node_device[node] = arc->device;
      state = arc->to;
      if (weight == 0 || prices_.limit_of[arc->device] == none) continue;
      u64& load = loads_[prices_.limit_of[arc->device]];
      load = add(load, weight);
    }
  }

  /// Subgradient ascent. Leaves the prices that gave the highest bound in `prices`.
  constexpr void tune_prices(u32 rounds, Vector<u32>& scratch) {
    Vector<u64> best_rates(limits_);
    u64 best_bound = 0;
    u64 stride = prices_.full_price() == 0 ? CapacityPrices::whole / 4 : prices_.full_price() / 4;
    bool overshot = false;
    for (u32 round = 0; round < rounds; ++round) {
      cheapest(scratch);
      const u64 bound = add(ahead_[0], bit(62) - prices_.full_price());
      if (bound > best_bound) {
        best_bound = bound;
        for (u32 i = 0; i < limits_; ++i) best_rates[i] = prices_.limits[i].rate;
        if (round != 0 && !overshot && stride < top_price) stride *= 2;
      } else {
        overshot = true;
        stride = limits_ == 1 ? stride / 2 : stride / 8 * 7;
      }
      if (!move_prices(stride)) break;
    }
    for (u32 i = 0; i < limits_; ++i) prices_.limits[i].rate = best_rates[i];
  }

  /// Carries `width` partial paths at a time. Returns how many whole ones fit: see `read()`.
  constexpr u32 search(u32 width, bool low_effort, u32 devices) {
    choose_factors(low_effort);
    fill_tables();
    const std::size_t most = std::size_t{width} * devices;
    const u32 stride = loads_at + limits_;
    Vector<u64> labels(std::size_t{width} * stride);
    Vector<u64> next((most + 1) * stride);
    Vector<u64> scores(most * 2);
    Vector<u32> kept(most);
    grain_ = bit_length(width);
    u32 size = 1;
    for (u32 position = 0; position < nodes_ && size != 0; ++position) {
      table_.reset(size * devices);
      for (u32 label = 0; label < size; ++label) {
        extend(&labels[std::size_t{label} * stride], trellis_.order[position], next.data(),
               scores.data());
      }
      const u32 found = table_.size();
      const u32 quota = position + 1 == nodes_ && width > most_results ? most_results : width;
      for (u32 label = 0; label < found; ++label) kept[label] = found > quota ? none : 0;
      if (found > quota) keep_lowest(scores.data(), found, quota, kept.data());
      size = 0;
      for (u32 label = 0; label < found; ++label) {
        if (kept[label] == none) continue;
        u64* row = &labels[std::size_t{size++} * stride];
        for (u32 at = 0; at < stride; ++at) row[at] = next[(std::size_t{label} * stride) + at];
        history_.push_back(row[history_at]);
        row[history_at] = history_.size();
      }
    }
    return size;
  }

  constexpr void read(u32 result, Vector<u32>& node_device) const {
    u64 entry = history_.size() - result;
    for (u32 position = nodes_; position-- > 0;) {
      const u64 choice = history_[static_cast<std::size_t>(entry - 1)];
      node_device[trellis_.order[position]] = static_cast<u32>(choice % 64);
      entry = choice / 64;
    }
  }

 private:
  static constexpr u64 top_price = CapacityPrices::whole * 8;
  static constexpr u32 most_results = 4;

  // A label is a partial path, as a row of words that ends with its load on each limit.
  static constexpr u32 cost_at = 0;
  static constexpr u32 state_at = 1;
  static constexpr u32 history_at = 2;
  static constexpr u32 loads_at = 3;

  /// Saturates below `unlimited`, which marks a state with no way to the end.
  static constexpr u64 join(u64 arc, u64 rest) {
    return rest == unlimited ? rest : arc < bit(62) - rest ? arc + rest : bit(62);
  }

  static constexpr u64 units(const CapacityPrices::Limit& limit) {
    return limit.room >> limit.shift;
  }

  /// How far a limit's load is from its room, in thousandths of the room.
  constexpr u64 gap(u32 index) const {
    const CapacityPrices::Limit& limit = prices_.limits[index];
    const u64 load = loads_[index];
    if (load <= limit.room && limit.rate == 0) return 0;
    const u64 distance = load > limit.room ? load - limit.room : limit.room - load;
    const u64 share = multiply(distance >> limit.shift, 1000) / (units(limit) + 1);
    return share < 64'000 ? share + 1 : 64'000;
  }

  constexpr bool move_prices(u64 stride) {
    u64 widest = 0;
    for (u32 i = 0; i < limits_; ++i) widest = gap(i) > widest ? gap(i) : widest;
    for (u32 i = 0; i < limits_ && widest != 0; ++i) {
      CapacityPrices::Limit& limit = prices_.limits[i];
      const u64 change = stride / widest * gap(i) / (units(limit) + 1);
      const u64 top = top_price / (units(limit) + 1);
      if (loads_[i] > limit.room) {
        limit.rate = limit.rate + change < top ? limit.rate + change : top;
      } else {
        limit.rate -= change < limit.rate ? change : limit.rate;
      }
    }
    return widest != 0;
  }

  /// A path that has used more or less room than the best one gets a tighter bound from other
  /// prices, and the highest tells when the rest cannot fit. The first tables vary all the prices
  /// together, and the others vary one of them.
  constexpr void choose_factors(bool low_effort) {
    constexpr std::array<u64, 10> factors{16, 1024, 0, 20, 12, 17, 15, 32, 8, 96};
    const u32 joint = low_effort ? 4 : count(factors);
    const u32 own = low_effort || limits_ == 1 || limits_ > 4 ? 0 : 4;
    tables_ = joint + (own * limits_);
    factors_ = Vector<u64>(std::size_t{limits_} * tables_, 16);
    for (u32 limit = 0; limit < limits_; ++limit) {
      u64* row = factors_.data() + (std::size_t{limit} * tables_);
      for (u32 i = 0; i < joint; ++i) row[i] = factors[i];
      for (u32 i = 0; i < own; ++i) row[joint + (own * limit) + i] = factors[i + 1];
    }
  }

  /// For each state and each table, the cheapest way to the end.
  constexpr void fill_tables() {
    if (ahead_.size() != std::size_t{states_} * tables_)
      ahead_ = Vector<u64>(std::size_t{states_} * tables_);
    u64* ahead = ahead_.data();
    const Arc* arcs = trellis_.arcs.data();
    const u32* first_arc = trellis_.first_arc.data();
    for (u32 position = nodes_, state = states_ - 1; position-- > 0;) {
      const u64 weight = limits_ == 0 ? 0 : prices_.weight(trellis_.order[position]);
      for (const u32 first = trellis_.first_state[position]; state > first;) {
        u64* best = ahead + (std::size_t{--state} * tables_);
        for (u32 table = 0; table < tables_; ++table) best[table] = unlimited;
        for (u32 index = first_arc[state]; index < first_arc[state + 1]; ++index) {
          const Arc& arc = arcs[index];
          const u64 price = prices_.price(arc.device, weight);
          const u64* factor =
              factors_.data() + (price == 0 ? 0 : prices_.limit_of[arc.device] * tables_);
          const u64* rest = ahead + (std::size_t{arc.to} * tables_);
          for (u32 table = 0; table < tables_; ++table) {
            const u64 total = join(arc.cost + (price * factor[table] / 16), rest[table]);
            if (total < best[table]) best[table] = total;
          }
        }
      }
    }
    work_ += trellis_.arcs.size() * (u64{2} + tables_);
  }

  /// A lower bound on the whole path's cost, plus a constant that keeps it positive.
  constexpr u64 bound(const u64* label) const {
    const u64* ahead = ahead_.data() + (label[state_at] * tables_);
    const CapacityPrices::Limit* limits = prices_.limits.data();
    const u64* factors = factors_.data();
    u64 highest = 0;
    for (u32 table = 0; table < tables_; ++table) {
      u64 unused = 0;
      for (u32 i = 0; i < limits_; ++i) {
        const u64 room = (limits[i].room - label[loads_at + i]) >> limits[i].shift;
        unused += room * limits[i].rate * factors[(i * tables_) + table] / 16;
      }
      const u64 total = add(ahead[table], bit(62) - unused);
      if (total > highest) highest = total;
    }
    return add(label[cost_at], highest);
  }

  /// Of the labels with one state and much the same loads, only the best bound stays.
  constexpr void extend(const u64* label, u32 node, u64* next, u64* scores) {
    const u32 stride = loads_at + limits_;
    const u64 weight = prices_.weight(node);
    const auto state = static_cast<u32>(label[state_at]);
    for (u32 index = trellis_.first_arc[state]; index < trellis_.first_arc[state + 1]; ++index) {
      const Arc& arc = trellis_.arcs[index];
      const u32 limit = prices_.limit_of[arc.device];
      work_ += 16 + (limits_ * (tables_ + 2));
      if (limit != none && weight > prices_.limits[limit].room - label[loads_at + limit]) continue;
      const u32 fresh = table_.size();
      u64* row = next + (std::size_t{fresh} * stride);
      row[cost_at] = add(label[cost_at], arc.cost);
      row[state_at] = arc.to;
      row[history_at] = (label[history_at] * 64) + arc.device;
      u64 key = mix(arc.to);
      for (u32 i = 0; i < limits_; ++i) {
        row[loads_at + i] = label[loads_at + i] + (i == limit ? weight : 0);
        const u32 bits = bit_length(prices_.limits[i].room);
        key = mix(key + (row[loads_at + i] >> (bits > grain_ ? bits - grain_ : 0)));
      }
      const u64 score = bound(row);
      if (score == unlimited) continue;
      const u32 same = table_.number(key);
      if (same != fresh && score >= scores[same]) continue;
      scores[same] = score;
      for (u32 at = 0; same != fresh && at < stride; ++at) {
        next[(std::size_t{same} * stride) + at] = row[at];
      }
    }
  }

  const Trellis& trellis_;
  CapacityPrices& prices_;
  u32 nodes_;
  u32 states_;
  u32 limits_;
  Vector<u64> factors_;  // [limit * tables + table], in sixteenths of the tuned price.
  u32 tables_ = 1;
  u32 grain_ = 0;        // Loads are compared to this many bits.
  Vector<u64> ahead_;    // [state * tables + table]
  Vector<u64> loads_;    // Of the last `cheapest()` path.
  Vector<u64> history_;  // For each label ever kept: its parent's entry plus one, and a device.
  KeyTable table_;
  u64 work_ = 0;
};

}  // namespace stepgraph::detail::placing
