// The course of a calibration: survey each device, then race the partitions that look promising.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/tune/calibration/candidates.hpp"
#include "stepgraph/tune/calibration/contest.hpp"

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
        contest_(job, estimates, samples, options),
        shares_(shares_of(estimates, fallback_)),
        segments_(job.data(), shares_),
        candidates_(Graph(job.data()), job.options.schedule, segments_, fallback_),
        corrector_(job.data(), estimates, shares_, contest_.muter()),
        seams_(estimates.device_count()) {}

  /// With no trials if nothing could be timed.
  Result<Findings> run() && {
    survey_devices();
    if (best_ == none) return Findings{.notes = std::move(notes_)};
    for (const auto& [device, error] : failures_) {
      if (!job_.options.fallback) return error;
      set_aside(device, error);
    }
    if (job_.options.schedule.objective == Objective::latency) race_candidates();
    corrector_.refit(none, raced_[best_].heat.profile);
    Findings findings{
        std::move(costs()), raced_[best_].parts, {}, std::move(notes_), failures_.empty()};
    for (u32 index = 0; index < count(raced_); ++index) {
      const Raced& each = raced_[index];
      if (!each.heat.finished) continue;
      findings.trials.push_back({each.name, each.parts.size(),
                                 Duration::from_microseconds(each.heat.time), index == best_});
    }
    return findings;
  }

 private:
  struct Raced {
    std::string name;
    Partition parts;
    Heat heat;
  };

  CostTable& costs() { return corrector_.costs(); }
  std::string name_of(u32 device) const { return std::string(estimates_.device(device).name); }
  double after(double share) const { return contest_.now() + (share * budget_); }

  /// The fallback device sets the time to beat. Its pieces come last, when it is known where the
  /// others need seams. The most preferred device is the likeliest to be slow to start.
  void survey_devices() {
    const Result<Partition> base = candidates_.mostly_on(estimates_, fallback_);
    if (!base) return;
    const Heat whole = race_device(fallback_, *base);
    for (u32 device = estimates_.device_count(); device-- > 0;) {
      if (device != fallback_) survey(device);
    }
    if (!whole.finished) return;
    const Heat pieces = surveyed_.empty() ? Heat() : probe(fallback_, *base);
    learn(fallback_, pieces.finished ? pieces.profile : whole.profile, whole.profile);
    surveyed_.push_back(fallback_);
  }

  void survey(u32 device) {
    const Result<Partition> parts = candidates_.mostly_on(estimates_, device);
    if (!parts || !uses(*parts, device)) return;
    if (best_ != none && contest_.now() > budget_) {
      notes_.push_back("calibration had no time left for " + name_of(device));
      return;
    }
    // In pieces first: a deadline can stop a slow device between two of them.
    const bool in_pieces = estimates_.device(device).takes_whole_steps || job_.data().depth != 0;
    const Heat pieces = in_pieces ? probe(device, *parts) : Heat();
    if (in_pieces && !pieces.finished) return;
    const Heat whole = race_device(device, *parts);
    if (!whole.finished) return;
    learn(device, in_pieces ? pieces.profile : whole.profile, whole.profile);
    surveyed_.push_back(device);
  }

  void learn(u32 device, const Profile& pieces, const Profile& whole) {
    seams_[device] = corrector_.fit_launch(device, pieces, whole);
    corrector_.measure(device, pieces, 0);
    corrector_.refit(device, whole);
  }

  Heat probe(u32 device, const Partition& whole) {
    const Result<Partition> opened =
        job_.data().depth == 0 ? whole : candidates_.opened_on(estimates_, device);
    Partition parts = opened ? *opened : whole;
    if (estimates_.device(device).takes_whole_steps) {
      parts = segments_.split(parts, estimates_, device, seamed_);
    }
    const std::string name = name_of(device) + " in pieces";
    Heat heat = settle(device, contest_.time(name, parts, Contest::Entry::probe, after(0.1)));
    if (heat.finished && opened) note_seams(*opened);
    return heat;
  }

  Heat race_device(u32 device, const Partition& parts) {
    bool alone = true;
    for (u32 other = 0; other < estimates_.device_count(); ++other) {
      alone = alone && (other == device || !uses(parts, other));
    }
    const std::string name = name_of(device) + (alone ? " alone" : " wherever it can");
    Heat heat = settle(device, race(name, parts, after(0.3)));
    if (heat.finished) note_seams(parts);
    return heat;
  }

  void note_seams(const Partition& parts) {
    if (std::ranges::count(seamed_, parts) == 0) seamed_.push_back(parts);
  }

  /// Deals with a survey that failed or was too slow.
  Heat settle(u32 device, Result<Heat> heat) {
    if (!heat) {
      notes_.push_back("calibration could not run " + name_of(device) + ": " +
                       heat.error().message());
      if (heat.error().code() != ErrorCode::limit_exceeded)
        failures_.emplace_back(device, heat.error());
      return {};
    }
    if (!heat->finished) {
      notes_.push_back("calibration gave up on " + name_of(device) + ", which is too slow");
      corrector_.measure(device, heat->profile, 1);
    }
    return std::move(*heat);
  }

  /// The best plan ran, so what it has on the device stays.
  void set_aside(u32 device, const Error& error) {
    if (uses(raced_[best_].parts, device)) return;
    refuse_all(costs(), device, concat("failed in calibration: ", error.cause()));
  }

  const Raced* find(const Partition& parts) const {
    const auto found = std::ranges::find(raced_, parts, &Raced::parts);
    return found == raced_.end() ? nullptr : &*found;
  }

  Result<Heat> race(const std::string& name, const Partition& parts, double until) {
    if (const Raced* known = find(parts)) return known->heat;
    Result<Heat> heat = contest_.time(name, parts, Contest::Entry::candidate, until);
    STEPGRAPH_TRY(heat);
    if (heat->won) best_ = count(raced_);
    raced_.push_back({name, parts, *heat});
    return heat;
  }

  struct Hopeful {
    std::string name;
    Partition parts;
    double predicted;
  };

  /// The likeliest first.
  std::vector<Hopeful> hopefuls() {
    std::vector<Hopeful> found;
    const auto offer = [&](std::string name, Result<Partition> parts) {
      if (!parts || find(*parts) != nullptr) return;
      if (std::ranges::find(found, *parts, &Hopeful::parts) != found.end()) return;
      const Result<double> predicted = candidates_.predict(costs(), *parts);
      if (!predicted || *predicted > 1.25 * contest_.best_time()) return;
      // The costs understate what a seam takes.
      const double seams = *std::ranges::max_element(seams_) * parts->size();
      found.push_back({std::move(name), std::move(*parts), *predicted + seams});
    };
    offer("measured costs", candidates_.cheapest(costs()));
    for (const double share : {0.002, 0.01}) {
      std::vector<double> penalties = seams_;
      for (double& penalty : penalties) penalty += share * contest_.best_time();
      offer(share < 0.01 ? "fewer seams" : "fewest seams",
            candidates_.with_fewer_seams(costs(), penalties));
    }
    for (const u32 before : surveyed_) {
      for (const u32 then : surveyed_) {
        const std::optional<Cut> cut = candidates_.best_cut(costs(), before, then);
        if (cut) offer(name_of(before) + ", then " + name_of(then), candidates_.at(costs(), *cut));
      }
    }
    offer("estimated costs", candidates_.cheapest(trusted_estimates()));
    offer("priority", candidates_.by_priority(trusted_estimates()));
    std::ranges::sort(found, {}, &Hopeful::predicted);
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

  /// Each race also corrects the costs, which may then point to a plan that has not run yet.
  void race_candidates() {
    // A device that was slow to start does not take the time for choosing among the others.
    const double end = std::max(budget_, std::min(after(0.3), 1.25 * budget_));
    const auto enter = [&](const std::string& name, const Partition& parts) {
      const Result<Heat> heat = race(name, parts, std::min(end, after(0.2)));
      if (heat) corrector_.refit(none, heat->profile);
      if (!heat) notes_.push_back("calibration could not run a plan: " + heat.error().message());
      return heat.has_value();
    };
    for (const Hopeful& each : hopefuls()) {
      if (contest_.now() < end) enter(each.name, each.parts);
    }
    for (int round = 0; round < 2 && contest_.now() < end; ++round) {
      corrector_.refit(none, raced_[best_].heat.profile);
      const Result<Partition> parts = candidates_.with_fewer_seams(costs(), seams_);
      if (!parts || find(*parts) != nullptr || !enter("corrected costs", *parts)) break;
    }
  }

  const CompileInput& job_;
  const CostTable& estimates_;
  double budget_;
  u32 fallback_;
  Contest contest_;
  std::vector<double> shares_;
  Segments segments_;
  Candidates candidates_;
  Corrector corrector_;
  std::vector<double> seams_;      // For each device, what one more step cost it.
  std::vector<u32> surveyed_;      // The devices that have been measured in full.
  std::vector<Partition> seamed_;  // Where those that cannot run everything need seams.
  std::vector<Raced> raced_;
  u32 best_ = none;
  std::vector<std::pair<u32, Error>> failures_;
  std::vector<std::string> notes_;
};

}  // namespace stepgraph::detail::tune
