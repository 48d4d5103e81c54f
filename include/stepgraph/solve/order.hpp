// Orders the nodes of a graph so that few bytes are alive at once.
#pragma once

#include <vector>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/lists.hpp"
#include "stepgraph/solve/pack/sort.hpp"

namespace stepgraph::detail {

/// Nodes are given in a runnable order. A value has at most one writer; with none, it is alive from
/// the start. It dies after its last reader, or after its writer if nothing reads it. A value of no
/// bytes only orders its writer before its readers.
struct OrderProblem {
  Lists reads;   ///< For each node, value ids. Repeats and `none` are allowed.
  Lists writes;  ///< For each node, value ids. `none` is allowed.
  std::vector<u64> value_bytes;
  std::vector<u8> kept;  ///< For each value, whether it stays alive to the end.
};

/// The most bytes alive while a node runs, its inputs and outputs included.
constexpr u64 peak_bytes(const OrderProblem& problem, const std::vector<u32>& order) {
  const u32 nodes = count(order);
  const u32 values = count(problem.value_bytes);
  std::vector<u32> first(values);
  std::vector<u32> last(values);
  for (u32 time = 0; time < nodes; ++time) {
    for (const u32 value : problem.writes[order[time]]) {
      if (value != none) first[value] = last[value] = time;
    }
    for (const u32 value : problem.reads[order[time]]) {
      if (value != none) last[value] = time;
    }
  }
  std::vector<u64> change(nodes + 2);
  for (u32 value = 0; value < values; ++value) {
    change[first[value]] += problem.value_bytes[value];
    if (problem.kept[value] == 0) change[last[value] + 1] -= problem.value_bytes[value];
  }
  u64 live = 0;
  u64 peak = 0;
  for (u32 time = 0; time < nodes; ++time) {
    live += change[time];
    if (live > peak) peak = live;
  }
  return peak;
}

/// Runs each node as late as its first reader allows.
constexpr std::vector<u32> order_on_demand(const OrderProblem& problem) {
  const u32 nodes = problem.reads.size();
  const Lists writers = problem.writes.inverted(count(problem.value_bytes));
  std::vector<u32> first_reader(nodes, none);
  std::vector<u64> root(nodes);
  for (u32 node = nodes; node-- > 0;) {
    if (first_reader[node] == none) root[node] = node;
    for (const u32 value : problem.reads[node]) {
      if (value == none) continue;
      for (const u32 writer : writers[value]) {
        if (first_reader[writer] == none || root[node] < root[writer]) root[writer] = root[node];
        first_reader[writer] = node;
      }
    }
  }
  std::vector<u32> order = first_indexes(nodes);
  sort_by_key(order, root.data());
  return order;
}

/// A runnable order whose peak is below the given order's, or else the given order.
constexpr std::vector<u32> order_for_memory(const OrderProblem& problem) {
  std::vector<u32> given = first_indexes(problem.reads.size());
  std::vector<u32> other = order_on_demand(problem);
  return peak_bytes(problem, other) < peak_bytes(problem, given) ? other : given;
}

}  // namespace stepgraph::detail
