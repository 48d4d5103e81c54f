// Gathers placed nodes into steps, so that their launches cost as little as can be found.
#pragma once

#include <span>
#include <utility>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/listing.hpp"
#include "stepgraph/solve/place/units.hpp"
#include "stepgraph/solve/placement_problem.hpp"

namespace stepgraph::detail {
namespace placing {

/// A step loses nothing by taking all that its device can run by then, so the only choice is the
/// order of the devices. Following the dearest chain of launches is optimal for two devices. For
/// more the problem contains the shortest common supersequence, and several orders are tried.
class Sequencer {
 public:
  constexpr Sequencer(const PlacementProblem& problem, const JaggedArray& before,
                      const JaggedArray& after, const u32* device)
      : problem_(problem), before_(before), after_(after), device_(device), size_(before.size()) {}

  constexpr Steps best() const {
    u64 used = 0;
    for (u32 unit = 0; unit < size_; ++unit) used |= bit(device_[unit]);
    if (used == 0) return {};
    if (used == bit(device_[0])) {
      return {Vector<u32>(1, device_[0]), Vector<u32>(size_), launch(device_[0])};
    }
    Steps result = sweep(true, chains(true), {});
    if (bits_set(used) == 2) return result;

    Vector<u64> given_order(size_);
    for (u32 unit = 0; unit < size_; ++unit) given_order[unit] = size_ - unit;
    tighten(sweep(false, given_order, result.device), given_order, result);
    const Steps in_order = sweep(true, given_order, {});
    tighten(sweep(false, given_order, in_order.device), given_order, result);
    tighten(sweep(false, chains(false), {}), given_order, result);
    return result;
  }

 private:
  constexpr u64 launch(u32 device) const { return problem_.devices[device].launch; }

  /// Runs a backward sweep's steps forwards, which can only empty some, and keeps the better.
  constexpr void tighten(const Steps& backward, const Vector<u64>& priority, Steps& best) const {
    Steps other = sweep(true, priority, backward.device);
    if (other.launches < best.launches ||
        (other.launches == best.launches && other.device.size() < best.device.size())) {
      best = std::move(other);
    }
  }

  /// For each unit, the dearest chain of launches that starts with it. A free launch counts a
  /// little.
  constexpr Vector<u64> chains(bool forward) const {
    Vector<u64> chain(size_);
    for (u32 i = 0; i < size_; ++i) {
      const u32 unit = forward ? size_ - 1 - i : i;
      const u64 own = add(multiply(launch(device_[unit]), 64), 1);
      u64 dearest = own;
      for (const u32 next : (forward ? after_ : before_)[unit]) {
        const u64 through = device_[next] == device_[unit] ? chain[next] : add(own, chain[next]);
        if (through > dearest) dearest = through;
      }
      chain[unit] = dearest;
    }
    return chain;
  }

  /// The device with the most urgent ready unit, the cheaper one if two tie.
  constexpr u32 most_urgent(const Vector<u64>& urgency) const {
    u32 choice = 0;
    for (u32 device = 1; device < urgency.size(); ++device) {
      if (urgency[device] > urgency[choice] ||
          (urgency[device] == urgency[choice] && launch(device) < launch(choice))) {
        choice = device;
      }
    }
    return choice;
  }

  /// Makes steps from one end of the graph. `script`, if there is one, is the devices of a sweep
  /// from the other end: it is followed in reverse, less the steps that turn out to be empty.
  constexpr Steps sweep(bool forward, const Vector<u64>& priority,
                        std::span<const u32> script) const {
    Steps steps{{}, Vector<u32>(size_), 0};
    Vector<u32> waits(size_);  // Once a unit is ready, the next ready one.
    Vector<u32> ready(problem_.devices.size(), none);
    Vector<u64> urgency(problem_.devices.size());
    const auto release = [&](u32 unit) {
      const u32 device = device_[unit];
      waits[unit] = ready[device];
      ready[device] = unit;
      if (priority[unit] > urgency[device]) urgency[device] = priority[unit];
    };
    for (u32 unit = 0; unit < size_; ++unit) {
      waits[unit] = count((forward ? before_ : after_)[unit]);
      if (waits[unit] == 0) release(unit);
    }
    for (u32 left = size_, line = count(script); left != 0;) {
      const u32 device = line != 0 ? script[--line] : most_urgent(urgency);
      if (ready[device] == none) continue;
      for (; ready[device] != none; --left) {
        const u32 unit = ready[device];
        ready[device] = waits[unit];
        steps.step_of[unit] = count(steps.device);
        for (const u32 next : (forward ? after_ : before_)[unit]) {
          if (--waits[next] == 0) release(next);
        }
      }
      urgency[device] = 0;
      steps.device.push_back(device);
      steps.launches = add(steps.launches, launch(device));
    }
    return steps;
  }

  const PlacementProblem& problem_;
  const JaggedArray& before_;
  const JaggedArray& after_;
  const u32* device_;
  u32 size_;
};

constexpr Steps sequence(const Graph& graph, const u32* node_device) {
  if (graph.problem.groups.size() == 0) {
    return Sequencer(graph.problem, graph.before, graph.after, node_device).best();
  }
  const Units units(graph, node_device);
  const JaggedArray before = units.before();
  const JaggedArray after = before.inverted(before.size());
  Vector<u32> unit_device(before.size());
  for (u32 unit = 0; unit < before.size(); ++unit) unit_device[unit] = units.device(unit);
  Steps steps = Sequencer(graph.problem, before, after, unit_device.data()).best();
  Vector<u32> step_of(graph.nodes);
  for (u32 node = 0; node < graph.nodes; ++node) step_of[node] = steps.step_of[units.unit_of(node)];
  steps.step_of.swap(step_of);
  return steps;
}

}  // namespace placing

/// The steps and the exact cost of a placement, which takes each group whole or not at all.
constexpr PlacementSolution form_steps(const PlacementProblem& problem,
                                       std::span<const u32> node_device) {
  const placing::Graph graph(problem);
  const placing::Steps steps = placing::sequence(graph, node_device.data());
  return placing::to_solution(steps,
                              add(steps.launches, graph.cost_without_launches(node_device.data())));
}

}  // namespace stepgraph::detail
