// Puts placed nodes on a timeline, with the copies that a schedule would have.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/listing.hpp"
#include "stepgraph/solve/timeline.hpp"

namespace stepgraph::detail::placing {

/// A copy is a step of the device that is not the host. It comes just before the first step that
/// needs it, and the copies of the outputs come last.
class Simulator {
 public:
  constexpr explicit Simulator(const Graph& graph)
      : graph_(graph),
        timeline_(graph.devices),
        settled_(graph.devices),
        values_(graph.values),
        end_(graph.nodes),
        arrived_(graph.shared_memory == 0 ? 0 : std::size_t{graph.values} * graph.devices) {
    for (u32 value = 0; value < graph.values; ++value) {
      values_[value].producer = graph.problem.values[value].producer;
      values_[value].origin = graph.origin(value);
      if (graph.problem.values[value].ends_on_host) outputs_.push_back(value);
    }
  }

  /// Takes the nodes up to the position `end`. The answer is valid until the next call.
  constexpr const Timeline& run(const Listing& listing, u32 end) {
    timeline_ = settled_;
    ++run_;
    steps_ = 0;
    const u32* const order = listing.order.data();
    for (u32 position = begin_; position < end; ++steps_) {
      const u32 first = position;
      const u32 device = listing.device[order[first]];
      u64 ready = 0;
      u64 duration = graph_.problem.devices[device].launch;
      do {
        const u32 node = order[position];
        for (const u32 value : graph_.problem.reads[node]) {
          const u64 time = ensure_in(listing, value, device);
          if (time > ready) ready = time;
        }
        duration = add(duration, graph_.node_cost(node, device));
        ++position;
      } while (position < end && !listing.starts_step(position));
      const u64 over = add(add_step(device, ready, duration), duration);
      for (u32 member = first; member < position; ++member) end_[order[member]] = over;
    }
    if (end != graph_.nodes) return timeline_;
    for (const u32 value : outputs_) ensure_on_host(listing, values_[value], value);
    return timeline_;
  }

  /// The nodes before the position `end` will not change, so later runs start there, as a new step.
  constexpr void settle(const Listing& listing, u32 end) {
    settled_ = run(listing, end);
    for (; begin_ < end; ++begin_) {
      for (const u32 value : graph_.problem.reads[listing.order[begin_]]) {
        if (values_[value].run == run_) values_[value].settled = values_[value].copies;
      }
    }
  }

  /// Of the last run, without its copies.
  constexpr u32 steps() const { return steps_; }

 private:
  struct Copies {
    u64 on_host = unlimited;  // Since when.
    u64 memories = 0;
  };
  struct Value {
    u32 producer = none;
    u32 origin = none;
    u64 run = 0;  // The one that `copies` are of.
    Copies copies{};
    Copies settled{};
  };

  constexpr u64 add_step(u32 device, u64 ready, u64 duration) {
    if (!graph_.problem.devices[device].is_barrier) {
      return timeline_.add_step(graph_.queue[device], ready, duration);
    }
    timeline_.add_barrier();
    u64 start = 0;
    for (u32 queue = 0; queue < graph_.devices; ++queue) {
      start = timeline_.add_step(queue, ready, duration);
    }
    return start;
  }

  constexpr u64 add_copy(u32 value, u32 device, u64 ready) {
    const u64 duration = graph_.copy_cost(value, device);
    return add(timeline_.add_step(graph_.queue[device], ready, duration), duration);
  }

  constexpr u64 ensure_on_host(const Listing& listing, Value& state, u32 value) {
    if (state.run != run_) state.copies = state.settled;
    state.run = run_;
    u64& time = state.copies.on_host;
    if (time != unlimited) return time;
    time = state.producer == none ? 0 : end_[state.producer];
    if (state.origin != none && (graph_.own_memory & bit(listing.device[state.origin])) != 0) {
      time = add_copy(value, graph_.memory[listing.device[state.origin]], time);
    }
    return time;
  }

  /// Returns when the value is there, or 0 if the device's own queue sees to that.
  constexpr u64 ensure_in(const Listing& listing, u32 value, u32 device) {
    Value& state = values_[value];
    if (state.origin != none && listing.device[state.origin] == device) return 0;
    const u32 memory = graph_.memory[device];
    const bool is_shared = (graph_.shared_memory & bit(memory)) != 0;
    if (is_shared && state.origin != none && graph_.memory[listing.device[state.origin]] == memory)
      return state.producer == none ? 0 : end_[state.producer];
    const u64 on_host = ensure_on_host(listing, state, value);
    if ((graph_.own_memory & bit(device)) == 0) return on_host;
    const std::size_t cell = (std::size_t{value} * graph_.devices) + memory;
    if ((state.copies.memories & bit(memory)) == 0) {
      const u64 arrived = add_copy(value, memory, on_host);
      if (is_shared) arrived_[cell] = arrived;
    }
    state.copies.memories |= bit(memory);
    return is_shared ? arrived_[cell] : 0;
  }

  const Graph& graph_;
  Timeline timeline_;
  Timeline settled_;
  u32 begin_ = 0;
  Vector<Value> values_;
  Vector<u64> end_;      // For each node, of its step.
  Vector<u64> arrived_;  // [value * devices + memory], for those that devices share.
  Vector<u32> outputs_;
  u64 run_ = 0;
  u32 steps_ = 0;
};

}  // namespace stepgraph::detail::placing
