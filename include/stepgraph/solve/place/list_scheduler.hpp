// A first plan for latency, in one pass: the most urgent node goes where it ends earliest.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/assigner.hpp"
#include "stepgraph/solve/place/listing.hpp"
#include "stepgraph/solve/sorted_indexes.hpp"

namespace stepgraph::detail::placing {

/// HEFT (Topcuoglu and others, 2002), with steps: a node joins its queue's last step if that waits
/// no longer for it, and holds up no other device. Groups and capacities are ignored.
class ListScheduler {
 public:
  /// Urgency is by the costs in `placed`.
  constexpr ListScheduler(const Graph& graph, const Assigner& assigner, const Vector<u32>& placed)
      : graph_(graph), assigner_(assigner), placed_(placed) {
    Vector<u64> keys(graph.nodes, unlimited);  // Less the longest path from each node.
    for (u32 node = graph.nodes; node-- > 0;) {
      for (const u32 reader : graph.after[node]) {
        if (keys[reader] < keys[node]) keys[node] = keys[reader];
      }
      const u64 cost = graph.node_cost(node, placed[node]);
      keys[node] -= cost < keys[node] ? cost : keys[node];
    }
    order_ = sorted_indexes(keys);
  }

  constexpr Listing schedule(bool keep_devices) {
    steps_.clear();
    last_ = Vector<u32>(graph_.devices, none);
    Steps result{{}, Vector<u32>(graph_.nodes), 0};
    for (const u32 node : order_) {
      Offer best = offer(result.step_of, node, placed_[node]);
      for (u64 rest = keep_devices ? 0 : assigner_.devices_left(node); rest != 0;
           rest &= rest - 1) {
        const Offer other = offer(result.step_of, node, lowest_bit(rest));
        if (other.end < best.end) best = other;
      }
      u32& last = last_[graph_.queue[best.device]];
      if (!best.joins) {
        last = count(steps_);
        steps_.push_back({best.device, best.start});
        result.device.push_back(best.device);
      }
      steps_[last].end = best.end;
      result.step_of[node] = last;
      for (const u32 reader : graph_.after[node]) {
        const bool elsewhere =
            keep_devices ? placed_[reader] != best.device : reader != graph_.after[node][0];
        steps_[last].wanted = steps_[last].wanted || elsewhere;
      }
      for (const u32 producer : graph_.before[node]) {
        Step& step = steps_[result.step_of[producer]];
        step.awaited = step.awaited || step.device != best.device;
      }
    }
    return to_listing(result);
  }

 private:
  struct Step {
    u32 device = 0;
    u64 start = 0;
    u64 end = 0;
    bool awaited = false;
    bool wanted = false;  // Another device may come to wait for it.
  };
  struct Offer {
    u32 device = 0;
    bool joins = false;
    u64 start = 0;
    u64 end = 0;
  };

  constexpr u64 copy_cost(u32 value, u32 device) const {
    return (graph_.own_memory & bit(device)) != 0 ? graph_.copy_cost(value, device) : 0;
  }

  constexpr Offer offer(const Vector<u32>& step_of, u32 node, u32 device) const {
    const u32 last = last_[graph_.queue[device]];
    const Step before = last == none ? Step{none} : steps_[last];
    const u64 launch = graph_.problem.devices[device].launch;
    u64 ready = 0;
    u64 duration = graph_.node_cost(node, device);
    bool joins =
        before.device == device && !before.awaited && (!before.wanted || duration <= launch);
    for (const u32 value : graph_.problem.reads[node]) {
      const u32 producer = graph_.problem.values[value].producer;
      if (producer == none) {
        duration = add(duration, copy_cost(value, device));
        continue;
      }
      const Step& source = steps_[step_of[producer]];
      if (source.device == device) continue;
      const bool copies = graph_.memory[source.device] != graph_.memory[device];
      const u64 arrives = add(source.end, copies ? copy_cost(value, source.device) : 0);
      if (arrives > ready) ready = arrives;
      if (copies) duration = add(duration, copy_cost(value, device));
      joins = joins && step_of[producer] < last && arrives <= before.start;
    }
    if (joins) return {device, true, before.start, add(before.end, duration)};
    const u64 start = ready > before.end ? ready : before.end;
    return {device, false, start, add(add(start, launch), duration)};
  }

  const Graph& graph_;
  const Assigner& assigner_;
  const Vector<u32>& placed_;
  Vector<u32> order_;
  Vector<Step> steps_;
  Vector<u32> last_;  // For each queue.
};

}  // namespace stepgraph::detail::placing
