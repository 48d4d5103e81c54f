// An execution, or a stream, as `run` and `check` use it.
#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "console.hpp"
#include "planning.hpp"
#include "values.hpp"

namespace cli {

/// It tells the user of every fallback, once for each cause. Outputs are numbered as in the model's
/// file, with those that feed states.
class Runner {
  /// Calls `function` with the stream, once there is one, and otherwise with the execution.
  template <class Function>
  auto with_either(const Function& function) {
    return stream_ ? function(*stream_) : function(execution_);
  }

 public:
  Runner(const sg::ExecutionPlan& plan, const Signature& signature, const DeviceList& devices,
         const Settings& settings, std::string subject = {})
      : plan_(plan),
        devices_(devices),
        timeout_seconds_(settings.timeout_seconds),
        subject_(std::move(subject)),
        execution_(plan.make_execution()) {
    std::map<std::string, std::string> state_of;
    for (const std::string& given : settings.states) {
      const auto [input, output] = split_pair(given, "--state", "INPUT=OUTPUT");
      state_of.emplace(output, input);
    }
    for (std::size_t next = 0; const std::string& name : signature.outputs) {
      outputs_.push_back(state_of.contains(name) ? Output{.state = state_of[name]}
                                                 : Output{.position = next++});
    }
    tell(plan.fallbacks());
  }

  void bind(const std::vector<Tensor>& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      accepted(execution_.set_input(i, inputs[i].memory(), inputs[i].shape()));
    }
  }

  /// The other states stay as they are.
  void set_states(const NamedValues& given) {
    for (std::size_t i = 0; i < plan_.graph().state_count(); ++i) {
      const auto value = given.find(plan_.graph().state(i).name());
      if (value == given.end()) continue;
      const Tensor& state = value->second;
      accepted(with_either(
          [&](auto& each) { return each.set_state(i, state.values(), state.shape()); }));
    }
  }

  /// From now on, inputs go through `push()` and `pop()`.
  sg::Stream& open_stream() { return stream_.emplace(plan_.make_stream().value()); }

  /// The stream must have room.
  void push(const std::vector<Tensor>& inputs) {
    std::vector<sg::StreamInput> values;
    for (const Tensor& input : inputs)
      values.emplace_back(values.size(), input.memory(), input.shape());
    accepted(stream_->try_push(values, limited({})));
    pushed_.emplace_back();
  }

  void pop() {
    const sg::Status status = *stream_->pop();
    tell(stream_->fallbacks());
    judge(status, pushed_.front().milliseconds());
    pushed_.pop_front();
  }

  /// Returns the milliseconds that it took. The timeout is longer by `setup_ms`.
  double compute(const sg::RunOptions& options = {}, double setup_ms = 0) {
    const Stopwatch watch;
    const sg::Status status = execution_.compute(limited(options, setup_ms));
    const double milliseconds = watch.milliseconds();
    tell(execution_.fallbacks());
    judge(status, milliseconds, setup_ms);
    return milliseconds;
  }

  bool feeds_state(std::size_t i) const { return !outputs_[i].state.empty(); }

  Tensor output(std::size_t i) {
    const Output& wanted = outputs_[i];
    const sg::Graph graph = plan_.graph();
    return with_either([&](auto& each) {
             if (wanted.state.empty()) {
               return Tensor::copy(graph.outputs()[wanted.position].type().element_type(),
                                   each.output_shape(wanted.position).value(),
                                   each.output(wanted.position).value());
             }
             std::size_t index = 0;
             while (graph.state(index).name() != wanted.state) ++index;
             return Tensor::copy(graph.state(index).type().element_type(),
                                 each.state_shape(index).value(), each.state(index).value());
           })
        .value();
  }

  /// Those that were left out of the plan, or that failed in the last run.
  std::set<std::uint32_t> failed_devices() const {
    std::set<std::uint32_t> failed;
    for (const auto fallbacks :
         {plan_.fallbacks(), stream_ ? stream_->fallbacks() : execution_.fallbacks()}) {
      for (const sg::Fallback& each : fallbacks) failed.insert(each.device);
    }
    return failed;
  }

  sg::Execution& execution() { return execution_; }
  std::uint64_t fallbacks() const {
    return plan_.fallbacks().size() + execution_.fallback_count() +
           (stream_ ? stream_->fallback_count() : 0);
  }
  const std::vector<std::string>& causes() const { return causes_; }

 private:
  struct Output {
    std::size_t position = 0;  // Among the plan's outputs, unless it is...
    std::string state{};       // ...the next value of this.
  };

  sg::RunOptions limited(sg::RunOptions options, double setup_ms = 0) const {
    if (timeout_seconds_)
      options.timeout = std::chrono::duration<double>(*timeout_seconds_ + (setup_ms / 1000));
    return options;
  }

  void judge(const sg::Status& status, double milliseconds, double setup_ms = 0) const {
    // Nothing looks at the clock after the last operation.
    if (timeout_seconds_ && milliseconds - setup_ms > 1000 * *timeout_seconds_) {
      throw Failure(exit_failed,
                    text("the run missed its deadline of --timeout ", *timeout_seconds_,
                         ", and ended after ", milliseconds / 1000, " s"));
    }
    sg::Status(status).value();
  }

  void tell(std::span<const sg::Fallback> fallbacks) {
    for (const sg::Fallback& fallback : fallbacks) {
      const std::string cause = describe(fallback, devices_);
      if (causes_.size() == 16 || std::ranges::count(causes_, cause) != 0) continue;
      note(subject_ + cause);
      causes_.push_back(cause);
    }
  }

  const sg::ExecutionPlan& plan_;
  const DeviceList& devices_;
  std::optional<double> timeout_seconds_;
  std::string subject_;
  sg::Execution execution_;
  std::optional<sg::Stream> stream_;
  std::deque<Stopwatch> pushed_;  // For each input in flight.
  std::vector<Output> outputs_;
  std::vector<std::string> causes_;
};

}  // namespace cli
