// Asking devices what they support.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/device/check_device.hpp"
#include "stepgraph/device/device_set.hpp"
#include "stepgraph/schedule/cost_table.hpp"

namespace stepgraph {
namespace detail {

template <class Op, class D>
constexpr DeviceProfile profile_of(const D& device) {
  static_assert(check_device<D, Op>());
  DeviceProfile profile;
  profile.name.append(device.name());
  profile.cpp_type.append(signature_with<D>());
  profile.takes_whole_steps = StepDevice<D, Op>;
  if constexpr (HasVersion<D>) profile.version.append(device.version());
  if constexpr (HasLaunchCost<D>) profile.launch = device.launch_cost();
  if constexpr (HasLink<D>) profile.link = device.link();
  if constexpr (HasCapacity<D>) profile.weight_capacity = device.weight_capacity();
  if constexpr (HasArenaCapacity<D>) profile.arena_capacity = device.arena_capacity();
  if constexpr (HasSpace<D>) {
    if (profile.link) {
      profile.space_identity = device.memory_space().identity();
      profile.banks = Vector<u64>(device.memory_space().banks());
      profile.largest_allocation = device.memory_space().largest_allocation();
      profile.allows_offsets = device.memory_space().allows_offsets();
    }
  }
  profile.allows_views = !HasStoredSize<D>;
  if constexpr (AnswersViews<D>) profile.allows_views = device.allows_views();
  profile.copies_within = CopiesWithin<D> && profile.link;
  if constexpr (HasHostCores<D>) profile.host_cores = static_cast<u32>(device.host_cores());
  if constexpr (HasPreference<D>) profile.preference = device.memory_preference();
  if constexpr (requires { device.driver_processor(); }) {
    profile.driver_processor.append(device.driver_processor());
  }
  if constexpr (requires { device.driver_type(); }) profile.cpp_type.append(device.driver_type());
  return profile;
}

constexpr Support no_control_flow() { return unsupported("does not run control flow itself"); }

template <class Op, class D>
constexpr Support answer(const D& device, OperationView<Op> operation) {
  if (operation.kind() == OperationKind::ordinary) return device.supports(operation);
  if constexpr (AnswersControlFlow<D, Op>) {
    return device.supports_control_flow(operation);
  } else {
    return no_control_flow();
  }
}

/// One for each operation. A device's error is thrown, for the library to record; without
/// exceptions it is the reason for refusing them all.
constexpr std::vector<Support> checked_answers(Result<std::vector<Support>> answers,
                                               std::size_t operations) {
  if (answers && answers->size() != operations) {
    answers = Error(ErrorCode::device_failed, "supports_model() gave ", answers->size(),
                    " answers for ", operations, " operations");
  }
#ifndef __cpp_exceptions
  if (!answers) return std::vector<Support>(operations, unsupported(answers.error().cause()));
#endif
  return std::move(answers).value();
}

/// Writes one device's answers into a table.
class AnswerSheet {
 public:
  constexpr AnswerSheet(const GraphData& data, CostTable& costs, std::size_t device)
      : data_(data), costs_(costs), device_(device), claimed_(data.operations.size()) {}

  /// Calls `answer(id)` in running order, for each operation that no earlier one has claimed.
  template <class Answer>
  constexpr void fill(const Answer& answer) {
    for (const GraphRecord& graph : data_.graphs) {
      for (const u32 id : graph.order) {
        if (!is_claimed(id)) record(id, answer(id));
      }
    }
  }

 private:
  constexpr bool is_claimed(u32 id) const { return claimed_[id] != 0; }

  constexpr void record(u32 id, const Support& support) {
    if (!support) {
      costs_.refuse(id, device_, support.reason().empty() ? "unsupported" : support.reason());
      return;
    }
    costs_.set_cost(id, device_, support.cost());
    if (support.claimed().empty()) return;
    const GraphRecord& graph = data_.graphs[data_.operations[id].graph];
    Vector<u32> members(1, id);
    for (const OperationIndex other : support.claimed()) {
      const u32 member = graph.first_operation + other.value();
      if (other.value() >= graph.order.size() ||
          (data_.operations[member].kind != OperationKind::ordinary &&
           !costs_.device(device_).takes_whole_steps)) {
        costs_.refuse(id, device_, "it claimed an operation that it cannot have");
        return;
      }
      members.push_back(member);
    }
    for (const u32 member : members) {
      if (member != id && !is_claimed(member)) costs_.set_cost(member, device_, Cost());
      claimed_[member] = 1;
    }
    costs_.add_group(device_, members);
  }

  const GraphData& data_;
  CostTable& costs_;
  std::size_t device_;
  Vector<u8> claimed_;
};

template <class Op, AnswersModelWith<Op, PrepareContext> D>
Result<std::vector<Support>> answer_model(const D& device, const Model<Op>& model,
                                          PrepareContext* context) {
  PrepareContext uncached;
  return device.supports_model(model, context != nullptr ? *context : uncached);
}

template <class Op, class D>
constexpr Result<std::vector<Support>> answer_model(const D& device, const Model<Op>& model,
                                                    PrepareContext* /*context*/) {
  return device.supports_model(model);
}

template <class Op, class D>
constexpr void ask(const Model<Op>& model, const D& device, std::size_t index, CostTable& costs,
                   [[maybe_unused]] PrepareContext* context = nullptr) {
  AnswerSheet sheet(model.data(), costs, index);
  [[maybe_unused]] const std::size_t operations = model.graph().operation_count();
  if constexpr (AnswersModel<D, Op>) {
    const std::vector<Support> all =
        checked_answers(answer_model(device, model, context), operations);
    sheet.fill([&](u32 id) {
      const bool may_take =
          StepDevice<D, Op> || model.operation(id).kind() == OperationKind::ordinary;
      if (may_take) return all[id];  // GCC 12 cannot evaluate this as `?:`.
      return no_control_flow();
    });
  } else {
    sheet.fill([&](u32 id) { return answer(device, model.operation(id)); });
  }
  if constexpr (AsksScratch<D, Op> || AnswersInPlace<D, Op>) {
    for (u32 id = 0; id < operations; ++id) {
      if (!costs.supports(id, index) || model.operation(id).kind() != OperationKind::ordinary)
        continue;
      if constexpr (AsksScratch<D, Op>) {
        costs.set_scratch_bytes(id, index, device.scratch_bytes(model.operation(id)));
      }
      if constexpr (AnswersInPlace<D, Op>) {
        costs.set_in_place(id, index, device.in_place(model.operation(id)));
      }
    }
  }
}

}  // namespace detail

/// Asks every device about every operation, in running order.
template <class Op, class... Held>
constexpr CostTable ask(const Model<Op>& model, const DeviceSet<Held...>& devices) {
  detail::Vector<DeviceProfile> profiles;
  for (std::size_t index = 0; index < devices.size(); ++index) {
    devices.visit(index, [&](const auto& one) { profiles.push_back(detail::profile_of<Op>(one)); });
  }
  CostTable costs(model.graph().operation_count(), profiles);
  for (std::size_t index = 0; index < devices.size(); ++index) {
    devices.visit(index, [&](const auto& one) { detail::ask(model, one, index, costs); });
  }
  return costs;
}

}  // namespace stepgraph
