// One random model on random devices, run a few times in random ways against the plain interpreter.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/schedule/lower_bound.hpp"
#include "stepgraph/schedule/validate.hpp"
#include "stepgraph/testing/random_model.hpp"
#include "stepgraph/testing/test_device.hpp"
#include "support/fuzzing.hpp"

namespace random_test {

namespace sg = stepgraph;
using namespace stepgraph::testing;

/// How often each interesting thing has happened.
using Tally = std::map<std::string, std::uint64_t>;

inline void expect(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

using support::chosen_seeds;

class Trial {
 public:
  Trial(std::uint64_t seed, Tally& tally) : dice_(seed), tally_(tally) {}

  /// Throws what it finds wrong.
  void run() {
    make_devices();
    if (!compile()) return;
    sg::Execution execution = plan_->make_execution();
    if (dice_.one_in(2)) supply_arenas(execution);
    if (dice_.one_in(8)) execution.reserve().value();
    if (dice_.one_in(8)) execution.begin_burst().value();
    for (int run = 0; run < 4; ++run) {
      run_once(execution);
      if (!dice_.one_in(12)) continue;
      execution.release_memory().value();
      returned_.clear();
    }
  }

  const std::optional<sg::ExecutionPlan>& plan() const { return plan_; }

 private:
  struct Returned {
    Value value;
    std::span<const std::byte> bytes;  // In the library's memory.
    sg::Memory memory;                 // Or else in the caller's.
  };

  void note(const std::string& what, std::uint64_t times = 1) { tally_[what] += times; }

  RandomModelOptions model_options() {
    return {.operations = dice_.one_in(10) ? 30 : 10,
            .nesting = dice_.between(0, 2),
            .dynamic_shapes = !dice_.one_in(3),
            .states = dice_.one_in(2),
            .side_effects = dice_.one_in(4),
            .objects = dice_.one_in(6)};
  }

  /// The fallback device has to hold the whole model, so it joins no memory with a capacity.
  void share_memory(const TestDeviceOptions& first, TestDeviceOptions& second) {
    if (!first.own_memory || !second.own_memory || second.name == "1") return;
    second.space = first.space;
    second.header_bytes = first.header_bytes;
    note("shared spaces");
  }

  /// A capacity would have to hold them wherever the operations run.
  std::vector<sg::Resident> choose_residents() {
    std::vector<sg::Resident> residents;
    const sg::Graph graph = random_.model.graph();
    for (std::size_t i = 0; i < graph.inputs().size() + graph.outputs().size(); ++i) {
      const std::size_t device = dice_.below(devices_.size());
      const bool is_input = i < graph.inputs().size();
      const std::size_t position = is_input ? i : i - graph.inputs().size();
      const sg::Operand operand = (is_input ? graph.inputs() : graph.outputs())[position];
      const bool is_limited = std::ranges::any_of(devices_, [](const TestDevice& each) {
        return each.options().arena_capacity != sg::unlimited;
      });
      if (!dice_.one_in(4) || is_limited || !devices_[device].options().own_memory ||
          operand.type().element_type() == sg::ElementType::object) {
        continue;
      }
      residents.push_back(
          {std::string(is_input ? operand.name() : graph.output_name(position)), device});
      note("resident arguments");
    }
    return residents;
  }

  void make_devices() {
    for (int left = dice_.between(1, 4); left > 0; --left) {
      TestDeviceOptions options = random_device_options(dice_, std::to_string(left), left == 1);
      if (left == 1 && options_.objects) options.whole_steps = options.control_flow = true;
      if (!devices_.empty() && dice_.one_in(3)) share_memory(devices_.back().options(), options);
      devices_.emplace_back(options, witness_);
    }
  }

  std::uint64_t failures() const {
    std::uint64_t total = 0;
    for (const TestDevice& device : devices_) total += device.failures();
    return total;
  }

  /// Returns whether the device is the fallback.
  bool inject(const std::vector<Fault::Site>& sites) {
    const std::size_t victim = dice_.below(devices_.size());
    fault_ = {.site = dice_.pick(sites),
              .after = dice_.one_in(2) ? 0 : dice_.below(6),
              .times = dice_.one_in(4) ? sg::unlimited : 1,
              .throws = dice_.one_in(3)};
    devices_[victim].fail(fault_);
    return victim + 1 == devices_.size();
  }

  void recover() {
    for (const TestDevice& device : devices_) device.recover();
  }

  bool compile() {
    sg::CompileOptions options{.schedule = {.placement = sg::Placement(dice_.below(3)),
                                            .seed = dice_.next(),
                                            .overlap = dice_.one_in(4),
                                            .views = !dice_.one_in(8),
                                            .in_place = !dice_.one_in(8),
                                            .reorder = !dice_.one_in(8),
                                            .placement_effort = 20'000,
                                            .packing_effort = 20'000,
                                            .resident = choose_residents()},
                               .fallback = !dice_.one_in(3)};
    if (options.schedule.overlap && options.schedule.seed % 2 == 0) {
      options.schedule.objective = sg::Objective::throughput;
    }
    if (dice_.one_in(6)) options.schedule.banks = {dice_.below(200), sg::unlimited};
    sg::Devices<TestOp> set;
    for (const TestDevice& device : devices_) set.push_back(device.device());
    const bool hits_fallback =
        dice_.one_in(3) && inject({Fault::prepare, Fault::prepare, Fault::allocate, Fault::upload});
    const sg::Result<sg::ExecutionPlan> plan = sg::compile(random_.model, set, options);
    recover();
    if (!plan && failures() != 0 && (hits_fallback || !options.fallback)) return false;
    plan_ = plan.value();
    expect(plan_->fallbacks().size() == failures(), "a fallback in compiling is miscounted");
    note("plans made without a device", failures());
    sg::validate(plan_->graph(), plan_->costs(), plan_->schedule()).value();
    check_prices();
    survey();
    return true;
  }

  void check_prices() const {
    using sg::detail::Goal;
    const sg::ScheduleView schedule = plan_->schedule();
    // A bound allows for steps that run a fraction of a time, but not for how each is rounded.
    const auto is_bounded = [&](Goal goal, sg::Duration price) {
      return sg::detail::lower_bound(plan_->graph().data(), plan_->costs(), sg::Objective::latency,
                                     goal, schedule.records().slots) <= price.picoseconds() + 1000;
    };
    expect(schedule.period() <= schedule.latency(), "the period is above the latency");
    expect(is_bounded(Goal::period, schedule.period()), "the period is below its bound");
    expect(is_bounded(Goal::latency, schedule.latency()), "the latency is below its bound");
    expect(is_bounded(Goal::sum, schedule.estimate().time()), "the sum is below its bound");
  }

  void survey() {
    const sg::ScheduleView schedule = plan_->schedule();
    std::set<std::uint32_t> used;
    for (std::uint32_t index = 0; index < schedule.step_count(); ++index) {
      const sg::Step step = schedule.step(index);
      if (step.device()) used.insert(*step.device());
      const bool nested = step.source_model().value() != 0;
      if (step.as<sg::IfStep>()) note(nested ? "nested branches" : "branches");
      if (step.as<sg::WhileStep>()) note(nested ? "nested loops" : "loops");
      if (const auto copy = step.as<sg::CopyStep>()) {
        if (step.device() && copy->from().space() == copy->to().space()) note("copies within");
        note(copy->appends() ? "stacks" : step.device() ? "device copies" : "host copies");
      }
      for (const std::uint32_t id : step.operations()) {
        const bool control = plan_->graph().operation(id).kind() != sg::OperationKind::ordinary;
        if (control && step.device()) note("control flow taken whole");
      }
    }
    if (used.size() > 1) note(schedule.overlaps() ? "overlapping plans" : "split plans");
    for (std::uint32_t index = 0; index < schedule.location_count(); ++index) {
      const sg::Location location = schedule.location(index);
      if (location.kind() == sg::LocationKind::dynamic_temporary) note("dynamic temporaries");
      if (location.device() && location.bank() != 0 &&
          !plan_->costs().device(*location.device()).allows_offsets)
        note("whole buffers");
      if (location.kind() == sg::LocationKind::state && location.device()) note("device states");
      if (!location.operand()) continue;
      const sg::TensorType& type = plan_->graph().operand(*location.operand()).type();
      if (type.element_type() == sg::ElementType::object) note("objects");
      if (!type.has_rank()) note("unknown ranks");
      if (location.alias_of()) note(location.device() ? "aliases on devices" : "aliases");
      if (location.alias_of() && !type.is_fixed()) note("aliases of bounded size");
      if (location.overlaps()) note("overlaps");
      if (location.bank() != 0) note("slower banks");
    }
    for (std::uint32_t group = 0; group < plan_->costs().group_count(); ++group) note("groups");
  }

  void supply_arenas(sg::Execution& execution) {
    const sg::ScheduleView schedule = plan_->schedule();
    arena_ =
        sg::Memory::allocate(schedule.bank_bytes(0), schedule.arena_preference().alignment).value();
    execution.set_arena(arena_).value();
  }

  const TestDevice* holder_of(const sg::Memory& memory) const {
    for (const TestDevice& device : devices_) {
      if (device.holds(memory)) return &device;
    }
    return nullptr;
  }

  /// On the host or, now and then, in any device's own memory.
  sg::Memory memory_with(const Value& value) {
    const TestDevice device = dice_.pick(devices_);
    if (device.options().own_memory && dice_.one_in(2)) return device.store(value);
    const std::vector<std::byte> bytes = value.bytes();
    const sg::Memory memory = sg::Memory::allocate(bytes.size() + 8).value();
    std::copy(bytes.begin(), bytes.end(), memory.data() + 8);
    return memory.region(8, bytes.size()).value();
  }

  Value value_in(const sg::Memory& memory, sg::ElementType element, const sg::Shape& shape) const {
    const TestDevice* holder = holder_of(memory);
    return holder != nullptr ? holder->load(memory, element, shape)
                             : Value::read(element, shape, memory.data());
  }

  void hold(const sg::Memory& memory) {
    foreign_.insert(memory.is_on_host() ? memory.data() : memory.handle());
    if (memory.is_on_host()) return;
    has_device_arguments_ = true;
    note("arguments in device memory");
  }

  void bind_input(sg::Execution& execution, std::size_t position) {
    const sg::TensorType& type = random_.input_types[position];
    Returned input{.value = random_value(type, dice_), .bytes = {}, .memory = {}};
    bool fed_back = false;
    for (const Returned& output : returned_) {
      if (output.value.element != type.element_type() || !type.allows(output.value.shape)) continue;
      if (dice_.one_in(3)) continue;
      input = output;
      fed_back = true;
    }
    note("outputs fed back", fed_back ? 1 : 0);
    if (!fed_back) input.memory = memory_with(input.value);
    if (input.memory) hold(input.memory);
    if (input.memory && input.memory.is_on_host() && dice_.one_in(2)) {
      input.bytes = {input.memory.data(), input.value.bytes().size()};
    }
    if (input.memory && input.bytes.data() == nullptr) {
      execution.set_input(position, input.memory, input.value.shape).value();
    } else {
      foreign_.insert(input.bytes.data());
      execution.set_input(position, input.bytes, input.value.shape).value();
    }
    inputs_.push_back(input);
  }

  /// Returns the caller's memory, if it gives one.
  sg::Memory bind_output(sg::Execution& execution, std::size_t position, Value room) {
    if (!dice_.one_in(3)) {
      execution.unset_output(position).value();
      return {};
    }
    room.items.assign(room.items.size() + dice_.below(3), 5);
    sg::Memory memory = memory_with(room);
    hold(memory);
    if (memory.is_on_host() && dice_.one_in(2)) {
      execution.set_output(position, sg::detail::bytes_in(memory)).value();
    } else {
      execution.set_output(position, memory).value();
    }
    return memory;
  }

  Expected bind(sg::Execution& execution) {
    inputs_.clear();
    foreign_.clear();
    has_device_arguments_ = !plan_->options().schedule.resident.empty();
    std::vector<Value> values;
    for (std::size_t i = 0; i < random_.input_types.size(); ++i) {
      bind_input(execution, i);
      values.push_back(inputs_.back().value);
    }
    Expected expected = evaluate(random_.model, values, states_);
    outputs_.clear();
    for (std::size_t i = 0; i < expected.outputs.size(); ++i) {
      outputs_.push_back(bind_output(execution, i, expected.outputs[i]));
    }
    witness_->exempt(foreign_, plan_->graph());
    return expected;
  }

  sg::Status compute(sg::Execution& execution) {
    std::ranges::fill(sg::detail::bytes_in(arena_), std::byte{0xA5});
    const sg::RunOptions options{.timing = dice_.one_in(10)};
    const sg::Status status =
        dice_.one_in(20) ? execution.start({}, options).value().wait() : execution.compute(options);
    recover();
    for (const std::string& complaint : witness_->take_complaints()) expect(false, complaint);
    return status;
  }

  void run_once(sg::Execution& execution) {
    const Expected expected = bind(execution);
    const std::uint64_t failed_before = failures();
    const std::uint64_t fallbacks_before = execution.fallback_count();
    const bool hits_fallback =
        dice_.one_in(3) && inject({Fault::run, Fault::run, Fault::run, Fault::upload,
                                   Fault::download, Fault::allocate, Fault::make_state});
    const sg::Status status = compute(execution);
    if (failures() == failed_before) {
      sg::Status(status).value();
      for (const sg::Fallback& fallback : execution.fallbacks()) {
        expect(false, "a fallback hides a failure: " + fallback.cause.message());
      }
    } else if (status) {
      for (const sg::Fallback& fallback : execution.fallbacks()) {
        note(fallback.scope == sg::Fallback::Scope::step ? "steps redone" : "models redone");
      }
      // Memory is asked for generously at first, so the library may get by with less.
      expect(fault_.site == Fault::allocate || execution.fallback_count() > fallbacks_before,
             "a failure went unnoticed");
    } else {
      expect(hits_fallback || !must_survive(), "no fallback: " + status.error().message());
      const Journal partial = witness_->take_journal();
      expect(partial.size() <= expected.journal.size() &&
                 std::equal(partial.begin(), partial.end(), expected.journal.begin()),
             "a failed run repeated a side effect");
      note("runs after an error");
      compute(execution).value();
    }
    check(execution, expected);
  }

  /// A device that cannot copy or allocate may hold the only copy of a state or an argument.
  bool must_survive() const {
    if (!plan_->options().fallback || options_.side_effects) return false;
    if (fault_.site == Fault::run || fault_.site == Fault::make_state) return true;
    return !has_device_arguments_ && plan_->graph().state_count() == 0;
  }

  void check(sg::Execution& execution, const Expected& expected) {
    expect(witness_->take_journal() == expected.journal, "the side effects are wrong");
    for (const Returned& input : inputs_) {
      const Value& given = input.value;
      expect(given == (input.memory ? value_in(input.memory, given.element, given.shape)
                                    : Value::read(given.element, given.shape, input.bytes.data())),
             "an input was written");
    }
    returned_.clear();
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const Value& wanted = expected.outputs[i];
      const std::string name = "output " + std::to_string(i);
      expect(execution.output_shape(i).value() == wanted.shape, name + " has the wrong shape");
      Returned output{.value = wanted, .bytes = {}, .memory = outputs_[i]};
      if (!output.memory) output.bytes = execution.output(i).value();
      expect(wanted == (output.memory
                            ? value_in(output.memory, wanted.element, wanted.shape)
                            : Value::read(wanted.element, wanted.shape, output.bytes.data())),
             name + " is wrong");
      if (wanted.items.empty()) note("empty outputs");
      returned_.push_back(output);
    }
    states_ = expected.states;
    for (std::size_t i = 0; i < states_.size() && dice_.one_in(2); ++i) {
      expect(execution.state_shape(i).value() == states_[i].shape, "a state has the wrong shape");
      expect(states_[i] == Value::read(states_[i].element, states_[i].shape,
                                       execution.state(i).value().data()),
             "a state is wrong");
    }
    note("side effects", expected.journal.size());
    note("loops without trips", expected.loops_without_trips);
    for (const TestDevice& device : devices_) note("reruns for room", device.reruns());
  }

  Dice dice_;
  Tally& tally_;
  RandomModelOptions options_ = model_options();
  RandomModel random_ = random_model(dice_, options_);
  std::shared_ptr<Witness> witness_ = std::make_shared<Witness>();
  std::vector<TestDevice> devices_;
  std::optional<sg::ExecutionPlan> plan_;
  Fault fault_;
  sg::Memory arena_;
  std::vector<Value> states_;
  // Of the run in hand:
  std::vector<Returned> inputs_;
  std::vector<sg::Memory> outputs_;
  std::set<const void*> foreign_;
  bool has_device_arguments_ = false;
  std::vector<Returned> returned_;  // By the run before.
};

}  // namespace random_test
