// Random models streamed through random devices, against the plain interpreter, one run at a time.
#include <algorithm>
#include <cstdint>
#include <deque>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "random/trial.hpp"
#include "support/catch.hpp"

namespace random_test {

class StreamTrial {
 public:
  StreamTrial(std::uint64_t seed, Tally& tally) : dice_(seed), tally_(tally) {}

  /// Throws what it finds wrong.
  void run() {
    const sg::ExecutionPlan plan = compile();
    witness_->exempt({}, plan.graph());
    const sg::StreamOptions options{.in_flight =
                                        std::min(static_cast<std::uint32_t>(dice_.below(6)),
                                                 plan.schedule().most_in_flight().value_or(6))};
    sg::Stream stream = plan.make_stream(options).value();
    for (int round = 0; round < 2; ++round) {
      for (int left = dice_.between(1, 9); left > 0; --left) {
        if (stream.size() == stream.capacity()) pop(stream);
        push(stream);
      }
      while (stream.size() != 0) pop(stream);
      for (const TestDevice& device : devices_) device.recover();
      check_ends(stream);
    }
    if (const auto bytes = plan.stream_bytes(options); bytes && failures() == 0 && !is_padded()) {
      expect(stream.allocated_bytes().value() <= *bytes, "it allocated more than was planned");
      ++tally_["bounded streams"];
    }
    // It is destroyed with these in flight.
    while (stream.size() < stream.capacity()) push(stream);
  }

 private:
  struct Pushed {
    std::vector<Value> inputs;
    bool may_stop = false;
  };
  struct Effects {
    Journal journal;
    bool whole = true;  // A run that failed has had only the first few.
  };

  sg::ExecutionPlan compile() {
    sg::Devices<TestOp> set;
    for (int left = dice_.between(1, 4); left > 0; --left) {
      devices_.emplace_back(random_device_options(dice_, std::to_string(left), left == 1),
                            witness_);
      set.push_back(devices_.back().device());
    }
    const sg::ScheduleOptions schedule{
        .placement = sg::Placement(dice_.below(3)),
        .seed = dice_.next(),
        .objective = dice_.one_in(2) ? sg::Objective::throughput : sg::Objective::latency,
        .overlap = dice_.one_in(2),
        .placement_effort = 20'000,
        .packing_effort = 20'000};
    return sg::compile(random_.model, set, {.schedule = schedule, .fallback = !dice_.one_in(3)})
        .value();
  }

  /// A test device's own memory takes more bytes for a tensor than the plan can know.
  bool is_padded() const {
    return random_.model.graph().state_count() != 0 &&
           std::ranges::any_of(devices_,
                               [](const auto& each) { return each.options().own_memory; });
  }

  std::uint64_t failures() const {
    std::uint64_t total = 0;
    for (const TestDevice& device : devices_) total += device.failures();
    return total;
  }

  void push(sg::Stream& stream) {
    if (dice_.one_in(6)) {
      const std::vector sites{Fault::run, Fault::run, Fault::upload, Fault::download};
      dice_.pick(devices_).fail({.site = dice_.pick(sites),
                                 .after = dice_.below(8),
                                 .times = dice_.one_in(6) ? sg::unlimited : 1});
    }
    Pushed& pushed = pushed_.emplace_back();
    std::vector<std::vector<std::byte>> bytes;
    std::vector<sg::StreamInput> inputs;
    for (const sg::TensorType& type : random_.input_types) {
      const Value& value = pushed.inputs.emplace_back(random_value(type, dice_));
      inputs.emplace_back(inputs.size(), bytes.emplace_back(value.bytes()), value.shape);
    }
    sg::RunOptions options;
    pushed.may_stop = dice_.one_in(12);
    if (pushed.may_stop)
      options.deadline = sg::Duration::from_microseconds(static_cast<double>(dice_.below(300)));
    stream.try_push(inputs, options).value();
    if (!dice_.one_in(30)) return;
    stream.cancel();
    for (Pushed& each : pushed_) each.may_stop = true;
  }

  void pop(sg::Stream& stream) {
    const sg::Status status = stream.pop().value();
    const Expected expected = evaluate(random_.model, pushed_.front().inputs, states_);
    const bool may_fail = pushed_.front().may_stop || failures() != 0;
    pushed_.pop_front();
    effects_.push_back({expected.journal, status.has_value()});
    expect(stream.fallback_count() == 0 || failures() != 0, "a fallback hides a failure");
    if (!status) {
      expect(may_fail, "an input failed: " + status.error().message());
      ++tally_[expected.states.empty() ? "failures" : "failures with states"];
      return;
    }
    for (std::size_t i = 0; i < expected.outputs.size(); ++i) {
      const Value& wanted = expected.outputs[i];
      expect(stream.output_shape(i).value() == wanted.shape &&
                 wanted == Value::read(wanted.element, wanted.shape, stream.output(i)->data()),
             "output " + std::to_string(i) + " is wrong");
    }
    for (const sg::Fallback& fallback : stream.fallbacks()) {
      const bool whole = fallback.scope == sg::Fallback::Scope::model;
      if (!expected.states.empty()) ++tally_[whole ? "models redone" : "steps redone"];
    }
    states_ = expected.states;
  }

  static bool explains(std::span<const Effects> runs, std::span<const Journal::value_type> seen) {
    if (runs.empty()) return seen.empty();
    const Journal& journal = runs[0].journal;
    for (std::size_t length = 0;; ++length) {
      const bool may_end = length == journal.size() || !runs[0].whole;
      if (may_end && explains(runs.subspan(1), seen.subspan(length))) return true;
      if (length == journal.size() || length == seen.size() || seen[length] != journal[length])
        return false;
    }
  }

  void check_ends(sg::Stream& stream) {
    const Journal seen = witness_->take_journal();
    expect(explains(std::exchange(effects_, {}), seen), "the side effects are wrong");
    tally_["side effects"] += seen.size();
    for (std::size_t i = 0; i < states_.size(); ++i) {
      expect(stream.state_shape(i).value() == states_[i].shape &&
                 states_[i] == Value::read(states_[i].element, states_[i].shape,
                                           stream.state(i).value().data()),
             "a state is wrong");
    }
    for (const std::string& complaint : witness_->take_complaints()) expect(false, complaint);
  }

  Dice dice_;
  Tally& tally_;
  RandomModel random_ = random_model(dice_, {.operations = 10,
                                             .nesting = dice_.between(0, 2),
                                             .dynamic_shapes = !dice_.one_in(3),
                                             .states = !dice_.one_in(3),
                                             .side_effects = dice_.one_in(3),
                                             .objects = false});
  std::shared_ptr<Witness> witness_ = std::make_shared<Witness>();
  std::vector<TestDevice> devices_;
  std::deque<Pushed> pushed_;
  std::vector<Value> states_;
  std::vector<Effects> effects_;
};

TEST_CASE("random graphs in a stream match single runs in order") {
  const auto [first, all] = chosen_seeds();
  const std::uint64_t end = first + ((all - first + 2) / 3);
  Tally tally;
  for (std::uint64_t seed = first; seed < end; ++seed) {
    std::string failure;
    try {
      StreamTrial(seed, tally).run();
    } catch (const std::exception& error) {
      failure = error.what();
    }
    INFO("seed " << seed << ": " << failure);
    REQUIRE(failure.empty());
  }
  if (end < first + 300) return;
  for (const char* event : {"bounded streams", "failures", "failures with states", "models redone",
                            "side effects", "steps redone"}) {
    INFO(event);
    CHECK(tally[event] != 0);
  }
}

}  // namespace random_test
