// Orders the nodes of a graph so that few bytes are alive at once.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/order_problem.hpp"
#include "stepgraph/solve/order_search.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph::detail {
namespace ordering {

/// Runs `nodes`, then takes them all back. A node that is harmless within `limit` runs early.
constexpr Order follow(Progress& progress, const Vector<u32>& nodes, u64 limit) {
  Order order;
  Vector<u32> woken;
  for (const u32 node : nodes) {
    if (progress.node(node).place == none) continue;
    order.append(progress, node, limit == 0 ? nullptr : &woken);
    while (!woken.empty()) {
      const u32 next = woken.take_back();
      if (progress.harmless(next, limit)) order.append(progress, next, &woken);
    }
  }
  progress.restart();
  return order;
}

/// Sethi and Ullman's rule: of a node's inputs, first compute the one that needs the most bytes
/// beyond its result. That is known only along edges that nothing else shares, so whatever depends
/// on a shared value goes before whatever does not.
constexpr Vector<u32> greatest_need_first(const Progress& progress) {
  struct Inputs {
    u64 bytes = 0;
    u64 most_extra = 0;  ///< The most that one of them needs beyond its result.
    u64 need = 0;        ///< What that one needs.
    bool shared = false;
  };
  Vector<Inputs> inputs(progress.size());
  Vector<u64> keys(progress.size());
  for (u32 n = 0; n < progress.size(); ++n) {
    const Inputs& own = inputs[n];
    const u64 result = progress.node(n).writes;
    const u64 running = add(own.bytes, result);
    const u64 need = own.need > running ? own.need : running;
    const Ids followers = progress.followers(n);
    const bool forks = followers.first != followers.last && *followers.first != followers.last[-1];
    const u64 extra = forks ? 0 : need - result;
    keys[n] = ((unlimited - extra) / 2) + (own.shared || forks ? 0 : (unlimited / 2) + 1);
    for (const u32 follower : followers) {
      Inputs& theirs = inputs[follower];
      theirs.bytes = add(theirs.bytes, result);
      theirs.shared = theirs.shared || own.shared || forks;
      if (extra <= theirs.most_extra) continue;
      theirs.most_extra = extra;
      theirs.need = need;
    }
  }
  return sorted_indexes(keys);
}

/// Depth first from the nodes that nothing follows, so that each runs only when it is needed. A
/// node's inputs are computed in the order that their writers have in `preference`.
constexpr Vector<u32> on_demand(const Progress& progress, const Vector<u32>& preference) {
  const u32 length = count(progress);
  Vector<u32> next(length + 1);
  for (u32 n = 0; n < length; ++n) next[n + 1] = next[n] + progress.node(n).waiting;
  Vector<u32> writers(next[length]);
  Vector<u32> ends(length);
  for (u32 n = 0; n < length; ++n) ends[n] = next[n];
  for (const u32 n : preference) {
    for (const u32 follower : progress.followers(n)) writers[ends[follower]++] = n;
  }
  Vector<bool> seen(length);
  Vector<u32> order;
  Vector<u32> stack;
  for (u32 root = 0; root < length; ++root) {
    if (progress.followers(root).first == progress.followers(root).last) stack.push_back(root);
    while (!stack.empty()) {
      const u32 node = stack.back();
      if (next[node] == ends[node]) {
        order.push_back(stack.take_back());
      } else if (const u32 writer = writers[next[node]++]; !seen[writer]) {
        seen[writer] = true;
        stack.push_back(writer);
      }
    }
  }
  return order;
}

/// Wherever two orders have run the same nodes, the same bytes are alive. So between any two such
/// points, `best` can take the stretch of `other` if that is lower.
constexpr void splice(Order& best, const Order& other) {
  const u32 length = count(best.nodes);
  Vector<u32> position(length);
  for (u32 i = 0; i < length; ++i) position[best.nodes[i]] = i;
  for (u32 first = 0, end = 1, furthest = 0; end <= length; ++end) {
    if (position[other.nodes[end - 1]] > furthest) furthest = position[other.nodes[end - 1]];
    if (furthest >= end) continue;
    if (end - first > 1 && other.peak(first, end) < best.peak(first, end)) {
      for (u32 i = first; i < end; ++i) {
        best.nodes[i] = other.nodes[i];
        best.usage[i] = other.usage[i];
      }
    }
    first = end;
  }
}

/// Splices in the order `nodes`, with its harmless nodes brought forward.
constexpr void offer(Progress& progress, Order& best, const Vector<u32>& nodes) {
  const Order eager = follow(progress, nodes, unlimited);
  splice(best, eager);
  // Running a node early can itself make the peak.
  if (eager.peak() > best.peak()) splice(best, follow(progress, nodes, best.peak() - 1));
}

/// No order is below this: a node's inputs and outputs are alive while it runs.
constexpr u64 largest_node(const OrderProblem& problem, const Progress& progress) {
  const u64* const value_bytes = problem.value_bytes.data();
  u64 largest = 0;
  for (u32 n = 0; n < progress.size(); ++n) {
    u64 bytes = progress.node(n).writes;
    for (const u32 value : progress.inputs(n)) bytes += value_bytes[value];
    if (bytes > largest) largest = bytes;
  }
  return largest;
}

constexpr bool has_choice(const Progress& progress) {
  for (u32 n = 0; n + 1 < progress.size(); ++n) {
    const Ids followers = progress.followers(n);
    if (followers.first == followers.last || *followers.first != n + 1) return true;
  }
  return false;
}

/// Empty if it finds no order with a lower peak than `given`.
constexpr Vector<u32> better_order(const OrderProblem& problem, const Vector<u32>& given) {
  constexpr u32 large = 250'000;  // Nodes. A larger graph gets the first heuristic only.
  constexpr u64 most_effort = 4'000'000;
  Progress progress(problem);
  if (!has_choice(progress)) return {};
  Order best = follow(progress, given, 0);
  const u64 given_peak = best.peak();
  const u64 least_peak = largest_node(problem, progress);
  if (given_peak <= least_peak) return {};
  offer(progress, best, on_demand(progress, greatest_need_first(progress)));
  const auto go_on = [&] { return given.size() <= large && best.peak() > least_peak; };
  if (go_on()) offer(progress, best, on_demand(progress, given));
  if (go_on()) offer(progress, best, given);
  const u64 effort = 20'000 + (100 * u64{given.size()});
  if (go_on()) {
    OrderSearch(progress, best).improve(least_peak, effort < most_effort ? effort : most_effort);
  }
  Vector<u32> better;
  if (best.peak() < given_peak) better.swap(best.nodes);
  return better;
}

}  // namespace ordering

/// A runnable order whose peak of live bytes is below the given order's, or else the given order.
/// It takes O(n log n) time in the size of the graph.
constexpr Vector<u32> order_for_memory(const OrderProblem& problem) {
  Vector<u32> order(problem.reads.size());
  for (u32 n = 0; n < order.size(); ++n) order[n] = n;
  u64 total = 0;
  for (const u64 bytes : problem.value_bytes) total = add(total, bytes);
  if (total != unlimited) {
    Vector<u32> better = ordering::better_order(problem, order);
    if (!better.empty()) order.swap(better);
  }
  return order;
}

}  // namespace stepgraph::detail
