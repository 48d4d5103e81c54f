// Puts a device through the checks, one sample at a time.
#pragma once

#include <array>
#include <cstddef>
#include <latch>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/testing/conformance/cases.hpp"
#include "stepgraph/testing/conformance/watched_driver.hpp"

namespace stepgraph::detail::conformance {

/// The watched runs come first, so a device that writes out of bounds never runs without margins.
class Examiner {
  using Check = testing::Check;
  using SharedDriver = std::shared_ptr<const ErasedDevice>;

 public:
  Examiner(SharedDriver device, SharedDriver reference, const testing::ConformanceOptions& options)
      : device_(std::move(device)), reference_(std::move(reference)), options_(options) {}

  void examine(const std::string& name, std::shared_ptr<const ErasedModel> source,
               const std::vector<Values>& runs) {
    source_ = std::move(source);
    watch_ = {};
    const Status status = run_checks(runs);
    if (status) return;
    findings_.push_back({watch_.blame.value_or(check_), name, status.error().message()});
  }

  testing::ConformanceReport report() const {
    testing::ConformanceReport result{.findings = findings_};
    if (!source_) result.findings.push_back({Check::samples, "", "there is no sample"});
    if (!met_empty_) result.untested.push_back(Check::empty_sizes);
    if (!met_unknown_) result.untested.push_back(Check::unknown_sizes);
    return result;
  }

 private:
  static constexpr std::size_t threads = 4;
  static constexpr std::size_t rounds = 4;

  Result<ExecutionPlan> plan_on(const SharedDriver& driver, bool views,
                                bool in_place = true) const {
    const CompileOptions options{.schedule = {.placement = Placement::priority,
                                              .views = views,
                                              .in_place = in_place,
                                              .packing_effort = 100'000},
                                 .fallback = false};
    return Compiler(CompileInput{source_, ErasedDevices(1, driver), options}).compile();
  }

  Buffers buffers() const { return {Graph(source_->data()), cases_, options_.tolerance}; }

  Status ask_reference(const std::vector<Values>& runs) {
    const Result<ExecutionPlan> plan = plan_on(reference_, true);
    STEPGRAPH_TRY(plan);
    Result<std::vector<Case>> cases = make_cases(*plan, runs);
    STEPGRAPH_TRY(cases);
    cases_ = std::move(*cases);
    special_cases_.clear();
    if (runs.empty() && options_.special_values)
      special_cases_ = make_special_cases(*plan, cases_[0]);
    for (const Case& each : cases_) met_empty_ = met_empty_ || each.has_empty_tensor();
    for (const OperandRecord& operand : source_->data().operands) {
      met_unknown_ = met_unknown_ || !operand.type.is_fixed();
    }
    return {};
  }

  Status run_checks(const std::vector<Values>& runs) {
    check_ = Check::samples;
    if (source_->data().operations.empty()) {
      return Error(ErrorCode::invalid_argument, "the model has no operation");
    }
    if (const Status asked = ask_reference(runs); !asked) {
      return Error(asked.error().code(), "on the reference: ", asked.error().message());
    }
    const Result<ExecutionPlan> plain = plan_on(device_, true);
    STEPGRAPH_TRY(plain);
    const Result<ExecutionPlan> watched =
        plan_on(std::make_shared<WatchedDriver>(*device_, watch_), false);
    STEPGRAPH_TRY(watched);

    STEPGRAPH_TRY(check_results(*watched));
    check_ = Check::alignment;
    watch_ = {.barely_aligned = true};
    for (const Case& each : cases_) STEPGRAPH_TRY(run_once(*watched, each));
    check_ = Check::fences;
    watch_ = {.holds_fences = true};
    STEPGRAPH_TRY(run_once(*watched, cases_[0]));
    check_ = Check::results;  // Now as the library lays it out, with views and in place.
    STEPGRAPH_TRY(check_layout(*plain));
    check_ = Check::repeated_runs;
    STEPGRAPH_TRY(run_repeatedly(*plain));
    check_ = Check::concurrent_runs;
    STEPGRAPH_TRY(run_concurrently(*plain));
    check_ = Check::special_values;
    return run_special_cases(*plain);
  }

  Status run_once(const ExecutionPlan& plan, const Case& wanted) const {
    Buffers own = buffers();
    Execution execution = plan.make_execution();
    return own.run(execution, wanted);
  }

  /// A fault that goes away when nothing runs in place lies in the device's consent.
  Status check_layout(const ExecutionPlan& plan) {
    Status status = run_once(plan, cases_[0]);
    if (status) return {};
    const Result<ExecutionPlan> apart = plan_on(device_, true, false);
    if (apart && run_once(*apart, cases_[0])) check_ = Check::in_place;
    return status;
  }

  /// Other shapes than the first case's come after it, in one execution.
  Status check_results(const ExecutionPlan& plan) {
    for (const Case& each : cases_) {
      Buffers own = buffers();
      Execution execution = plan.make_execution();
      check_ = Check::results;
      if (!each.has_shapes_of(cases_[0])) {
        STEPGRAPH_TRY(own.run(execution, cases_[0]));
        check_ = Check::unknown_sizes;
      }
      if (each.has_empty_tensor()) check_ = Check::empty_sizes;
      STEPGRAPH_TRY(own.run(execution, each));
    }
    return {};
  }

  Status run_repeatedly(const ExecutionPlan& plan) const {
    std::array<Buffers, 2> both{buffers(), buffers()};
    Execution execution = plan.make_execution();
    for (std::size_t round = 0; round <= rounds; ++round) {
      if (round == rounds / 2) STEPGRAPH_TRY(execution.begin_burst());
      if (round == rounds) STEPGRAPH_TRY(execution.end_burst());
      for (const Case& each : cases_) STEPGRAPH_TRY(both[round % 2].run(execution, each));
    }
    return {};
  }

  /// An ordinary case follows each, since a NaN must not stay behind in the device either.
  Status run_special_cases(const ExecutionPlan& plan) const {
    Execution execution = plan.make_execution();
    for (const Case& each : special_cases_) {
      const std::array pair{each, cases_[0]};
      Buffers own(Graph(source_->data()), pair, options_.tolerance);
      for (const Case& wanted : pair) STEPGRAPH_TRY(own.run(execution, wanted));
    }
    return {};
  }

  /// Each thread starts at another case, so that what they wrongly share shows.
  Status run_concurrently(const ExecutionPlan& plan) const {
    std::array<Status, threads> outcomes;
    std::latch ready(threads);
    std::vector<std::thread> running;
    running.reserve(threads);
    for (std::size_t thread = 0; thread < threads; ++thread) {
      running.emplace_back([&, thread] {
        Buffers own = buffers();
        Execution execution = plan.make_execution();
        ready.arrive_and_wait();
        for (std::size_t run = 0; run < rounds * cases_.size() && outcomes[thread]; ++run) {
          outcomes[thread] = own.run(execution, cases_[(thread + run) % cases_.size()]);
        }
      });
    }
    for (std::thread& thread : running) thread.join();
    for (const Status& outcome : outcomes) STEPGRAPH_TRY(outcome);
    return {};
  }

  SharedDriver device_;
  SharedDriver reference_;
  testing::ConformanceOptions options_;
  std::vector<testing::Finding> findings_;
  bool met_empty_ = false;
  bool met_unknown_ = false;
  // Of the sample in hand:
  std::shared_ptr<const ErasedModel> source_;
  std::vector<Case> cases_;
  std::vector<Case> special_cases_;
  Check check_ = Check::samples;
  Watch watch_;
};

}  // namespace stepgraph::detail::conformance
