// Decides, from paired timings on a noisy machine, whether a candidate beats the best plan so far.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "stepgraph/tune/calibration/runner.hpp"

namespace stepgraph::detail::tune {

/// A sign test, which no outlier can sway. Doubt favours the best plan so far.
class SignTest {
 public:
  static constexpr std::size_t most_rounds = 30;

  void add(double baseline, double candidate) { ratios_.push_back(candidate / baseline); }

  std::size_t rounds() const { return ratios_.size(); }
  /// The candidate's time over the best plan's. At least one round has been added.
  double ratio() const { return median(ratios_); }

  bool is_over() const {
    if (rounds() < 3) return false;
    const bool lost = below(1.1) == 0 || is_beyond_chance(rounds() - below(worthwhile));
    return lost || is_won() || rounds() >= most_rounds;
  }

  bool is_won() const {
    return is_beyond_chance(below(worthwhile)) || (rounds() != 0 && below(0.67) == rounds());
  }

  /// For a test that ends undecided: whether the lead is more than a noisy machine usually gives.
  bool is_ahead() const {
    return rounds() >= 6 && ratio() < 1 - (0.15 / std::sqrt(static_cast<double>(rounds())));
  }

  /// Whether the candidate is at least as fast, as far as can be told.
  bool is_level() const { return rounds() >= 6 && ratio() <= 1; }

 private:
  static constexpr double worthwhile = 0.99;

  std::size_t below(double limit) const {
    return static_cast<std::size_t>(
        std::ranges::count_if(ratios_, [&](double ratio) { return ratio < limit; }));
  }

  /// A fair coin gives 6 of 6, 8 of 9, 10 of 12 and so on at most twice in a hundred tries.
  bool is_beyond_chance(std::size_t agreeing) const {
    return (3 * (rounds() - agreeing)) + 6 <= rounds();
  }

  std::vector<double> ratios_;
};

}  // namespace stepgraph::detail::tune
