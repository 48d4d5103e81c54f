// Runs the scheduler during constant evaluation, and keeps its answer in arrays.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/device/ask.hpp"
#include "stepgraph/schedule/fit.hpp"

namespace stepgraph::detail {

/// An operand's type, as places in the pools below.
struct OperandFacts {
  SourceOperandIndex source{};
  ElementType element = ElementType::opaque;
  bool has_rank = false;
  bool fixed = false;
  u64 length = 0;
  Range sizes{};  // The maxima follow them.
  Range scales{};
  Range zero_points{};
  std::int32_t axis = 0;
  const void* referenced = nullptr;  // A constant is here, or else...
  u32 copied_at = none;              // ...in `constants`.
};

/// All that running needs besides the schedule and the operations.
template <template <class> class Array>
struct Pools {
  Array<OperandFacts> operands{};
  Array<i64> numbers{};
  Array<float> scales{};
  Array<std::int32_t> zero_points{};
  Array<std::byte> constants{};
  Array<char> characters{};
  Array<Range> names{};    // Of the inputs, the outputs and the states, in `characters`.
  Array<u32> initial{};    // For each state: an operand, or `none`.
  Array<u32> op_of{};      // For each operation.
  Array<u64> max_trips{};  // Likewise.
};

inline constexpr u32 constant_alignment = 16;

template <class T, class Items>
constexpr Range append_to(Vector<T>& pool, const Items& items) {
  const u32 begin = count(pool);
  for (const auto& item : items) pool.push_back(item);
  return {begin, count(pool)};
}

constexpr bool same_bytes(const ConstantRecord& a, const ConstantRecord& b) {
  return a.length == b.length && a.copied == b.copied;
}

/// Equal constants are held once: a model that is used twice brings its own twice.
constexpr void add_operands(const GraphData& data, Pools<Owned>& pools) {
  Vector<u32> copied_at(data.constants.size(), none);
  for (u32 index = 0; index < count(data.constants); ++index) {
    const ConstantRecord& constant = data.constants[index];
    if (constant.copied.empty()) continue;
    u32 first = 0;
    while (first < index && !same_bytes(data.constants[first], constant)) ++first;
    if (first == index) {
      pools.constants.resize(
          static_cast<u32>(round_up(count(pools.constants), constant_alignment)));
      copied_at[index] = append_to(pools.constants, constant.copied).begin;
    }
    copied_at[index] = copied_at[first];
  }
  for (const OperandRecord& operand : data.operands) {
    const TensorType& type = operand.type;
    OperandFacts facts{operand.source, type.element_type(), type.has_rank(), type.is_fixed()};
    facts.length = type.max_bytes().value_or(0);
    facts.sizes = append_to(pools.numbers, type.shape());
    append_to(pools.numbers, type.maxima());
    facts.scales = append_to(pools.scales, type.quantization().scales);
    facts.zero_points = append_to(pools.zero_points, type.quantization().zero_points);
    facts.axis = type.quantization().axis;
    if (operand.constant != none) {
      facts.referenced = data.constants[operand.constant].referenced;
      facts.copied_at = copied_at[operand.constant];
    }
    pools.operands.push_back(facts);
  }
}

constexpr Pools<Owned> pools_of(const GraphData& data) {
  Pools<Owned> pools;
  add_operands(data, pools);
  const auto add_name = [&](const Text& name) {
    pools.names.push_back(append_to(pools.characters, name.view()));
  };
  for (const u32 id : data.graphs[0].inputs) add_name(data.operands[id].name);
  for (const Text& name : data.graphs[0].output_names) add_name(name);
  for (const StateRecord& state : data.states) {
    add_name(data.operands[state.current].name);
    pools.initial.push_back(state.initial);
  }
  for (const OperationRecord& operation : data.operations) {
    pools.op_of.push_back(operation.op);
    pools.max_trips.push_back(operation.max_trips);
  }
  return pools;
}

/// What a run-time plan can do and a static one cannot.
constexpr Status check_static(const GraphData& data, const ScheduleData& records) {
  for (const SlotRecord& slot : records.slots) {
    const bool held =
        slot.kind == LocationKind::dynamic_temporary || slot.kind == LocationKind::state;
    if (!held || data.operands[slot.operand].type.max_bytes()) continue;
    return Error(ErrorCode::unsupported, "a static plan needs a maximum for every dimension, but ",
                 data.describe_operand(slot.operand), " is ", data.operands[slot.operand].type);
  }
  return {};
}

/// Text that a compiler prints when it is a template argument.
struct Reason {
  char text[240]{};  // NOLINT(modernize-avoid-c-arrays): only this is printed as a string
};

/// The result of the first evaluation.
struct Measures {
  bool planned = false;
  bool has_banks = false;  // The options state them, and the user holds them.
  Reason reason{};
  u32 inputs = 0, outputs = 0, states = 0, ops = 0;
  u32 steps = 0, calls = 0, slots = 0, uses = 0, ids = 0, banks = 0;
  u32 operands = 0, operations = 0, numbers = 0, scales = 0, zero_points = 0, constants = 0,
      characters = 0;
};

constexpr Measures refusal(const Error& error) {
  Measures measures;
  const std::string_view cause = error.cause();
  for (std::size_t i = 0; i < cause.size() && i + 1 < sizeof(Reason); ++i) {
    const char c = cause[i];
    measures.reason.text[i] = c == '\n' ? ';' : c;
    if (c == '\'') measures.reason.text[i] = '`';
  }
  return measures;
}

template <class Op>
constexpr Result<Model<Op>> as_result(Model<Op>&& model) {
  return std::move(model);
}
template <class Op>
constexpr Result<Model<Op>> as_result(Result<Model<Op>>&& model) {
  return std::move(model);
}

template <class Op, class... Ds>
constexpr Result<Schedule> schedule_on(const Model<Op>& model, const ScheduleOptions& options) {
  if (options.overlaps())
    return Error(ErrorCode::unsupported, "a static plan cannot overlap steps");
  const DeviceSet<Ds...> devices{Ds{}...};
  CostTable costs = stepgraph::ask(model, devices);
  for (u32 device = 0; device < costs.device_count(); ++device) {
    costs.device(device).takes_whole_steps = false;
  }
  return stepgraph::schedule(model.graph(), costs, options);
}

template <auto MakeModel, auto MakeOptions, class Op, class... Ds>
constexpr Measures measure() {
  const Result<Model<Op>> model = as_result(MakeModel());
  if (!model) return refusal(model.error());
  const Result<Schedule> made = schedule_on<Op, Ds...>(*model, MakeOptions());
  if (!made) return refusal(made.error());
  const GraphData& data = model->data();
  const ScheduleData& records = made->records();
  if (const Status fit = check_static(data, records); !fit) return refusal(fit.error());
  const Pools<Owned> pools = pools_of(data);
  return {.planned = true,
          .has_banks = !MakeOptions().banks.empty(),
          .inputs = count(data.graphs[0].inputs),
          .outputs = count(data.graphs[0].outputs),
          .states = count(data.states),
          .ops = count(model->ops()),
          .steps = count(records.steps),
          .calls = count(records.calls),
          .slots = count(records.slots),
          .uses = count(records.uses),
          .ids = count(records.ids),
          .banks = count(records.banks),
          .operands = count(data.operands),
          .operations = count(data.operations),
          .numbers = count(pools.numbers),
          .scales = count(pools.scales),
          .zero_points = count(pools.zero_points),
          .constants = count(pools.constants),
          .characters = count(pools.characters)};
}

template <std::size_t Size, class T>
constexpr std::array<T, Size> to_array(const Vector<T>& items) {
  std::array<T, Size> result{};
  for (std::size_t i = 0; i < Size; ++i) result[i] = items[i];
  return result;
}

/// The result of the second evaluation.
template <class Op, Measures Of>
struct Baked {
  std::array<Op, Of.ops> ops;
  std::array<StepRecord, Of.steps> steps;
  std::array<CallRecord, Of.calls> calls;
  std::array<SlotRecord, Of.slots> slots;
  std::array<Use, Of.uses> uses;
  std::array<u32, Of.ids> ids;
  std::array<SpaceRecord, 1> spaces;
  std::array<BankRecord, Of.banks> banks;
  std::array<OperandSlots, Of.operands> operand_slots;
  u32 queues;
  Prices prices;
  std::array<OperandFacts, Of.operands> operands;
  std::array<i64, Of.numbers> numbers;
  std::array<float, Of.scales> scales;
  std::array<std::int32_t, Of.zero_points> zero_points;
  std::array<std::byte, Of.constants> constants;
  std::array<char, Of.characters> characters;
  std::array<Range, Of.inputs + Of.outputs + Of.states> names;
  std::array<u32, Of.states> initial;
  std::array<u32, Of.operations> op_of;
  std::array<u64, Of.operations> max_trips;
};

template <class Op, std::size_t... Each>
constexpr std::array<Op, sizeof...(Each)> copy_ops([[maybe_unused]] const std::vector<Op>& ops,
                                                   std::index_sequence<Each...> /*each*/) {
  return {ops[Each]...};
}

template <Measures Of, auto MakeModel, auto MakeOptions, class Op, class... Ds>
constexpr Baked<Op, Of> bake() {
  const Result<Model<Op>> model = as_result(MakeModel());
  const Result<Schedule> made = schedule_on<Op, Ds...>(*model, MakeOptions());
  const ScheduleData& records = made->records();
  const Pools<Owned> pools = pools_of(model->data());
  return {copy_ops(model->ops(), std::make_index_sequence<Of.ops>()),
          to_array<Of.steps>(records.steps),
          to_array<Of.calls>(records.calls),
          to_array<Of.slots>(records.slots),
          to_array<Of.uses>(records.uses),
          to_array<Of.ids>(records.ids),
          to_array<1>(records.spaces),
          to_array<Of.banks>(records.banks),
          to_array<Of.operands>(records.operand_slots),
          records.queues,
          records.prices,
          to_array<Of.operands>(pools.operands),
          to_array<Of.numbers>(pools.numbers),
          to_array<Of.scales>(pools.scales),
          to_array<Of.zero_points>(pools.zero_points),
          to_array<Of.constants>(pools.constants),
          to_array<Of.characters>(pools.characters),
          to_array<Of.inputs + Of.outputs + Of.states>(pools.names),
          to_array<Of.states>(pools.initial),
          to_array<Of.operations>(pools.op_of),
          to_array<Of.operations>(pools.max_trips)};
}

}  // namespace stepgraph::detail
