// Lowers the peak of an order by branch and bound, within a fixed amount of work.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/solve/order_problem.hpp"

namespace stepgraph::detail::ordering {

/// Follows the best order so far, and departs from it where that would reach its peak. What is
/// alive depends only on which nodes have run, so a set that failed once is not tried again.
class OrderSearch {
 public:
  /// Nothing has run in `progress`.
  constexpr OrderSearch(Progress& progress, Order& best)
      : progress_(progress), best_(best), rank_(progress.size()), failed_(4093) {}

  constexpr void improve(u64 least_peak, u64 effort) {
    adopt_best();
    u32 from_rank = 0;
    while (limit_ >= least_peak && work_ < effort) {
      if (const u32 node = choose(from_rank); node != none) {
        advance(node);
        from_rank = 0;
        continue;
      }
      if (path_.nodes.empty()) return;
      failed_[slot()] = set_;
      from_rank = retreat();
    }
  }

 private:
  static constexpr u64 fingerprint(u32 node) {
    const u64 mixed = (node + u64{1}) * 0x9E3779B97F4A7C15U;
    return (mixed ^ (mixed >> 29U)) * 0xBF58476D1CE4E5B9U;
  }
  constexpr u32 slot() const { return static_cast<u32>(set_ >> 32U) % count(failed_); }

  constexpr void adopt_best() {
    for (u32 i = 0; i < rank_.size(); ++i) rank_[best_.nodes[i]] = i;
    limit_ = best_.peak() - 1;
    work_ += rank_.size();
  }

  /// The next node to try, of those from a rank on. A harmless one is the only one to try.
  constexpr u32 choose(u32 from_rank) {
    if (set_ != 0 && failed_[slot()] == set_) return none;
    work_ += progress_.ready().size();
    u32 first = none;
    for (const u32 node : progress_.ready()) {
      if (progress_.harmless(node, limit_)) return from_rank == 0 ? node : none;
      if (rank_[node] < from_rank || progress_.usage(node) > limit_) continue;
      if (first == none || rank_[node] < rank_[first]) first = node;
    }
    return first;
  }

  constexpr void advance(u32 node) {
    path_.append(progress_, node);
    set_ ^= fingerprint(node);
    work_ += 8 + progress_.node(node).end_link - progress_.node(node).first_link;
    if (path_.nodes.size() < rank_.size()) return;
    best_.nodes = path_.nodes;
    best_.usage = path_.usage;
    adopt_best();
    u32 within = 0;
    while (within < rank_.size() && path_.usage[within] <= limit_) ++within;
    while (path_.nodes.size() > within) retreat();
  }

  /// Gives the rank from which to try the others.
  constexpr u32 retreat() {
    const u32 node = path_.nodes.take_back();
    path_.usage.pop_back();
    progress_.undo(node);
    set_ ^= fingerprint(node);
    return rank_[node] + 1;
  }

  Progress& progress_;
  Order& best_;
  Order path_;
  Vector<u32> rank_;    ///< Each node's position in the best order.
  Vector<u64> failed_;  ///< Fingerprints of sets. A clash only loses an improvement.
  u64 set_ = 0;
  u64 limit_ = 0;
  u64 work_ = 0;
};

}  // namespace stepgraph::detail::ordering
