// Runs the scheduler during constant evaluation, and keeps its answer in arrays.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/device/ask.hpp"
#include "stepgraph/static/make_tables.hpp"

namespace stepgraph::detail {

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
  u32 steps = 0, calls = 0, slots = 0, uses = 0, ids = 0, banks = 0, barriers = 0;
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
  CostTable costs = stepgraph::ask(model, DeviceSet<Ds...>{Ds{}...});
  return static_schedule(model.data(), costs, options);
}

template <auto MakeModel, auto MakeOptions, class Op, class... Ds>
constexpr Measures measure() {
  const Result<Model<Op>> model = as_result(MakeModel());
  if (!model) return refusal(model.error());
  const Result<Schedule> made = schedule_on<Op, Ds...>(*model, MakeOptions());
  if (!made) return refusal(made.error());
  const GraphData& data = model->data();
  const ScheduleData& records = made->records();
  const Pools pools = pools_of(data);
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
          .barriers = count(barriers_of(records)),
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
  std::array<u32, Of.barriers> barriers;
  std::array<u64, Of.banks> bank_sizes;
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
constexpr Baked<Op, Of> evaluate() {
  const Result<Model<Op>> model = as_result(MakeModel());
  const Result<Schedule> made = schedule_on<Op, Ds...>(*model, MakeOptions());
  const ScheduleData& records = made->records();
  const Pools pools = pools_of(model->data());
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
          to_array<Of.barriers>(barriers_of(records)),
          to_array<Of.banks>(bank_sizes_of(records)),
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

template <class Op>
Op op_of_model(const Result<Model<Op>>&);

template <auto MakeModel>
using OpOf = decltype(op_of_model(as_result(MakeModel())));

template <bool Planned, Reason Why>
struct PlanningFailedBecause {
  static_assert(Planned, "stepgraph: this plan cannot be made; the reason is in the type's name");
  static constexpr bool planned = Planned;
};

template <auto MakeModel, auto MakeOptions, class... Ds>
struct Measured {
  using Op = OpOf<MakeModel>;
  static constexpr Measures measures = measure<MakeModel, MakeOptions, Op, Ds...>();
  static constexpr bool planned = PlanningFailedBecause<measures.planned, measures.reason>::planned;
};

/// See tables.hpp.
template <auto MakeModel, auto MakeOptions, class... Ds>
struct CompiledTables {
  using Op = OpOf<MakeModel>;
  static_assert((check_device<Ds, Op>() && ...));
  static_assert(Measured<MakeModel, MakeOptions, Ds...>::planned);
  static constexpr Measures measures = Measured<MakeModel, MakeOptions, Ds...>::measures;
  static constexpr auto baked = evaluate<measures, MakeModel, MakeOptions, Op, Ds...>();

  static constexpr auto ops = baked.ops;
  static constexpr u32 inputs = measures.inputs;
  static constexpr u32 outputs = measures.outputs;
  static constexpr const auto& slots = baked.slots;
  static constexpr const auto& calls = baked.calls;
  static constexpr const auto& uses = baked.uses;
  static constexpr const auto& barriers = baked.barriers;
  static constexpr auto banks = baked.bank_sizes;
  static constexpr u64 alignment = baked.spaces[0].preference.alignment;
  static constexpr bool has_banks = measures.has_banks;
  static constexpr const auto& operands = baked.operands;
  static constexpr auto numbers = baked.numbers;
  static constexpr auto scales = baked.scales;
  static constexpr auto zero_points = baked.zero_points;
  alignas(constant_alignment) static constexpr auto constants = baked.constants;
  static constexpr auto characters = baked.characters;
  static constexpr auto names = baked.names;
  static constexpr const auto& initial = baked.initial;
  static constexpr const auto& op_of = baked.op_of;
  static constexpr const auto& max_trips = baked.max_trips;
};

}  // namespace stepgraph::detail
