// Random changes to a part of a listing, which keep it runnable.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/annealing.hpp"
#include "stepgraph/solve/place/listing.hpp"

namespace stepgraph::detail::placing {

/// Changes respect support, and take groups whole. They ignore capacities, and may cut a group.
class ListingMoves {
 public:
  constexpr ListingMoves(const Graph& graph, const Assigner& assigner, Random& random,
                         Listing& listing)
      : graph_(graph),
        assigner_(assigner),
        random_(random),
        listing_(listing),
        inside_(graph.nodes),
        marks_(graph.nodes) {}

  /// Only the nodes at these positions will change.
  constexpr void confine(u32 begin, u32 end) {
    begin_ = begin;
    end_ = end;
    ++window_;
    for (u32 position = begin; position < end; ++position)
      inside_[listing_.order[position]] = window_;
  }

  /// Returns false if the listing is no use, or is as it was.
  constexpr bool change(bool keep_devices) {
    u32 first = begin_ + random_.below(end_ - begin_);
    const Kind kind = draw_kind();
    if (kind == Kind::cut) {
      listing_.cut[listing_.order[first]] ^= 1U;
      return first != 0 && device_at(first) == device_at(first - 1);
    }
    const u32 source = device_at(first);
    u32 end = first + 1;
    const bool chain = random_.one_in(2);
    for (u32 left = random_.length(5); left > 1 && continues(first, chain); --left) --first;
    for (u32 left = random_.length(5); left > 1 && continues(end, chain); --left) ++end;
    if (keep_devices || kind == Kind::shift) return shift(first, end);
    const u64 others = assigner_.devices_left(listing_.order[first]) & ~bit(source);
    if (others == 0) return false;
    const u32 neighbour = random_.one_in(2) ? first - 1 : end;
    const bool adjoins = neighbour < graph_.nodes && (others & bit(device_at(neighbour))) != 0;
    const u32 target = adjoins && random_.one_in(2) ? device_at(neighbour) : random_.member(others);
    if (kind == Kind::exchange) {
      return exchange(first, random_.one_in(2) ? end_ : end + random_.length(6), source, target);
    }
    for (u32 position = first; position < end; ++position) {
      if (!move(listing_.order[position], target)) return false;
    }
    if (random_.one_in(2)) shift(first, end);
    return true;
  }

 private:
  enum class Kind : u8 { cut, shift, move, exchange };

  constexpr Kind draw_kind() {
    const u32 draw = random_.below(16);
    return draw == 0 ? Kind::cut : draw < 6 ? Kind::shift : draw < 13 ? Kind::move : Kind::exchange;
  }

  constexpr u32 device_at(u32 position) const { return listing_.device[listing_.order[position]]; }

  /// Whether a node is on the device of the one before it, and for a `chain`, reads from it.
  constexpr bool continues(u32 position, bool chain) const {
    if (position == begin_ || position == end_ || device_at(position - 1) != device_at(position))
      return false;
    for (const u32 producer : graph_.before[listing_.order[position]]) {
      chain = chain && producer != listing_.order[position - 1];
    }
    return !chain;
  }

  constexpr bool move(u32 node, u32 target) {
    if (listing_.device[node] == target) return true;
    if ((assigner_.devices_left(node) & bit(target)) == 0) return false;
    bool confined = true;
    const auto take = [&](u32 member) {
      confined = confined && inside_[member] == window_;
      if (!confined) return;
      moved_.push_back(member);
      moved_.push_back(listing_.device[member]);
      listing_.device[member] = target;
    };
    moved_.clear();
    take(node);
    for (std::size_t i = 0; confined && i < moved_.size(); i += 2) {
      if (!move_groups(graph_, assigner_, moved_[i], moved_[i + 1], target, listing_.device, take))
        return false;
    }
    return confined;
  }

  /// Two devices trade their nodes in a part of the order.
  constexpr bool exchange(u32 first, u32 end, u32 one, u32 other) {
    former_.clear();
    for (u32 position = first; position < end && position < end_; ++position) {
      former_.push_back(device_at(position));
    }
    for (u32 position = first; const u32 device : former_) {
      const u32 node = listing_.order[position++];
      if ((device == one || device == other) && !move(node, device == one ? other : one))
        return false;
    }
    return true;
  }

  /// Moves a part of the order up or down. It either stops at a node that must stay on that side
  /// of it, or pushes it along.
  constexpr bool shift(u32 first, u32 end) {
    const bool earlier = random_.one_in(2);
    const u32 step = earlier ? none : 1;  // Wraps to go back.
    const JaggedArray& tied = earlier ? graph_.before : graph_.after;
    const bool pushes = random_.one_in(2);
    const bool to_boundary = random_.one_in(2);
    Vector<u32>& order = listing_.order;
    ++mark_;
    moved_.clear();
    const u32 start = earlier ? end - 1 : first;
    u32 to = start;
    u32 distance = random_.length(7);
    for (u32 from = start; from >= begin_ && from < end_; from += step) {
      const u32 node = order[from];
      const bool own = from >= first && from < end;
      if (own || marks_[node] == mark_) {
        if (!own && !pushes) break;
        moved_.push_back(node);
        for (const u32 other : tied[node]) marks_[other] = mark_;
        continue;
      }
      if (distance == 0 && (!to_boundary || listing_.device[node] != device_at(to - step))) break;
      if (distance != 0) --distance;
      order[to] = node;
      to += step;
    }
    const bool changed = to != start;
    for (const u32 node : moved_) {
      order[to] = node;
      to += step;
    }
    return changed;
  }

  const Graph& graph_;
  const Assigner& assigner_;
  Random& random_;
  Listing& listing_;
  u32 begin_ = 0;
  u32 end_ = 0;
  Vector<u32> inside_;  // For each node, the last window that had it.
  u32 window_ = 0;
  Vector<u64> marks_;
  u64 mark_ = 0;
  Vector<u32> moved_;
  Vector<u32> former_;
};

}  // namespace stepgraph::detail::placing
