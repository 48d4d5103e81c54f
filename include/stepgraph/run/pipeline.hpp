// A stream's runs, and the order that their states and side effects keep.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "stepgraph/core/jagged_array.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/fallback_handler.hpp"

namespace stepgraph::detail {

/// The steps at which one run of a plan may have to wait for the one before.
struct OrderedSteps {
  JaggedArray states_read;  // For each step.
  Vector<u32> last_writer;  // For each state.
  Vector<u8> has_effects;   // For each step.
  u32 last_effect = none;

  explicit OrderedSteps(const PlanData& plan)
      : last_writer(plan.data().states.size(), count(plan.records().steps) - 1) {
    const ScheduleData& records = plan.records();
    for (u32 step = 0; step < count(records.steps); ++step) {
      has_effects.push_back(0);
      for (const CallRecord& call : records.steps[step].calls.of<CallRecord>(records.calls)) {
        if (has_side_effects(plan.data(), plan.operations_of(call))) has_effects[step] = 1;
        for (u32 i = call.reads.begin; i < call.writes.end; ++i) {
          const u32 slot = records.uses[i].slot;
          if (slot < plan.state_slot(0) || slot >= plan.state_slot(count(last_writer))) continue;
          const u32 state = (slot - plan.state_slot(0)) / 2;
          if (slot == plan.state_slot(state)) states_read.push(state);
          if (i >= call.writes.begin) last_writer[state] = step;
        }
      }
      states_read.close();
      if (has_effects[step] != 0) last_effect = step;
    }
  }
};

/// A ring of executors on one set of `DeviceThreads`. Runs end in the order that they began.
///
/// A run reads a state where the run before has written it, as soon as it has, so that it does not
/// wait for that run's end. If that run then fails, or starts again on the fallback device, the
/// later one is stale: it is stopped, and runs again in its turn. So it may have no side effect
/// before its turn. With no states, it waits only for the side effects of those before it.
class Pipeline {
 public:
  using Lock = std::unique_lock<std::mutex>;

  /// The place of one input, with the thread that follows its control flow and its fallbacks.
  class Flight final : RunOrder {
   public:
    RunControl control;
    StoragePool pool;
    Executor executor;
    FallbackHandler fallback;
    Status outcome;

    explicit Flight(Pipeline& pipeline)
        : executor(pipeline.plan_, pool, control, &pipeline.threads_, this),
          fallback(executor, control, &pipeline.holder_, this),
          pipeline_(pipeline),
          borrowed_(executor.states.size()) {}

   private:
    friend Pipeline;

    Progress& progress() { return *executor.progress; }
    bool is_oldest() const { return number_ == pipeline_.ended_; }
    bool has_passed(u32 step) { return !sealed_ && progress().has_passed(step); }

    void make_stale() {
      stale_ = sealed_ = true;
      control.cancel();
    }

    void borrow(u32 state, const Slot& value) {
      executor.states.current(state) = value;
      borrowed_[state] = 1;
    }

    void give_back() {
      for (u32 state = 0; state < count(borrowed_); ++state) {
        if (std::exchange(borrowed_[state], 0) != 0) executor.states.restore(state);
      }
    }

    /// The states that a fallback for the whole model has left lie elsewhere, and need copying.
    void borrow_all() {
      has_states_ = true;
      const Executor& holder = *pipeline_.holder_;
      if (&holder.plan != &executor.plan) return make_stale();
      for (u32 state = 0; state < count(borrowed_); ++state) {
        if (borrowed_[state] == 0) borrow(state, holder.states.committed(state));
      }
    }

    /// A step of a run that has been stopped fails before it reads anything.
    bool admits(u32 step) override {
      if (is_oldest() && !has_states_ && !control.is_cancelled()) borrow_all();
      if (is_oldest() || control.is_cancelled()) return true;
      const OrderedSteps& steps = pipeline_.steps_;
      Flight& before = pipeline_.flight(number_ - 1);
      for (const u32 state : steps.states_read[step]) {
        if (borrowed_[state] != 0) continue;
        if (!before.has_passed(steps.last_writer[state])) return false;
        borrow(state, before.executor.states.next(state));
        speculates_ = true;
      }
      if (steps.has_effects[step] == 0) return true;
      for (u64 earlier = pipeline_.ended_; earlier < number_; ++earlier) {
        if (!borrowed_.empty() || !pipeline_.flight(earlier).has_passed(steps.last_effect))
          return false;
      }
      return true;
    }

    Status take_turn(bool succeeded) override {
      if (borrowed_.empty() && pipeline_.steps_.last_effect == none) return {};
      Lock lock(pipeline_.threads_.mutex);
      if (succeeded) progress().pass_all();
      pipeline_.threads_.dispatch();
      while (!is_oldest() && !control.is_cancelled()) changed_.wait(lock);
      if (control.is_cancelled()) return control.status();
      if (!succeeded) withdraw(lock);
      sealed_ = true;
      give_back();
      return {};
    }

    /// Stops every later run that may have read what this one wrote, and waits until it has
    /// stopped.
    void withdraw(Lock& lock) {
      sealed_ = true;
      const u64 end = pipeline_.begun_;
      for (u64 later = number_ + 1; later < end; ++later) {
        Flight& other = pipeline_.flight(later);
        if (other.speculates_) other.make_stale();
        other.changed_.notify_one();
      }
      pipeline_.threads_.dispatch();
      for (u64 later = number_ + 1; later < end; ++later) {
        const Flight& other = pipeline_.flight(later);
        while (other.stale_ && other.running_) changed_.wait(lock);
      }
    }

    /// In its turn, it copies the states' values in.
    void attempt(bool in_turn, Lock& lock) {
      lock.unlock();
      Status status = guarded(ErrorCode::device_failed, [&] { return fallback.run(!in_turn); });
      lock.lock();
      outcome = std::move(status);
      running_ = false;
      give_back();
      if (outcome) progress().pass_all();
      pipeline_.threads_.dispatch();
      if (stale_) pipeline_.flight(pipeline_.ended_).changed_.notify_one();
    }

    void begin(bool in_turn) {
      running_ = true;
      has_states_ = in_turn || borrowed_.empty();
      speculates_ = stale_ = sealed_ = false;
      progress().restart();
    }

    void run(Lock& lock) {
      attempt(false, lock);
      while (!is_oldest()) changed_.wait(lock);
      if (stale_) withdraw(lock);
      if (stale_ && cancelled_) outcome = control.status();
      if (stale_ && !cancelled_) {
        control.go_on();
        begin(true);
        attempt(true, lock);
      }
      if (!outcome) withdraw(lock);
      control.end();
      control.leave();
    }

    void serve() {
      Lock lock(pipeline_.threads_.mutex);
      for (;;) {
        while (!running_ && !pipeline_.closing_) changed_.wait(lock);
        if (!running_) return;
        run(lock);
        pipeline_.end_oldest();
      }
    }

    Pipeline& pipeline_;
    u64 number_ = 0;
    bool running_ = false;
    bool cancelled_ = false;   // By the user.
    bool has_states_ = false;  // All of them.
    bool speculates_ = false;  // It has read a state from a run that had not ended.
    bool stale_ = false;
    bool sealed_ = false;  // The next run must wait for its end.
    Vector<u8> borrowed_;  // For each state.
    std::condition_variable changed_;
    std::thread thread_;
  };

  /// Notified when a run has ended.
  std::condition_variable changed;

  Pipeline(const PlanData& plan, u32 capacity) : plan_(plan), steps_(plan), threads_(plan) {
    while (count(flights_) < capacity) flights_.push_back(std::make_unique<Flight>(*this));
    holder_ = &flights_[0]->executor;
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() {
    Lock lock(threads_.mutex);
    cancel();
    closing_ = true;
    lock.unlock();
    for (const std::unique_ptr<Flight>& each : flights_) {
      each->changed_.notify_one();
      if (each->thread_.joinable()) each->thread_.join();
    }
  }

  Status start() {
    for (const std::unique_ptr<Flight>& each : flights_)
      each->thread_ = std::thread([&flight = *each] { flight.serve(); });
    STEPGRAPH_TRY(flights_[0]->fallback.states());
    return {};
  }

  Lock lock() { return Lock(threads_.mutex); }
  u32 capacity() const { return count(flights_); }
  /// Inputs are numbered from 0.
  Flight& flight(u64 number) { return *flights_[static_cast<std::size_t>(number % capacity())]; }

  // The rest needs the lock.

  u64 begun() const { return begun_; }
  u64 ended() const { return ended_; }

  /// Runs `flight(begun())`, whose inputs have been bound.
  void begin(const RunOptions& options) {
    Flight& next = flight(begun_);
    next.number_ = begun_++;
    next.cancelled_ = false;
    next.control.try_enter(RunControl::Phase::running);
    next.control.begin(options);
    next.control.tighten(options.timeout);
    next.begin(false);
    next.changed_.notify_one();
  }

  void cancel() {
    for (u64 number = ended_; number < begun_; ++number) {
      Flight& each = flight(number);
      each.cancelled_ = true;
      each.control.cancel();
      each.changed_.notify_one();
    }
    threads_.dispatch();
  }

 private:
  void end_oldest() {
    threads_.oldest = static_cast<u32>(++ended_ % capacity());
    flight(ended_).changed_.notify_one();
    threads_.dispatch();
    changed.notify_all();
  }

  const PlanData& plan_;
  OrderedSteps steps_;
  Vector<std::unique_ptr<Flight>> flights_;
  DeviceThreads threads_;
  Executor* holder_ = nullptr;  // Of the states, as the runs that have ended left them.
  u64 begun_ = 0;
  u64 ended_ = 0;
  bool closing_ = false;
};

}  // namespace stepgraph::detail
