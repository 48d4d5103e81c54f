// The bytes that are alive in each arena as a listing runs.
#pragma once

#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/place/graph.hpp"
#include "stepgraph/solve/place/listing.hpp"

namespace stepgraph::detail::placing {

/// Each position has two moments: the copies before its node, and the node. The copies for a step
/// are all at its first position, and so is all of a step that its device takes whole.
class Occupancy {
 public:
  /// The moments at which a value is in an arena.
  struct Life {
    u32 first = none;
    u32 last = 0;
    u32 root = none;  ///< The value whose bytes it uses, if not its own.
  };

  static constexpr u32 moment_of(u32 position) { return (2 * position) + 1; }

  constexpr explicit Occupancy(const Graph& graph)
      : graph_(graph),
        moments_(moment_of(graph.nodes)),
        lives_(std::size_t{graph.arenas} * graph.values),
        alive_(std::size_t{graph.arenas} * (moments_ + 1)),
        arriving_(std::size_t{graph.arenas} * (graph.nodes + 1)),
        peaks_(graph.arenas),
        places_(graph.arenas == 0 ? 0 : graph.values) {}

  /// Returns the excess: 0 if all fits, and otherwise more for a higher peak over a capacity, and
  /// a little more for each other moment over it.
  constexpr u64 measure(const Listing& listing) {
    if (graph_.arenas == 0) return 0;
    for (Life& life : lives_) life = {};
    for (u64& bytes : alive_) bytes = 0;
    for (u64& bytes : arriving_) bytes = 0;
    start(listing);
    run(listing);
    for (const Overwrite& each : overwrites_) {
      const u32 root = root_of(each.arena, each.footprint->source);
      if (life(each.arena, root).last != each.moment || graph_.problem.values[root].lasts) continue;
      charge(each.arena, each.moment, each.moment, 0 - each.footprint->shared);
    }
    u64 excess = 0;
    for (u32 arena = 0; arena < graph_.arenas; ++arena) excess = add(excess, add_up(arena));
    return excess;
  }

  /// Of one `measure()`.
  constexpr u64 work() const { return graph_.size * (2 + graph_.arenas) / 3; }

  // Of the last `measure()`.
  constexpr u64 alive(u32 arena, u32 moment) const { return alive_[at(arena, moment)]; }
  /// What is copied into the arena just before a position.
  constexpr u64 arriving(u32 arena, u32 position) const {
    return arriving_[(std::size_t{arena} * (graph_.nodes + 1)) + position];
  }
  constexpr const Life& life(u32 arena, u32 value) const {
    return lives_[(std::size_t{arena} * graph_.values) + value];
  }
  constexpr const Vector<u64>& peaks() const { return peaks_; }

 private:
  struct Places {
    u64 memories = 0;  // Of devices.
    u32 arena = none;  // Where it starts.
    bool on_host = true;
  };
  struct Overwrite {
    const PlacementProblem::Footprint* footprint = nullptr;
    u32 arena = 0;
    u32 moment = 0;
  };

  constexpr std::size_t at(u32 arena, u32 moment) const {
    return (std::size_t{arena} * (moments_ + 1)) + moment;
  }
  constexpr Life& entry(u32 arena, u32 value) {
    return lives_[(std::size_t{arena} * graph_.values) + value];
  }
  constexpr u32 root_of(u32 arena, u32 value) const {
    return life(arena, value).root == none ? value : life(arena, value).root;
  }

  /// Until `add_up()`, `alive_` holds the change at each moment, which may wrap.
  constexpr void charge(u32 arena, u32 first, u32 last, u64 bytes) {
    alive_[at(arena, first)] += bytes;
    alive_[at(arena, last + 1)] -= bytes;
  }

  constexpr void touch(u32 arena, u32 value, u32 moment) {
    if (arena == none) return;
    Life& own = entry(arena, root_of(arena, value));
    if (own.first == none) own.first = moment;
    own.last = moment;
  }

  constexpr Places places_on(u32 device) const {
    const u64 own = graph_.own_memory & bit(graph_.memory[device]);
    return {own, graph_.arena_of[device], own == 0};
  }

  /// A carried value has two buffers for the whole run, and the next value is written into one.
  constexpr void start(const Listing& listing) {
    overwrites_.clear();
    for (u32 value = 0; value < graph_.values; ++value) {
      const u32 origin = graph_.origin(value);
      Places& places = places_[value];
      places = origin == none ? Places{0, graph_.host_arena} : places_on(listing.device[origin]);
      const PlacementProblem::Value& given = graph_.problem.values[value];
      if (given.producer != none) continue;
      touch(places.arena, value, 0);
      if (origin == none || places.arena == none) continue;
      entry(places.arena, given.follows).root = value;
      touch(places.arena, value, moments_ - 1);
      charge(places.arena, 0, moments_ - 1, 2 * graph_.bytes(places.arena, value));
    }
  }

  constexpr void bring_to_host(u32 value, u32 moment) {
    Places& places = places_[value];
    if (!places.on_host) touch(places.arena, value, moment);
    places.on_host = true;
    touch(graph_.host_arena, value, moment);
  }

  constexpr void run(const Listing& listing) {
    for (u32 position = 0, first = 0; position < graph_.nodes; ++position) {
      if (listing.starts_step(position)) first = position;
      const u32 node = listing.order[position];
      const u32 device = listing.device[node];
      const PlacementProblem::Device& runner = graph_.problem.devices[device];
      const Places here = places_on(device);
      const u32 moment = moment_of(runner.takes_whole_steps ? first : position);
      for (const u32 value : graph_.problem.reads[node]) {
        Places& places = places_[value];
        if (here.on_host ? !places.on_host : (places.memories & here.memories) == 0) {
          bring_to_host(value, 2 * first);
          places.memories |= here.memories;
          touch(here.arena, value, 2 * first);
        }
        touch(here.arena, value, moment);
      }
      for (u32 arena = 0; runner.is_barrier && arena < graph_.arenas; ++arena) {
        const Vector<u64>& nested = graph_.problem.arenas[arena].nested_bytes;
        if (!nested.empty()) charge(arena, moment, moment, nested[node]);
      }
      if (here.arena == none) continue;
      const PlacementProblem::Footprint& footprint = graph_.footprint(node, device);
      if (footprint.source != none) share(footprint, here.arena, moment);
      charge(here.arena, moment, moment, footprint.scratch);
      for (const u32 value : graph_.made[node]) {
        touch(here.arena, value, moment);
        if (runner.takes_whole_steps && !graph_.is_unread(value)) inner_.push_back(value);
      }
    }
    for (u32 value = 0; value < graph_.values; ++value) {
      if (graph_.problem.values[value].ends_on_host) bring_to_host(value, moments_ - 1);
    }
    while (!inner_.empty()) {
      const u32 value = inner_.take_back();
      Life& own = entry(places_[value].arena, value);
      if (own.first == own.last) own.first = none;
    }
  }

  constexpr void share(const PlacementProblem::Footprint& footprint, u32 arena, u32 moment) {
    const u32 root = root_of(arena, footprint.source);
    if (is_carried_in(arena, root) || life(arena, footprint.result).root != none) return;
    if (footprint.is_view) {
      entry(arena, footprint.result).root = root;
    } else {
      overwrites_.push_back({&footprint, arena, moment});
    }
  }

  constexpr bool is_carried_in(u32 arena, u32 value) const {
    return places_[value].arena == arena &&
           graph_.origin(value) != graph_.problem.values[value].producer;
  }

  constexpr u64 add_up(u32 arena) {
    for (u32 value = 0; value < graph_.values; ++value) {
      Life& own = entry(arena, value);
      if (own.first == none) continue;
      if (is_carried_in(arena, value) || graph_.problem.values[value].lasts) {
        own = {0, moments_ - 1};
        if (is_carried_in(arena, value)) continue;
      } else if (places_[value].arena != arena) {
        arriving_[(std::size_t{arena} * (graph_.nodes + 1)) + (own.first / 2)] +=
            graph_.bytes(arena, value);
      }
      charge(arena, own.first, own.last, graph_.bytes(arena, value));
    }
    const u64 capacity = graph_.capacity(arena);
    u64* const alive = alive_.data() + at(arena, 0);
    u64 peak = 0;
    u64 over = 0;
    for (u64 moment = 0, bytes = 0; moment < moments_; ++moment) {
      alive[moment] = bytes += alive[moment];
      if (bytes > peak) peak = bytes;
      if (bytes > capacity) over = add(over, bytes - capacity);
    }
    peaks_[arena] = peak;
    return over == 0 ? 0 : add(over, multiply(peak - capacity, moments_));
  }

  const Graph& graph_;
  u32 moments_;
  Vector<Life> lives_;
  Vector<u64> alive_;
  Vector<u64> arriving_;
  Vector<u64> peaks_;
  Vector<Places> places_;
  Vector<Overwrite> overwrites_;
  Vector<u32> inner_;  // Made in whole steps: those that no other moment touches take no room.
};

}  // namespace stepgraph::detail::placing
