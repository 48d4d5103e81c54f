// Runs one prepared plan on the samples, and times it. All times here are in microseconds.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/host/clock.hpp"
#include "stepgraph/run/execution_plan.hpp"
#include "stepgraph/schedule/queues.hpp"
#include "stepgraph/tune/calibration/samples.hpp"

namespace stepgraph::detail::tune {

/// The lower one, of an even count. `values` is not empty.
inline double median(std::vector<double> values) {
  const auto middle = values.begin() + ((std::ssize(values) - 1) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// The time since calibration began.
class Stopwatch {
 public:
  explicit Stopwatch(CalibrationClock clock) : simulated_(clock == CalibrationClock::devices) {}

  bool is_simulated() const { return simulated_; }
  double now() const {
    return simulated_ ? reported_ : Duration(Clock::now() - start_).microseconds();
  }
  void report(double time) { reported_ += time; }

  /// Sleeps until the threads of the plan that ran last have stopped spinning. If the process is
  /// never idle, it has work of its own, and is not waited for again.
  void wait_until_idle() {
    for (int sleeps = 0; !simulated_ && !never_idle_; never_idle_ = ++sleeps == 30) {
      const std::clock_t before = std::clock();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (std::clock() - before < CLOCKS_PER_SEC / 500) return;
    }
  }

 private:
  bool simulated_;
  bool never_idle_ = false;
  double reported_ = 0;
  Clock::time_point start_ = Clock::now();
};

/// What one step, one single operation or one copy took in a run of the plan.
struct Reading {
  u32 device = none;
  std::vector<u32> operations{};  // None for a copy.
  u64 bytes = 0;                  // Of a copy, as placement reckons them.
  double time = 0;                // Over all its runs.
  double runs = 0;
  double expected_runs = 1;
};

using Profile = std::vector<Reading>;

class Runner {
 public:
  Runner(ExecutionPlan plan, Stopwatch& stopwatch, double unmeasured)
      : plan_(std::move(plan)),
        execution_(plan_.make_execution()),
        stopwatch_(&stopwatch),
        unmeasured_(unmeasured) {}

  u32 part_count() const { return plan_.partition().size(); }
  bool has_stages() const { return is_for_throughput() && plan_.schedule().overlaps(); }

  Status bind(const Samples& samples) {
    for (const Sample& sample : samples.all()) {
      STEPGRAPH_TRY(execution_.set_input(sample.input, sample.bytes, sample.shape));
      inputs_.emplace_back(sample.input, sample.bytes, sample.shape);
    }
    return {};
  }

  /// Runs until one run after the first takes at most `limit`; false if none does. A device may
  /// compile kernels as it first meets them, so lateness counts only in calls that have run before.
  Result<bool> warm_up(double limit, double grace, double until) {
    std::size_t warm_calls = 0;
    for (int late = 0, attempt = 0; late < 2; ++attempt) {
      const Result<double> time = run(true, attempt == 0 ? limit + grace : limit);
      if (!time && time.error().code() != ErrorCode::deadline_missed) return time.error();
      if (time && *time <= limit + unmeasured_ && attempt != 0) return true;
      const std::span<const Timing> calls = execution_.timings();
      double warm_time = 0;
      for (const Timing& call : calls.first((std::min)(warm_calls, calls.size()))) {
        warm_time += time_of(call);
      }
      if (attempt != 0 && (calls.size() <= warm_calls || warm_time > limit / 2)) ++late;
      warm_calls = (std::max)(warm_calls, calls.size());
      const bool deserves_another = attempt == 0 && (limit <= grace || (time && *time <= limit));
      if (stopwatch_->now() >= until && !deserves_another) break;
    }
    return false;
  }

  /// The time of one run, or the period if that is the objective, from a short row of runs. The
  /// first do not count: the plan that ran before has left its data in the caches.
  Result<double> time_runs() {
    constexpr double settling = 10e3;
    constexpr double timing = 25e3;
    constexpr double too_long_to_waste = 200e3;
    stopwatch_->wait_until_idle();
    // A stream cannot start each input from the same states, so their period is that of a timeline.
    const bool in_stages = has_stages();
    if (in_stages && !stopwatch_->is_simulated() && plan_.graph().state_count() == 0)
      return time_stream(2 * timing);
    const double start = stopwatch_->now();
    for (int runs = 0; runs < 200 && last_ < too_long_to_waste; ++runs) {
      STEPGRAPH_TRY(run(false));
      if (stopwatch_->now() - start >= settling) break;
    }
    std::vector<double> times;
    while (times.size() < 25 && std::reduce(times.begin(), times.end()) < timing) {
      const Result<double> time = run(in_stages);
      STEPGRAPH_TRY(time);
      const bool needs_timeline =
          in_stages || (stopwatch_->is_simulated() && plan_.schedule().overlaps());
      times.push_back(needs_timeline ? price_of(totals_of_last_run()) : *time);
    }
    return median(std::move(times));
  }

  /// Each call's median over a few runs, which end early at `until`. They are scaled so that
  /// `time_runs()` would give `time`.
  Result<Profile> profile(double time, double until) {
    std::map<Call, std::vector<double>> times;
    std::map<Call, Total> totals;
    for (int runs = 0; runs < 5 && (runs == 0 || stopwatch_->now() < until); ++runs) {
      STEPGRAPH_TRY(run(true));
      totals = totals_of_last_run();
      for (const auto& [call, total] : totals) times[call].push_back(total.time);
    }
    for (auto& [call, total] : totals) total.time = median(times[call]);
    const double factor = time / price_of(totals);
    for (auto& [call, total] : totals) total.time *= factor;
    return readings_of(totals);
  }

  /// As far as the last run of `warm_up()` got.
  Profile last_profile() const { return readings_of(totals_of_last_run()); }

 private:
  using Call = std::pair<u32, u32>;  // A step, and an operation of it or `none`.
  struct Total {
    double time = 0;
    double runs = 0;
  };

  bool is_for_throughput() const {
    return plan_.options().schedule.objective == Objective::throughput;
  }

  /// The mean time between results, over at least `span`. It counts from when the first could have
  /// come: one that is late has others waiting behind it, which then come too fast.
  Result<double> time_stream(double span) {
    if (!stream_) {
      Result<Stream> made = plan_.make_stream();
      STEPGRAPH_TRY(made);
      stream_.emplace(std::move(*made));
    }
    const u32 in_flight = stream_->capacity();
    const double start = stopwatch_->now() + fastest_run_;
    double period = 0;
    for (u32 popped = 0; period <= 0; ++popped) {
      while (stream_->size() < in_flight) STEPGRAPH_TRY(stream_->push(inputs_));
      const Status outcome = *stream_->pop();
      STEPGRAPH_TRY(outcome);
      const double taken = stopwatch_->now() - start;
      if (popped >= 2 * in_flight && taken >= span) period = taken / popped;
    }
    stream_->cancel();
    while (stream_->size() != 0) (void)stream_->pop();
    return period + unmeasured_;
  }

  /// What the plan's objective comes to, if its calls take these times.
  double price_of(const std::map<Call, Total>& totals) const {
    const ScheduleView schedule = plan_.schedule();
    Vector<StepRecord> steps(schedule.records().steps);
    for (StepRecord& step : steps) {
      step.cost = {};
      step.runs = 1;
    }
    for (const auto& [call, total] : totals)
      steps[call.first].cost = steps[call.first].cost + Duration::from_microseconds(total.time);
    const Prices prices =
        estimate_times(steps, schedule.records().ids, plan_.costs().device_count());
    const u64 price = !schedule.overlaps()  ? prices.sum
                      : is_for_throughput() ? prices.period
                                            : prices.latency;
    return (std::max)(Duration::from_picoseconds(price).microseconds() + unmeasured_, 1e-3);
  }

  /// A run that is neither `detailed` nor limited takes the path that the caller's runs will take.
  Result<double> run(bool detailed, double limit = Duration::forever().microseconds()) {
    if (plan_.graph().state_count() != 0) STEPGRAPH_TRY(execution_.reset_states());
    const bool simulated = stopwatch_->is_simulated();
    RunOptions options{.timing = detailed || simulated};
    if (detailed && !simulated) options.deadline = Duration::from_microseconds(limit);
    const double start = stopwatch_->now();
    const Status status = execution_.compute(options);
    if (simulated) {
      for (const Timing& call : execution_.timings()) stopwatch_->report(time_of(call));
    }
    last_ = stopwatch_->now() - start;
    STEPGRAPH_TRY(status);
    fastest_run_ = (std::min)(fastest_run_, last_);
    return (std::max)(last_ + unmeasured_, 1e-3);
  }

  double time_of(const Timing& call) const {
    return (stopwatch_->is_simulated() ? call.on_device : call.duration).microseconds();
  }

  std::map<Call, Total> totals_of_last_run() const {
    std::map<Call, Total> totals;
    for (const Timing& call : execution_.timings()) {
      Total& total = totals[{call.step, call.operation.value_or(none)}];
      total.time += time_of(call);
      ++total.runs;
    }
    return totals;
  }

  Profile readings_of(const std::map<Call, Total>& totals) const {
    Profile profile;
    for (const auto& [call, total] : totals) {
      const Step step = plan_.schedule().step(call.first);
      Reading reading{.device = step.device().value_or(none),
                      .time = total.time,
                      .runs = total.runs,
                      .expected_runs = step.expected_runs()};
      if (reading.device == none || reading.expected_runs <= 0) continue;
      if (const auto copy = step.as<CopyStep>()) {
        const Operand copied = plan_.graph().operand(copy->to().operand().value_or(0));
        reading.bytes = copied.type().nominal_bytes();
      } else if (call.second != none) {
        reading.operations = {call.second};
      } else if (plan_.costs().device(reading.device).takes_whole_steps) {
        reading.operations.assign(step.operations().begin(), step.operations().end());
      } else {
        continue;  // A view, which calls no device.
      }
      profile.push_back(std::move(reading));
    }
    return profile;
  }

  ExecutionPlan plan_;
  Execution execution_;
  std::vector<StreamInput> inputs_;
  std::optional<Stream> stream_;
  Stopwatch* stopwatch_;
  double unmeasured_;  // Added to each time, for operations that do not run.
  double last_ = 0;
  double fastest_run_ = Duration::forever().microseconds();
};

}  // namespace stepgraph::detail::tune
