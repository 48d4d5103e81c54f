// Devices that compute real values and report made-up times, and small models for them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/stepgraph.hpp"
#include "stepgraph/tune/calibration_options.hpp"

namespace simulation {

namespace sg = stepgraph;

/// `<` tests the first element against `amount`. Any other letter adds `amount` and its second
/// input, if it has one. `!` also has a side effect.
struct Op {
  char letter = 'a';
  std::int8_t amount = 1;

  std::string_view label() const { return {&letter, 1}; }
  bool has_side_effects() const { return letter == '!'; }
  std::vector<std::byte> encode() const {
    return {std::bit_cast<std::byte>(letter), std::bit_cast<std::byte>(amount)};
  }
};

using Values = std::vector<float>;
using Times = std::map<char, double>;  // In microseconds.

/// What a device claims, what it really takes, and what has been done to it.
struct Chip {
  std::string name{};
  std::string version = "1";
  Times claimed{};
  Times real{};
  double launch = 0;
  double fused = 1;  // The share of its time that a `b` takes straight after an `a`.
  bool groups = false;
  bool fails = false;
  std::function<double()> noise = [] { return 1.0; };

  int runs = 0;
  int effects = 0;
  int compilations = 0;
  std::size_t longest_input = 0;
  std::shared_ptr<int> steps = std::make_shared<int>();  // Each prepared step holds it.
  long most_steps = 0;
};

inline Values apply(const Op& op, Values values, std::span<const float> addend) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] += static_cast<float>(op.amount) + (addend.empty() ? 0 : addend[i]);
  }
  return values;
}

inline sg::Support answer(const Chip& chip, sg::OperationView<Op> op) {
  if (!chip.claimed.contains(op->letter)) return sg::unsupported("lacks it");
  sg::Support support = sg::costs(sg::Duration::from_microseconds(chip.claimed.at(op->letter)));
  if (chip.groups && op->letter == 'a' && op.consumers().size() == 1) {
    support.claim(op.consumers()[0].index());
  }
  return support;
}

/// Takes whole steps, and saves each as its operations' amounts. It trusts what it gets back.
struct Stepper {
  Chip* chip;

  struct Step {
    Chip* chip;
    sg::StepModel<Op> model;
    std::vector<std::byte> amounts;
    std::shared_ptr<int> alive;

    sg::Status run(sg::Request& request) const {
      ++chip->runs;
      if (chip->fails) return sg::Error(sg::ErrorCode::device_failed, "overheated");
      std::map<std::uint32_t, Values> values;
      for (std::size_t i = 0; i < request.input_count(); ++i) {
        const auto given = request.input(i).values<float>();
        values[model.inputs()[i].id()].assign(given.begin(), given.end());
        chip->longest_input = std::max(chip->longest_input, given.size());
      }
      const double time = compute(values);
      for (std::size_t i = 0; i < request.output_count(); ++i) {
        const Values& result = values.at(model.outputs()[i].id());
        if (request.output(i).element_type() == sg::ElementType::boolean) {
          request.output(i).values<bool>()[0] = result[0] < 0;
        } else {
          std::ranges::copy(result,
                            request.resize_output(i, {result.size()})->values<float>().begin());
        }
      }
      request.report_device_time(sg::Duration::from_microseconds(time * chip->noise()));
      return {};
    }

    double compute(std::map<std::uint32_t, Values>& values) const {
      double time = chip->launch;
      char last = 0;
      std::size_t position = 0;
      for (const sg::OperationView<Op> op : model.operations()) {
        Op compiled{op->letter, std::bit_cast<std::int8_t>(amounts.at(position++))};
        if (op->letter == '<') compiled.amount = static_cast<std::int8_t>(-compiled.amount);
        values[op.output(0).id()] =
            apply(compiled, values.at(op.input(0).id()), op.input(1).values<float>());
        time += chip->real.at(op->letter) * (last == 'a' && op->letter == 'b' ? chip->fused : 1);
        chip->effects += op->has_side_effects() ? 1 : 0;
        last = op->letter;
      }
      return time;
    }
  };

  std::string_view name() const { return chip->name; }
  std::string_view version() const { return chip->version; }
  sg::Cost launch_cost() const { return sg::Duration::from_microseconds(1); }
  sg::Support supports(sg::OperationView<Op> op) const { return answer(*chip, op); }

  sg::Result<Step> prepare(sg::StepModel<Op> model, sg::PrepareContext& context) const {
    const auto operations = model.operations();
    if (chip->groups && operations[operations.size() - 1]->letter == 'a') {
      return sg::Error(sg::ErrorCode::device_failed, "was given half a group");
    }
    Step step{chip, model, {context.cached().begin(), context.cached().end()}, chip->steps};
    chip->most_steps = std::max(chip->most_steps, chip->steps.use_count() - 1);
    if (!step.amounts.empty()) return step;
    ++chip->compilations;
    for (const sg::OperationView<Op> op : operations) step.amounts.push_back(op->encode()[1]);
    context.save(step.amounts);
    return step;
  }
};

/// Runs operations singly, in its own memory. A copy really takes 30 us, and 1 us for 100 bytes.
struct Card {
  Chip* chip;
  sg::MemorySpace space{};

  std::string_view name() const { return chip->name; }
  sg::Support supports(sg::OperationView<Op> op) const { return answer(*chip, op); }
  sg::Link link() const { return {.bytes_per_microsecond = 1e6}; }
  const sg::MemorySpace& memory_space() const { return space; }
  sg::Result<sg::Memory> allocate(std::uint64_t bytes) const {
    const auto buffer = std::make_shared<std::vector<float>>((bytes / 4) + 1);
    return space.adopt({buffer, buffer->data()}, bytes);
  }
  sg::Status upload(sg::Request& request) const { return copy(request); }
  sg::Status download(sg::Request& request) const { return copy(request); }

  sg::Status run(const Op& op, sg::Request& request) const {
    const std::span<float> input = floats(request.input(0));
    std::ranges::copy(apply(op, {input.begin(), input.end()}, {}),
                      floats(request.output(0)).begin());
    request.report_device_time(sg::Duration::from_microseconds(chip->real.at(op.letter)));
    return {};
  }

 private:
  static std::span<float> floats(sg::ConstTensor tensor) {
    if (tensor.data() != nullptr)
      return {const_cast<float*>(tensor.values<float>().data()), tensor.length() / 4};
    return {static_cast<float*>(tensor.pool().handle()) + (tensor.offset() / 4),
            tensor.length() / 4};
  }
  static sg::Status copy(sg::Request& request) {
    std::ranges::copy(floats(request.input(0)), floats(request.output(0)).begin());
    const auto bytes = static_cast<double>(request.input(0).length());
    request.report_device_time(sg::Duration::from_microseconds(30 + (bytes / 100)));
    return {};
  }
};

inline sg::Devices<Op> devices(Chip& first, Chip& last) {
  return {Stepper{&first}, Stepper{&last}};
}

/// One operation for each letter, in a row. It adds their count to its input.
inline sg::Model<Op> chain(std::string_view letters, const sg::TensorType& type = sg::f32({4})) {
  sg::ModelBuilder<Op> builder;
  sg::OperandIndex value = builder.input("x", type);
  for (const char letter : letters) value = builder.add(Op{letter}, {value}, type);
  builder.output("y", value);
  return std::move(builder).finish().value();
}

/// Runs `chain(letters)` for as long as the first element is under 40.
inline sg::Model<Op> loop(std::string_view letters) {
  sg::ModelBuilder<Op> test;
  test.output("more", test.add(Op{'<', 40}, {test.input("x", sg::f32({4}))}, sg::tensor<bool>({})));
  sg::ModelBuilder<Op> builder;
  const sg::OperandIndex x = builder.input("x", sg::f32({4}));
  builder.output("y", builder.add_while(std::move(test).finish().value(), chain(letters), {x})[0]);
  return std::move(builder).finish().value();
}

/// The first element of the output, for an input of zeros.
inline float result_of(const sg::ExecutionPlan& plan) {
  const Values zeros(plan.graph().inputs()[0].type().nominal_elements());
  sg::Execution execution = plan.make_execution();
  execution.set_input(0, zeros).value();
  execution.compute().value();
  return execution.output<float>(0).value()[0];
}

/// A digit for each operation: its device.
inline std::string placement(const sg::Partition& parts) {
  std::string digits;
  for (std::uint32_t part = 0; part < parts.size(); ++part) {
    for (const std::uint32_t id : parts.operations(part)) {
      digits.resize(std::max<std::size_t>(digits.size(), id + 1), '-');
      if (parts.device(part) != sg::interpreted)
        digits[id] = static_cast<char>('0' + parts.device(part));
    }
  }
  return digits;
}

inline sg::CalibrationOptions simulated() { return {.clock = sg::CalibrationClock::devices}; }

inline bool mentions(std::span<const std::string> notes, std::string_view words) {
  return std::ranges::any_of(
      notes, [&](const std::string& note) { return note.find(words) != std::string::npos; });
}

}  // namespace simulation
