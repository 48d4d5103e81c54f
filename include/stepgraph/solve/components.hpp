// The strongly connected components of a directed graph.
#pragma once

#include "stepgraph/core/jagged_array.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph::detail {

/// For each node, its component, numbered so that each comes after those that it points to.
/// Gabow's path-based method, without recursion.
constexpr Vector<u32> components_of(const JaggedArray& edges) {
  Vector<u32> component(edges.size(), none);
  Vector<u32> place(edges.size(), none);  // In `open`.
  Vector<u32> next_edge(edges.size());
  Vector<u32> open;
  Vector<u32> starts;
  Vector<u32> path;
  u32 components = 0;
  for (u32 root = 0; root < edges.size(); ++root) {
    if (place[root] == none) path.push_back(root);
    while (!path.empty()) {
      const u32 at = path.back();
      if (place[at] == none) {
        place[at] = count(open);
        starts.push_back(place[at]);
        open.push_back(at);
      }
      if (next_edge[at] < edges[at].size()) {
        const u32 to = edges[at][next_edge[at]++];
        if (place[to] == none) path.push_back(to);
        while (component[to] == none && place[to] < starts.back()) starts.pop_back();
        continue;
      }
      path.pop_back();
      if (starts.back() != place[at]) continue;
      starts.pop_back();
      for (; open.size() > place[at]; open.pop_back()) component[open.back()] = components;
      ++components;
    }
  }
  return component;
}

}  // namespace stepgraph::detail
