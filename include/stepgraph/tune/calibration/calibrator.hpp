// The course of a calibration: survey each device, then time the partitions that look promising.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/compile/plan_builder.hpp"
#include "stepgraph/tune/calibration/candidates.hpp"
#include "stepgraph/tune/calibration/plan_comparison.hpp"

namespace stepgraph::detail::tune {

struct Findings {
  CostTable costs{};
  Partition parts{};
  std::vector<Trial> trials{};
  std::vector<std::string> notes{};
  bool complete = false;  // Something was measured, and no device failed.
};

class Calibrator {
 public:
  Calibrator(const CompileInput& job, const CostTable& estimates, const Samples& samples,
             const CalibrationOptions& options)
      : job_(job),
        estimates_(estimates),
        budget_(options.budget.microseconds()),
        fallback_(static_cast<u32>(job.options.fallback_device.value_or(job.devices.size() - 1))),
        comparison_(job, estimates, samples, options),
        shares_(shares_of(estimates, fallback_)),
        segments_(job.data(), shares_),
        candidates_(Graph(job.data()), job.options.schedule, segments_, fallback_,
                    declared_needs(job)),
        corrector_(job.data(), estimates, shares_, comparison_.stubs()),
        boundary_costs_(estimates.device_count()) {}

  /// With no trials if nothing could be timed.
  Result<Findings> run() && {
    survey_devices();
    if (best_ == none) return Findings{.notes = std::move(notes_)};
    for (const auto& [device, error] : failures_) {
      if (!job_.options.fallback) return error;
      exclude(device, error);
    }
    if (job_.options.schedule.objective != Objective::energy) time_candidates();
    corrector_.refit(none, timed_[best_].trial.profile);
    Findings findings{
        std::move(costs()), timed_[best_].parts, {}, std::move(notes_), failures_.empty()};
    for (u32 index = 0; index < count(timed_); ++index) {
      const TimedPlan& each = timed_[index];
      if (!each.trial.finished) continue;
      findings.trials.push_back({each.name, each.parts.size(),
                                 Duration::from_microseconds(each.trial.time), index == best_});
    }
    return findings;
  }

 private:
  struct TimedPlan {
    std::string name;
    Partition parts;
    TrialResult trial;
  };

  CostTable& costs() { return corrector_.costs(); }
  std::string name_of(u32 device) const { return std::string(estimates_.device(device).name); }
  double after(double share) const { return comparison_.now() + (share * budget_); }
  /// A period gains more from balancing again than from telling two plans apart with certainty.
  bool balances() const { return job_.options.schedule.objective == Objective::throughput; }
  double after_trial(double share) const { return after(balances() ? share / 3 : share); }

  /// The fallback device sets the time to beat. Its pieces come last, when it is known where the
  /// others need step boundaries. The most preferred device is the likeliest to be slow to start.
  void survey_devices() {
    const Result<Partition> base = candidates_.mostly_on(estimates_, fallback_);
    if (!base) return;
    const TrialResult whole = time_device(fallback_, *base);
    for (u32 device = estimates_.device_count(); device-- > 0;) {
      if (device != fallback_) survey(device);
    }
    if (!whole.finished) return;
    const TrialResult pieces = surveyed_.empty() ? TrialResult() : probe(fallback_, *base);
    learn(fallback_, pieces.finished ? pieces.profile : whole.profile, whole.profile);
    surveyed_.push_back(fallback_);
  }

  void survey(u32 device) {
    const Result<Partition> parts = candidates_.mostly_on(estimates_, device);
    if (!parts || !uses(*parts, device)) return;
    if (best_ != none && comparison_.now() > budget_) {
      notes_.push_back("calibration had no time left for " + name_of(device));
      return;
    }
    // In pieces first: a deadline can stop a slow device between two of them.
    const bool in_pieces = estimates_.device(device).takes_whole_steps || job_.data().depth != 0;
    const TrialResult pieces = in_pieces ? probe(device, *parts) : TrialResult();
    if (in_pieces && !pieces.finished) return;
    const TrialResult whole = time_device(device, *parts);
    if (!whole.finished) return;
    learn(device, in_pieces ? pieces.profile : whole.profile, whole.profile);
    surveyed_.push_back(device);
  }

  void learn(u32 device, const Profile& pieces, const Profile& whole) {
    boundary_costs_[device] = corrector_.fit_launch(device, pieces, whole);
    corrector_.measure(device, pieces, 0);
    corrector_.refit(device, whole);
  }

  TrialResult probe(u32 device, const Partition& whole) {
    const Result<Partition> opened =
        job_.data().depth == 0 ? whole : candidates_.opened_on(estimates_, device);
    Partition parts = opened ? *opened : whole;
    if (estimates_.device(device).takes_whole_steps) {
      parts = segments_.split(parts, estimates_, device, boundaries_);
    }
    const std::string name = name_of(device) + " in pieces";
    TrialResult trial = note_outcome(
        device,
        comparison_.run_trial(name, parts, PlanComparison::Purpose::probe, after_trial(0.1)));
    if (trial.finished && opened) note_boundaries(*opened);
    return trial;
  }

  TrialResult time_device(u32 device, const Partition& parts) {
    bool alone = true;
    for (u32 other = 0; other < estimates_.device_count(); ++other) {
      alone = alone && (other == device || !uses(parts, other));
    }
    const std::string name = name_of(device) + (alone ? " alone" : " wherever it can");
    TrialResult trial = note_outcome(device, time_plan(name, parts, after_trial(0.3)));
    if (trial.finished) note_boundaries(parts);
    return trial;
  }

  void note_boundaries(const Partition& parts) {
    if (std::ranges::count(boundaries_, parts) == 0) boundaries_.push_back(parts);
  }

  /// Deals with a survey that failed or was too slow.
  TrialResult note_outcome(u32 device, Result<TrialResult> trial) {
    if (!trial) {
      notes_.push_back("calibration could not run " + name_of(device) + ": " +
                       trial.error().message());
      if (trial.error().code() != ErrorCode::limit_exceeded)
        failures_.emplace_back(device, trial.error());
      return {};
    }
    if (!trial->finished) {
      notes_.push_back("calibration gave up on " + name_of(device) + ", which is too slow");
      corrector_.measure(device, trial->profile, 1);
    }
    return std::move(*trial);
  }

  /// The best plan ran, so what it has on the device stays.
  void exclude(u32 device, const Error& error) {
    if (uses(timed_[best_].parts, device)) return;
    refuse_all(costs(), device, concat("failed in calibration: ", error.cause()));
  }

  const TimedPlan* find(const Partition& parts) const {
    const auto found = std::ranges::find(timed_, parts, &TimedPlan::parts);
    return found == timed_.end() ? nullptr : &*found;
  }

  Result<TrialResult> time_plan(const std::string& name, const Partition& parts, double until) {
    if (const TimedPlan* known = find(parts)) return known->trial;
    Result<TrialResult> trial =
        comparison_.run_trial(name, parts, PlanComparison::Purpose::candidate, until);
    STEPGRAPH_TRY(trial);
    if (trial->won) best_ = count(timed_);
    timed_.push_back({name, parts, *trial});
    return trial;
  }

  struct Prediction {
    std::string name;
    Partition parts;
    double predicted;
  };

  /// The likeliest first.
  std::vector<Prediction> predictions() {
    std::vector<Prediction> found;
    const auto offer = [&](std::string name, Result<Partition> parts) {
      if (!parts || find(*parts) != nullptr) return;
      if (std::ranges::find(found, *parts, &Prediction::parts) != found.end()) return;
      const Result<double> predicted = candidates_.predict(costs(), *parts);
      if (!predicted || *predicted > 1.25 * comparison_.best_time()) return;
      // The costs understate what a step boundary takes.
      const double boundary_cost = *std::ranges::max_element(boundary_costs_) * parts->size();
      found.push_back({std::move(name), std::move(*parts), *predicted + boundary_cost});
    };
    offer("measured costs", candidates_.cheapest(costs()));
    for (const double share : {0.002, 0.01}) {
      std::vector<double> penalties = boundary_costs_;
      for (double& penalty : penalties) penalty += share * comparison_.best_time();
      offer(share < 0.01 ? "fewer seams" : "fewest seams",
            candidates_.with_fewer_steps(costs(), penalties));
    }
    for (const u32 before : surveyed_) {
      for (const u32 then : surveyed_) {
        const std::optional<Cut> cut = candidates_.best_cut(costs(), before, then);
        if (cut) offer(name_of(before) + ", then " + name_of(then), candidates_.at(costs(), *cut));
      }
    }
    offer("estimated costs", candidates_.cheapest(trusted_estimates()));
    offer("priority", candidates_.by_priority(trusted_estimates()));
    std::ranges::stable_sort(found, {}, &Prediction::predicted);
    return found;
  }

  /// Without the devices that proved too slow, or failed.
  CostTable trusted_estimates() const {
    CostTable table = estimates_;
    for (u32 device = 0; device < table.device_count(); ++device) {
      if (std::ranges::count(surveyed_, device) == 0) refuse_all(table, device, "not measured");
    }
    return table;
  }

  /// Each trial also corrects the costs, which may then point to a plan that has not run yet.
  void time_candidates() {
    // A device that was slow to start does not take the time for choosing among the others.
    const double end = (std::max)(budget_, (std::min)(after(0.3), 1.25 * budget_));
    const auto try_plan = [&](const std::string& name, const Partition& parts) {
      const Result<TrialResult> trial = time_plan(name, parts, (std::min)(end, after_trial(0.2)));
      if (trial) corrector_.refit(none, trial->profile);
      if (!trial) notes_.push_back("calibration could not run a plan: " + trial.error().message());
      return trial.has_value();
    };
    for (const Prediction& each : predictions()) {
      if (comparison_.now() < end) try_plan(each.name, each.parts);
    }
    for (int round = 0; round < (balances() ? 6 : 2) && comparison_.now() < end; ++round) {
      corrector_.refit(none, timed_[best_].trial.profile);
      const Result<Partition> parts = candidates_.with_fewer_steps(costs(), boundary_costs_);
      if (!parts || find(*parts) != nullptr || !try_plan("corrected costs", *parts)) break;
    }
  }

  const CompileInput& job_;
  const CostTable& estimates_;
  double budget_;
  u32 fallback_;
  PlanComparison comparison_;
  std::vector<double> shares_;
  Segments segments_;
  Candidates candidates_;
  Corrector corrector_;
  std::vector<double> boundary_costs_;  // For each device, what one more step cost it.
  std::vector<u32> surveyed_;           // The devices that have been measured in full.
  std::vector<Partition> boundaries_;   // Where those that cannot run everything need steps to end.
  std::vector<TimedPlan> timed_;
  u32 best_ = none;
  std::vector<std::pair<u32, Error>> failures_;
  std::vector<std::string> notes_;
};

}  // namespace stepgraph::detail::tune
