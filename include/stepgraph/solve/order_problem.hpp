// What ordering for memory is asked, and the state of a graph that has partly run.
#pragma once

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/jagged_array.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph::detail {

/// Nodes are given in a runnable order. A value has at most one writer; with none, it is alive from
/// the start. It dies after its last reader, or after its writer if nothing reads it. A value of no
/// bytes only orders its writer before its readers.
struct OrderProblem {
  JaggedArray reads;   ///< For each node, value ids. Repeats and `none` are allowed.
  JaggedArray writes;  ///< For each node, value ids. `none` is allowed.
  Vector<u64> value_bytes;
  Vector<u8> kept;  ///< For each value, whether it stays alive to the end.
};

namespace ordering {

/// A run of ids that a range-based loop can walk.
struct Ids {
  const u32* first = nullptr;
  const u32* last = nullptr;

  constexpr const u32* begin() const { return first; }
  constexpr const u32* end() const { return last; }
};

/// Which nodes have run, which can, and what each would do to the live bytes. The values' bytes
/// must add up within 64 bits.
class Progress {
 public:
  struct Node {
    u64 writes = 0;      ///< Bytes.
    u64 frees = 0;       ///< Bytes that would die if it ran now.
    u32 waiting = 0;     ///< Inputs not yet written.
    u32 place = none;    ///< Where it is among the ready nodes.
    u32 first_link = 0;  ///< Its inputs, then its followers, are in `links_`.
    u32 first_follower = 0;
    u32 end_link = 0;
  };

  constexpr explicit Progress(const OrderProblem& problem)
      : nodes_(problem.reads.size()), values_(count(problem.value_bytes)) {
    const u64* const bytes = problem.value_bytes.data();
    const u8* const kept = problem.kept.data();
    for (u32 v = 0; v < values_.size(); ++v) values_[v].bytes = kept[v] == 0 ? bytes[v] : 0;
    for (u32 n = 0; n < size(); ++n) {
      for (const u32 v : problem.writes[n]) {
        if (v == none || values_[v].writer != none) continue;
        values_[v].writer = n;
        nodes_[n].writes += bytes[v];
      }
    }
    link(problem.reads);
    for (u32 v = 0; v < values_.size(); ++v) {
      const Value& value = values_[v];
      if (value.readers == 1) nodes_[value.reader_sum].frees += value.bytes;
      if (value.writer == none) {
        if (value.readers != 0 || kept[v] != 0) live_ += bytes[v];
      } else if (value.readers == 0) {
        nodes_[value.writer].frees += value.bytes;
      }
    }
    for (u32 n = 0; n < size(); ++n) {
      if (nodes_[n].waiting == 0) add_ready(n);
    }
    start_ = {.nodes = nodes_, .values = values_, .ready = ready_, .live = live_};
  }

  /// Takes every node back.
  constexpr void restart() {
    for (u32 n = 0; n < nodes_.size(); ++n) nodes_[n] = start_.nodes[n];
    for (u32 v = 0; v < values_.size(); ++v) values_[v] = start_.values[v];
    ready_ = start_.ready;
    live_ = start_.live;
  }

  constexpr u32 size() const { return count(nodes_); }
  constexpr const Node& node(u32 n) const { return nodes_[n]; }
  constexpr const Vector<u32>& ready() const { return ready_; }

  /// The values that a node reads, once each.
  constexpr Ids inputs(u32 n) const {
    return {links_.begin() + nodes_[n].first_link, links_.begin() + nodes_[n].first_follower};
  }
  /// The nodes that read what it writes, ascending, once for each value.
  constexpr Ids followers(u32 n) const {
    return {links_.begin() + nodes_[n].first_follower, links_.begin() + nodes_[n].end_link};
  }

  /// The bytes alive while the node runs, if it runs next.
  constexpr u64 usage(u32 n) const { return live_ + nodes_[n].writes; }

  /// Whether the node can run now within `limit`, and leave no more alive than before. No order
  /// within that limit gains by putting it off.
  constexpr bool harmless(u32 n, u64 limit) const {
    const Node& node = nodes_[n];
    return node.place != none && node.frees >= node.writes && live_ + node.writes <= limit;
  }

  /// Runs a ready node. Those that may have become harmless are added to `woken`, if it is given.
  constexpr void run(u32 n, Vector<u32>* woken = nullptr) {
    remove_ready(n);
    live_ += nodes_[n].writes - nodes_[n].frees;
    for (const u32 v : inputs(n)) {
      Value& value = values_[v];
      value.reader_sum -= n;
      if (--value.readers != 1) continue;
      nodes_[value.reader_sum].frees += value.bytes;
      if (woken != nullptr) woken->push_back(value.reader_sum);
    }
    for (const u32 follower : followers(n)) {
      if (--nodes_[follower].waiting != 0) continue;
      add_ready(follower);
      if (woken != nullptr) woken->push_back(follower);
    }
  }

  /// Takes back the node that ran last.
  constexpr void undo(u32 n) {
    for (const u32 follower : followers(n)) {
      if (nodes_[follower].waiting++ == 0) remove_ready(follower);
    }
    for (const u32 v : inputs(n)) {
      Value& value = values_[v];
      if (value.readers++ == 1) nodes_[value.reader_sum].frees -= value.bytes;
      value.reader_sum += n;
    }
    live_ -= nodes_[n].writes - nodes_[n].frees;
    add_ready(n);
  }

 private:
  struct Value {
    u64 bytes = 0;  ///< What its death frees.
    u32 writer = none;
    u32 readers = 0;     ///< That have yet to run.
    u32 reader_sum = 0;  ///< Of their ids, so that the last one is known without a search.
    u32 seen_by = none;
  };

  struct Start {
    Vector<Node> nodes;
    Vector<Value> values;
    Vector<u32> ready;
    u64 live = 0;
  };

  constexpr void link(const JaggedArray& reads) {
    Vector<u32> distinct;
    for (u32 n = 0; n < size(); ++n) {
      for (const u32 v : reads[n]) {
        if (v == none || values_[v].seen_by == n) continue;
        Value& value = values_[v];
        value.seen_by = n;
        ++value.readers;
        value.reader_sum += n;
        distinct.push_back(v);
        ++nodes_[n].first_follower;
        if (value.writer != none) ++nodes_[value.writer].end_link;
      }
    }
    // The two fields hold counts so far. Writers come first, so theirs are positions by their use.
    links_ = Vector<u32>(2 * distinct.size());
    const u32* input = distinct.begin();
    for (u32 n = 0, next = 0; n < size(); ++n) {
      Node& node = nodes_[n];
      node.first_link = next;
      node.first_follower += next;
      next = node.first_follower + node.end_link;
      node.end_link = node.first_follower;
      for (u32 k = node.first_link; k < node.first_follower; ++k) {
        links_[k] = *input++;
        const u32 writer = values_[links_[k]].writer;
        if (writer == none || writer == n) continue;
        links_[nodes_[writer].end_link++] = n;
        ++node.waiting;
      }
    }
  }

  constexpr void add_ready(u32 n) {
    nodes_[n].place = count(ready_);
    ready_.push_back(n);
  }

  constexpr void remove_ready(u32 n) {
    const u32 last = ready_.take_back();
    nodes_[last].place = nodes_[n].place;
    if (last != n) ready_[nodes_[n].place] = last;
    nodes_[n].place = none;
  }

  Vector<Node> nodes_;
  Vector<Value> values_;
  Vector<u32> links_;
  Vector<u32> ready_;
  u64 live_ = 0;
  Start start_;
};

/// A runnable order, and the bytes alive at each of its steps.
struct Order {
  Vector<u32> nodes;
  Vector<u64> usage;

  constexpr u64 peak(u32 first = 0, u32 end = none) const {
    u64 most = 0;
    for (u32 i = first; i < end && i < usage.size(); ++i) {
      if (usage[i] > most) most = usage[i];
    }
    return most;
  }

  constexpr void append(Progress& progress, u32 node, Vector<u32>* woken = nullptr) {
    nodes.push_back(node);
    usage.push_back(progress.usage(node));
    progress.run(node, woken);
  }
};

}  // namespace ordering
}  // namespace stepgraph::detail
