// Time and energy, as saturating integers.
#pragma once

#include <compare>
#include <cstdint>

#include "stepgraph/core/arithmetic.hpp"

namespace stepgraph {

/// Counts picoseconds. Any `std::chrono::duration` converts to it.
class Duration {
 public:
  constexpr Duration() = default;
  template <class Chrono>
    requires requires { Chrono::period::den; }
  constexpr Duration(Chrono time)
      : picoseconds_(detail::saturate(static_cast<double>(time.count()) *
                                      (1e12 * Chrono::period::num / Chrono::period::den))) {}

  static constexpr Duration from_picoseconds(std::uint64_t picoseconds) {
    Duration result;
    result.picoseconds_ = picoseconds;
    return result;
  }
  static constexpr Duration from_microseconds(double microseconds) {
    return from_picoseconds(detail::saturate(microseconds * 1e6));
  }
  static constexpr Duration forever() { return from_picoseconds(unlimited); }

  constexpr std::uint64_t picoseconds() const { return picoseconds_; }
  constexpr double microseconds() const { return static_cast<double>(picoseconds_) / 1e6; }

  friend constexpr Duration operator+(Duration a, Duration b) {
    return from_picoseconds(detail::add(a.picoseconds_, b.picoseconds_));
  }
  friend constexpr auto operator<=>(Duration, Duration) = default;

 private:
  std::uint64_t picoseconds_ = 0;
};

/// What placement minimises.
enum class Objective : std::uint8_t {
  latency,     ///< The time of one run: the sum of its steps, or with overlap, its last step's end.
  energy,      ///< The energy of one run.
  throughput,  ///< The period between the results of a stream. It implies overlap.
};

/// Unless its energy is stated, work is taken to draw one watt.
class Cost {
 public:
  constexpr Cost() = default;
  constexpr Cost(Duration time) : time_(time), picojoules_(time.picoseconds()) {}
  template <class Chrono>
    requires requires { Chrono::period::den; }
  constexpr Cost(Chrono time) : Cost(Duration(time)) {}
  constexpr Cost(Duration time, std::uint64_t picojoules) : time_(time), picojoules_(picojoules) {}

  constexpr Cost with_microjoules(double energy) const {
    return {time_, detail::saturate(energy * 1e6)};
  }

  constexpr Duration time() const { return time_; }
  constexpr std::uint64_t picojoules() const { return picojoules_; }

  constexpr std::uint64_t in(Objective objective) const {
    return objective == Objective::energy ? picojoules_ : time_.picoseconds();
  }

  friend constexpr Cost operator+(Cost a, Cost b) {
    return {a.time_ + b.time_, detail::add(a.picojoules_, b.picojoules_)};
  }
  friend constexpr Cost operator*(Cost cost, std::uint64_t times) {
    return {Duration::from_picoseconds(detail::multiply(cost.time_.picoseconds(), times)),
            detail::multiply(cost.picojoules_, times)};
  }
  friend constexpr bool operator==(Cost, Cost) = default;

 private:
  Duration time_;
  std::uint64_t picojoules_ = 0;
};

/// The way between the host's memory and a device's own.
struct Link {
  Cost latency{};
  double bytes_per_microsecond = 1000;
  double watts = 1;

  constexpr Cost copy_cost(std::uint64_t bytes) const {
    if (bytes == 0) return latency;
    const double microseconds = bytes_per_microsecond > 0
                                    ? static_cast<double>(bytes) / bytes_per_microsecond
                                    : Duration::forever().microseconds();
    return latency +
           Cost(Duration::from_microseconds(microseconds)).with_microjoules(microseconds * watts);
  }
};

}  // namespace stepgraph
