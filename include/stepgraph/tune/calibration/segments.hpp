// Cuts a model into segments to be timed: long enough for a device to fuse what it would fuse, and
// cut where few bytes cross.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>
#include <range/v3/range/conversion.hpp>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "stepgraph/tune/calibration/side_effect_stub.hpp"

namespace stepgraph::detail::tune {

/// For each operation, its share of any time that is measured for several together. It is the same
/// on every device, so that placement cannot pick out gains that were never measured.
inline std::vector<double> shares_of(const CostTable& estimates, u32 preferred) {
  std::vector<double> shares(estimates.operation_count(), 1e-3);
  for (u32 id = 0; id < count(shares); ++id) {
    u32 device = preferred;
    for (u32 other = 0; other < estimates.device_count(); ++other) {
      if (!estimates.supports(id, device)) device = other;
    }
    if (estimates.supports(id, device))
      shares[id] += estimates.cost(id, device).time().microseconds();
  }
  return shares;
}

class Segments {
 public:
  static constexpr std::size_t most_single = 32;
  static constexpr double usual_count = 20;
  static constexpr std::size_t most_pieces = 256;

  Segments(const GraphData& data, std::span<const double> shares)
      : data_(data), shares_(shares), turn_(shares.size()), segment_(shares.size()) {
    for (const GraphRecord& graph : data.graphs) {
      for (u32 turn = 0; turn < count(graph.order); ++turn) turn_[graph.order[turn]] = turn;
      cut(graph);
    }
  }

  /// Counted from 0 in each graph, in running order.
  u32 of(u32 operation) const { return segment_[operation]; }

  /// Cuts `device`'s parts between segments, and wherever one of `others` has a step boundary.
  Partition split(const Partition& parts, const CostTable& costs, u32 device,
                  std::span<const Partition> others) const {
    // Each of these numbers never falls along an edge, so sorting by them keeps a runnable order.
    std::vector<std::vector<u32>> keys(shares_.size());
    for (const Partition& other : others) {
      for (u32 part = 0; part < other.size(); ++part) {
        for (const u32 id : other.operations(part)) keys[id].push_back(part);
      }
    }
    for (u32 id = 0; id < count(keys); ++id) keys[id].push_back(segment_[id]);
    const JaggedArray sets = inseparable(data_, costs, device);
    const JaggedArray sets_of = sets.inverted(count(keys));
    Partition result;
    for (u32 part = 0; part < parts.size(); ++part) {
      auto order = ranges::to_vector(parts.operations(part));
      if (parts.device(part) != device) {
        result.add(parts.device(part), order);
        continue;
      }
      std::ranges::sort(order, [&](u32 a, u32 b) {
        return std::tie(keys[a], turn_[a]) < std::tie(keys[b], turn_[b]);
      });
      std::size_t begin = 0;
      for (const std::size_t end : piece_ends(order, keys, sets, sets_of)) {
        result.add(device, std::span(order).subspan(begin, end - begin));
        begin = end;
      }
    }
    return result;
  }

 private:
  /// Makes one cut in each stretch of equal weight, at its narrowest place. Among equally narrow
  /// ones, it cuts before the heaviest operation, which leaves light ones with what they follow.
  void cut(const GraphRecord& graph) {
    const std::size_t size = graph.order.size();
    const std::vector<u64> crossing = crossing_bytes(graph);
    double total = 0;
    for (const u32 id : graph.order) total += shares_[id];
    const auto rank = [&](std::size_t turn) {
      return std::pair(crossing[turn], -shares_[graph.order[turn]]);
    };
    std::vector<std::size_t> cuts;
    double done = 0;
    std::size_t last_stretch = 0;
    for (std::size_t turn = 0; turn < size; ++turn) {
      // Estimates may be far off, so the count of operations weighs as much as they do.
      done += ((shares_[graph.order[turn]] / total) + (1 / static_cast<double>(size))) / 2;
      const auto stretch =
          size <= most_single ? turn : static_cast<std::size_t>(done * usual_count);
      if (turn == 0) {
        cuts.push_back(0);
      } else if (stretch != last_stretch) {
        cuts.push_back(turn);
      } else if (cuts.back() != 0 && rank(turn) < rank(cuts.back())) {
        cuts.back() = turn;
      }
      last_stretch = stretch;
    }
    for (u32 segment = 0, turn = 0; turn < size; ++turn) {
      if (segment + 1 < cuts.size() && cuts[segment + 1] == turn) ++segment;
      segment_[graph.order[turn]] = segment;
    }
  }

  /// For each operation in turn, the bytes that earlier ones have left for it and for later ones.
  std::vector<u64> crossing_bytes(const GraphRecord& graph) const {
    std::vector<u64> bytes(graph.order.size() + 1);  // First as changes, which wrap on purpose.
    for (u32 id = graph.first_operand; id < graph.first_operand + graph.operand_count; ++id) {
      const OperandRecord& operand = data_.operands[id];
      if (operand.producer == none) continue;
      u32 last = turn_[operand.producer];
      for (const u32 reader : data_.readers[id]) last = (std::max)(last, turn_[reader]);
      bytes[turn_[operand.producer] + 1] += operand.type.nominal_bytes();
      bytes[last + 1] -= operand.type.nominal_bytes();
    }
    std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
    return bytes;
  }

  std::vector<std::size_t> piece_ends(std::span<const u32> order,
                                      const std::vector<std::vector<u32>>& keys,
                                      const JaggedArray& sets, const JaggedArray& sets_of) const {
    std::vector<std::size_t> ends;
    std::map<u32, std::size_t> open;  // For each set that has begun, its members so far.
    bool wanted = false;
    for (std::size_t at = 0; at + 1 < order.size(); ++at) {
      for (const u32 set : sets_of[order[at]]) {
        if (++open[set] == sets[set].size()) open.erase(set);
      }
      wanted = wanted || keys[order[at]] != keys[order[at + 1]];
      if (!wanted || !open.empty()) continue;
      ends.push_back(at + 1);
      wanted = false;
    }
    ends.push_back(order.size());
    return ends.size() <= most_pieces ? ends : without_light_pieces(order, ends);
  }

  std::vector<std::size_t> without_light_pieces(std::span<const u32> order,
                                                std::span<const std::size_t> ends) const {
    std::vector<double> before{0};
    for (const u32 id : order) before.push_back(before.back() + shares_[id]);
    std::vector<std::size_t> kept;
    for (const std::size_t end : ends) {
      const double weight = before[end] - before[kept.empty() ? 0 : kept.back()];
      if (end == order.size() || weight * most_pieces >= before.back()) kept.push_back(end);
    }
    return kept;
  }

  const GraphData& data_;
  std::span<const double> shares_;
  std::vector<u32> turn_;
  std::vector<u32> segment_;
};

}  // namespace stepgraph::detail::tune
