// What a test device does, whichever of the device concepts it is dressed in.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/core/support.hpp"
#include "stepgraph/host/fence.hpp"
#include "stepgraph/testing/reference.hpp"
#include "stepgraph/testing/test_tensors.hpp"

namespace stepgraph::detail {

/// Tasks start in order, on two threads, so one that does not wait for another may overtake it.
class TestQueue {
 public:
  TestQueue() = default;
  TestQueue(const TestQueue&) = delete;
  TestQueue& operator=(const TestQueue&) = delete;
  ~TestQueue() {
    for (std::size_t i = 0; i < threads_.size(); ++i) push(nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  /// Runs `work` once the request's `after()` has signalled.
  Fence submit(const Request& request, std::function<Status()> work) {
    std::call_once(started_, [this] {
      while (threads_.size() < 2) threads_.emplace_back([this] { serve(); });
    });
    const auto done = std::make_shared<FenceSource>();
    push([done, work = std::move(work), after = request.after() ? *request.after() : Fence()] {
      const Status earlier = after.wait();
      done->signal(earlier ? guarded(ErrorCode::device_failed, work) : earlier);
    });
    return done->fence();
  }

 private:
  void push(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    changed_.notify_one();
  }

  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !tasks_.empty(); });
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      if (!task) return;
      task();
    }
  }

  std::once_flag started_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
};

/// What a test device keeps for each execution, to see that no two calls share it at once.
struct TestState {
  std::shared_ptr<std::atomic<int>> users = std::make_shared<std::atomic<int>>(0);
};

class TestEngine {
  using Fault = testing::Fault;
  using TestOp = testing::TestOp;
  using Value = testing::Value;
  using Values = std::vector<Value>;

 public:
  const testing::TestDeviceOptions options;
  const std::shared_ptr<testing::Witness> witness;
  const MemorySpace& space = options.space;
  const TestTensors in_runs{options, space, *witness, options.preference};
  const TestTensors in_copies{options, space, *witness, {}};
  std::array<std::atomic<u64>, 6> calls{};  // For each `Fault::Site`.
  std::atomic<u64> failures{0};
  std::atomic<u64> reruns{0};

  TestEngine(testing::TestDeviceOptions given, std::shared_ptr<testing::Witness> shared)
      : options(std::move(given)), witness(std::move(shared)) {}

  void set_fault(std::optional<Fault> fault) {
    const std::scoped_lock lock(mutex_);
    fault_ = fault;
  }

  /// Counts a call, and fails it if it is due to.
  Status attempt(Fault::Site site) {
    ++calls[site];
    const std::scoped_lock lock(mutex_);
    if (!fault_ || fault_->site != site || fault_->times == 0) return {};
    if (fault_->after != 0) {
      --fault_->after;
      return {};
    }
    --fault_->times;
    ++failures;
    if (fault_->throws) throw std::runtime_error("an injected exception");
    return Error(ErrorCode::device_failed, "an injected failure");
  }

  Support supports(OperationView<TestOp> operation) const {
    if (refuses(operation)) return unsupported("it refuses ", operation.label());
    const bool ordinary = operation.kind() == OperationKind::ordinary;
    Support support = costs(Cost(options.cost) * (ordinary ? 1U + (operation->kind % 3U) : 4U));
    if (!options.fuses || !ordinary) return support;
    for (const OperationView<TestOp> reader : operation.consumers()) {
      if (reader.kind() != OperationKind::ordinary || refuses(reader)) continue;
      if (reader->kind == TestOp::add && operation->kind != TestOp::add) {
        support.claim(reader.index());
      }
    }
    return support;
  }

  InPlace in_place(const TestOp& op) const {
    if (!options.in_place) return InPlace::refused();
    if (options.lead && !op.runs_in_place()) return InPlace::ahead_by(*options.lead);
    return op.runs_in_place() || op.view_of() ? InPlace::allowed() : InPlace::refused();
  }

  Status run(const TestOp& op, Request& request, TestState& state) {
    return serve(request, state, {in_place(op), op.has_side_effects()}, [&](const Values& values) {
      std::vector<const Value*> inputs;
      for (std::size_t i = 0; i < values.size(); ++i) {
        inputs.push_back(request.input(i) ? &values[i] : nullptr);
      }
      testing::Expected made;
      if (op.has_side_effects()) made.journal = compute(op, inputs, 0, ElementType::i32).items;
      for (std::size_t i = 0; i < request.output_count(); ++i) {
        const Tensor output = request.output(i);
        made.outputs.push_back(output ? compute(op, inputs, i, output.element_type()) : Value());
      }
      return made;
    });
  }

  Status run(const StepModel<TestOp>& step, Request& request, TestState& state) {
    const bool effects = contains(step, [](const TestOp& op) { return op.has_side_effects(); });
    return serve(request, state, {InPlace::refused(), effects}, [&](const Values& inputs) {
      PlainInterpreter interpreter;
      Values outputs = interpreter.run(step, inputs);
      return testing::Expected{.outputs = std::move(outputs), .journal = interpreter.journal};
    });
  }

  /// A copy within its own memory counts as an upload.
  Status copy(Request& request, bool from_own, bool to_own) {
    const Value value = in_copies.read(request.input(0), from_own);
    in_copies.inspect_overlaps(request, InPlace::refused());
    delay();
    TestTensors::spoil(request.output(0));
    STEPGRAPH_TRY(attempt(to_own ? Fault::upload : Fault::download));
    in_copies.write(request.output(0), value, to_own);
    return {};
  }

  template <bool Fenced, class Work>
  auto launch([[maybe_unused]] const Request& request, Work work) {
    if constexpr (Fenced) {
      return Result<Fence>(queue_.submit(request, std::move(work)));
    } else {
      return work();
    }
  }

 private:
  struct Manner {
    InPlace consent;
    bool runs_only_once;
  };

  template <class Predicate>
  static bool contains(const StepModel<TestOp>& graph, const Predicate& predicate) {
    for (const OperationView<TestOp> operation : graph.operations()) {
      if (contains(operation, predicate)) return true;
    }
    return false;
  }

  template <class Predicate>
  static bool contains(OperationView<TestOp> operation, const Predicate& predicate) {
    if (operation.kind() == OperationKind::ordinary) return predicate(*operation);
    const bool is_if = operation.kind() == OperationKind::if_then_else;
    return contains(is_if ? operation.then_branch() : operation.condition(), predicate) ||
           contains(is_if ? operation.else_branch() : operation.body(), predicate);
  }

  bool refuses(OperationView<TestOp> operation) const {
    if (operation.kind() != OperationKind::ordinary && !options.control_flow) return true;
    return contains(operation, [&](const TestOp& op) {
      return std::count(options.refuses.begin(), options.refuses.end(), op.kind) != 0;
    });
  }

  Values read_inputs(const Request& request) const {
    Values inputs;
    for (std::size_t i = 0; i < request.input_count(); ++i) {
      const ConstTensor input = request.input(i);
      inputs.push_back(input ? in_runs.read(input, options.own_memory) : Value());
    }
    return inputs;
  }

  Status serve(Request& request, TestState& state, Manner manner,
               const std::function<testing::Expected(const Values&)>& work) {
    if (++*state.users != 1) in_runs.complain("two calls have one state at once");
    const std::shared_ptr<void> leave(nullptr, [&](void*) { --*state.users; });

    const Values inputs = read_inputs(request);
    const testing::Expected made = work(inputs);
    STEPGRAPH_TRY(size_outputs(request, made.outputs, manner));
    in_runs.inspect_overlaps(request, manner.consent);
    in_runs.use_scratch(request.scratch());
    if (delay() && read_inputs(request) != inputs) in_runs.complain("an input changed in a run");

    witness->record(made.journal);
    for (std::size_t i = 0; i < request.output_count(); ++i) TestTensors::spoil(request.output(i));
    STEPGRAPH_TRY(attempt(Fault::run));
    for (std::size_t i = 0; i < request.output_count(); ++i) {
      if (request.output(i)) in_runs.write(request.output(i), made.outputs[i], options.own_memory);
    }
    return {};
  }

  Status size_outputs(Request& request, const Values& outputs, Manner manner) {
    Status status;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!options.reports_sizes || manner.runs_only_once) {
        STEPGRAPH_TRY(request.resize_output(i, outputs[i].shape));
      } else if (Status reported = request.report_output(i, outputs[i].shape); !reported) {
        status = std::move(reported);
      }
    }
    if (!status) ++reruns;
    return status;
  }

  /// Returns whether it let other threads run.
  bool delay() {
    if (options.most_delay == Duration()) return false;
    std::unique_lock lock(mutex_);
    const u64 nanoseconds = dice_.next() % options.most_delay.picoseconds() / 1000;
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds));
    return true;
  }

  std::mutex mutex_;
  std::optional<Fault> fault_;
  testing::Dice dice_{0};
  TestQueue queue_;
};

}  // namespace stepgraph::detail
