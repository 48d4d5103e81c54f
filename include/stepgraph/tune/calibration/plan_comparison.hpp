// Times partitions against the best one so far. At most two plans are prepared at any time.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "stepgraph/tune/calibration/side_effect_stub.hpp"
#include "stepgraph/tune/calibration/sign_test.hpp"

namespace stepgraph::detail::tune {

/// Times are in microseconds, at the speed that the machine had when the first plan ran.
struct TrialResult {
  bool finished = false;  // If not, it was too slow, and `profile` is as far as it got.
  bool won = false;
  double time = 0;
  Profile profile{};
};

class PlanComparison {
 public:
  enum class Purpose : u8 {
    probe,      // Only its profile matters.
    candidate,  // It may become the best plan.
  };

  PlanComparison(CompileInput job, const CostTable& estimates, const Samples& samples,
                 const CalibrationOptions& options)
      : job_(std::move(job)),
        estimates_(estimates),
        samples_(samples),
        options_(options),
        stubs_(job_.data(), estimates),
        stopwatch_(options.clock) {
    job_.options.fallback = false;
  }

  double now() const { return stopwatch_.now(); }
  const SideEffectStubs& stubs() const { return stubs_; }
  /// 0 until a candidate has finished.
  double best_time() const { return best_time_; }

  /// Starts no further round after `until`, unless preparing and warming up took all that time.
  Result<TrialResult> run_trial(const std::string& name, const Partition& parts, Purpose purpose,
                                double until) {
    if (options_.progress) options_.progress({name, Duration::from_microseconds(now())});
    Result<ExecutionPlan> plan = stubs_.prepare(job_for(purpose), estimates_, parts);
    STEPGRAPH_TRY(plan);
    Runner runner(std::move(*plan), stopwatch_, stubs_.unmeasured(estimates_, parts));
    STEPGRAPH_TRY(runner.bind(samples_));
    const double budget = options_.budget.microseconds();
    const double limit = best_ ? (4 * best_time_) + 20e3 : budget / 4;
    const Result<bool> in_time = runner.warm_up(limit, budget / 20, until);
    STEPGRAPH_TRY(in_time);
    if (!*in_time) return TrialResult{.profile = real_devices(runner.last_profile())};

    until = (std::max)(until, now() + (budget / 20));
    Result<TrialResult> trial =
        best_ ? compare(*best_, runner, purpose, until) : run_alone(runner, until);
    STEPGRAPH_TRY(trial);
    trial->won = trial->won && purpose == Purpose::candidate;
    if (trial->won) {
      best_.emplace(std::move(runner));
      best_time_ = trial->time;
    }
    return trial;
  }

 private:
  CompileInput job_for(Purpose purpose) const {
    CompileInput job = job_;
    ScheduleOptions& schedule = job.options.schedule;
    if (purpose == Purpose::probe) {
      schedule.arena_limit = unlimited;
      schedule.banks.clear();
      schedule.overlap = false;
      if (schedule.objective == Objective::throughput) schedule.objective = Objective::latency;
    }
    if (schedule.arena_limit == unlimited) {
      schedule.packing_effort = std::min<u64>(schedule.packing_effort, 1'000'000);
    }
    return job;
  }

  Result<TrialResult> run_alone(Runner& runner, double until) const {
    std::vector<double> times;
    while (times.empty() || (times.size() < 3 && now() < until)) {
      const Result<double> time = runner.time_runs();
      STEPGRAPH_TRY(time);
      times.push_back(*time);
    }
    return finish(runner, median(std::move(times)), true, until);
  }

  Result<TrialResult> compare(Runner& best, Runner& runner, Purpose purpose, double until) {
    if (purpose == Purpose::candidate && runner.has_stages())
      return compare_fastest(best, runner, until);
    SignTest test;
    const std::size_t most = purpose == Purpose::probe ? 3 : SignTest::most_rounds;
    while (test.rounds() == 0 || (test.rounds() < most && !test.is_over() && now() < until)) {
      const Result<double> baseline = best.time_runs();
      STEPGRAPH_TRY(baseline);
      const Result<double> candidate = runner.time_runs();
      STEPGRAPH_TRY(candidate);
      test.add(*baseline, *candidate);
    }
    // Fewer steps also start sooner, and need less memory.
    const bool simpler = runner.part_count() < best.part_count();
    const bool won = test.is_won() || test.is_ahead() || (simpler && test.is_level());
    return finish(runner, best_time_ * test.ratio(), won, until);
  }

  /// A stream's rounds are too long for a sign test, and ratios from a few would add up their luck.
  /// Noise only ever slows a round, so each plan counts by its fastest.
  Result<TrialResult> compare_fastest(Runner& best, Runner& runner, double until) {
    double fastest = Duration::forever().microseconds();
    for (int round = 0; round < 2 || (round < 5 && now() < until); ++round) {
      const Result<double> baseline = best.time_runs();
      STEPGRAPH_TRY(baseline);
      const Result<double> candidate = runner.time_runs();
      STEPGRAPH_TRY(candidate);
      best_time_ = (std::min)(best_time_, *baseline);
      fastest = (std::min)(fastest, *candidate);
    }
    return finish(runner, fastest, fastest < 0.99 * best_time_, until);
  }

  Result<TrialResult> finish(Runner& runner, double time, bool won, double until) const {
    Result<Profile> measured = runner.profile(time, until);
    STEPGRAPH_TRY(measured);
    return TrialResult{true, won, time, real_devices(std::move(*measured))};
  }

  Profile real_devices(Profile profile) const {
    std::erase_if(profile, [&](const Reading& each) { return each.device >= job_.devices.size(); });
    return profile;
  }

  CompileInput job_;
  const CostTable& estimates_;
  const Samples& samples_;
  const CalibrationOptions& options_;
  SideEffectStubs stubs_;
  Stopwatch stopwatch_;
  std::optional<Runner> best_;
  double best_time_ = 0;
};

}  // namespace stepgraph::detail::tune
