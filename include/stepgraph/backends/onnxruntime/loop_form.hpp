// What ONNX's Loop does by itself, of the work of a `While`: it carries a condition, counts its
// trips, and ends at a trip count. A node for each of these costs as much as a small body.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "stepgraph/backends/operations.hpp"

namespace stepgraph::detail::ort {

inline bool is_scalar(Operand operand) {
  return operand.type().has_rank() && operand.type().rank() == 0;
}

inline bool is_single(Operand operand) {
  return operand.type().is_fixed() && operand.type().nominal_elements() == 1;
}

template <class T>
std::optional<T> constant_scalar(Operand operand) {
  if (!operand.is_constant() || !is_scalar(operand) ||
      operand.type().element_type() != element_type_of<T>)
    return std::nullopt;
  if constexpr (std::same_as<T, bool>) return operand.values()[0] != std::byte{0};
  return operand.values<T>()[0];
}

class LoopForm {
 public:
  /// What becomes of a carried value.
  enum class Role : u8 {
    carried,
    flag,     // It is the condition.
    counter,  // It is the index of the trip.
  };

  /// With `must_carry`, one value at least stays carried.
  LoopForm(OpView loop, bool must_carry) : loop_(loop), roles_(loop.carried_count()) {
    const std::optional<std::size_t> flag = find_flag();
    if (!flag) return;
    std::vector<Role> roles;
    for (std::size_t i = 0; i < roles_.size(); ++i)
      roles.push_back(i == *flag ? Role::flag : is_counter(i) ? Role::counter : Role::carried);
    const bool stacks = loop.outputs().size() > roles.size();
    if (std::ranges::count(roles, Role::carried) == 0 && (must_carry || !stacks)) return;
    roles_ = std::move(roles);
    first_ = loop.input(*flag);
    next_ = loop.body().outputs()[*flag];
    find_trip_counts();
    if (next_ && constant_scalar<bool>(*next_) == true) next_.reset();
    const std::optional<OpView> last = next_ ? producer(*next_) : std::nullopt;
    if (is(last, {"Reshape"}) && is_single(last->input(0))) next_ = last->input(0);
  }

  /// By position among the loop's inputs, or its outputs.
  Role role(std::size_t position) const {
    return position < roles_.size() ? roles_[position] : Role::carried;
  }
  /// Whether to make the first trip. Nothing if the loop's condition has to be computed, and then
  /// nothing else applies.
  std::optional<Operand> first_condition() const { return first_; }
  /// In the body: whether to go on, within the trip count. Nothing if it always does.
  std::optional<Operand> next_condition() const { return next_; }
  /// Constants, or inputs of the loop. The largest is the trip count.
  const std::vector<Operand>& trip_counts() const { return trip_counts_; }

 private:
  static bool is_unread(Operand operand) {
    return operand.use_count() == 0 && !operand.is_output();
  }

  static std::optional<std::size_t> position_in(Views<Operand> operands, Operand operand) {
    const auto found = std::ranges::find(operands.ids(), operand.id());
    if (found == operands.ids().end()) return std::nullopt;
    return static_cast<std::size_t>(found - operands.ids().begin());
  }

  std::optional<OpView> producer(Operand operand) const {
    const u32 id = loop_.model().data().operands[operand.id()].producer;
    return id == none ? std::nullopt : std::optional(loop_.model().operation(id));
  }

  std::optional<std::size_t> find_flag() const {
    const OpStep condition = loop_.condition();
    const std::optional<std::size_t> flag = position_in(condition.inputs(), condition.outputs()[0]);
    const bool is_only_a_flag = flag && *flag < roles_.size() && is_unread(loop_.output(*flag)) &&
                                is_unread(loop_.body().inputs()[*flag]);
    return is_only_a_flag ? flag : std::nullopt;
  }

  bool is_counter(std::size_t position) const {
    const Operand count = loop_.body().inputs()[position];
    const std::optional<OpView> sum = producer(loop_.body().outputs()[position]);
    return constant_scalar<i64>(loop_.input(position)) == 0 && is_unread(loop_.output(position)) &&
           is_scalar(count) && is(sum, {"Add"}) && sum->input(0) == count &&
           constant_scalar<i64>(sum->input(1)) == 1;
  }

  /// A condition that is `rest`, and that some count is below any of `limits`.
  struct Split {
    std::optional<Operand> rest{};
    std::vector<Operand> limits{};
  };

  template <class IsCount>
  std::optional<Split> split(Operand condition, const IsCount& is_count) const {
    const std::optional<OpView> op = producer(condition);
    Split result;
    if (is(op, {"And"})) result.rest = op->input(0);
    Operand below = result.rest ? op->input(1) : condition;
    for (bool more = true; more;) {
      const std::optional<OpView> either = producer(below);
      more = is(either, {"Or"});
      const std::optional<OpView> less = more ? either->producer(1) : either;
      if (!is(less, {"Less"}) || !is_count(less->input(0)) || !is_scalar(less->input(1)))
        return std::nullopt;
      result.limits.push_back(less->input(1));
      if (more) below = either->input(0);
    }
    return result;
  }

  void find_trip_counts() {
    const OpStep body = loop_.body();
    std::optional<Split> next = split(*next_, [&](Operand count) {
      const std::optional<std::size_t> position = position_in(body.outputs(), count);
      return position && role(*position) == Role::counter;
    });
    if (!next) return;
    for (Operand& limit : next->limits) {
      if (limit.is_constant()) continue;
      const std::optional<std::size_t> position = position_in(body.inputs(), limit);
      if (!position || *position < roles_.size() || !is_scalar(loop_.input(*position))) return;
      limit = loop_.input(*position);
    }
    if (!allow_the_first_trip(next->limits)) return;
    next_ = next->rest;
    trip_counts_ = std::move(next->limits);
  }

  /// A trip count holds for the first trip too, which the body's comparisons do not.
  bool allow_the_first_trip(const std::vector<Operand>& counts) const {
    if (std::ranges::any_of(counts, [](Operand each) { return constant_scalar<i64>(each) > 0; }))
      return true;
    const std::optional<Split> first =
        split(*first_, [](Operand count) { return constant_scalar<i64>(count) == 0; });
    return first && std::ranges::all_of(first->limits, [&](Operand limit) {
             return std::ranges::count(counts, limit) != 0;
           });
  }

  OpView loop_;
  std::vector<Role> roles_;
  std::optional<Operand> first_;
  std::optional<Operand> next_;
  std::vector<Operand> trip_counts_;
};

}  // namespace stepgraph::detail::ort
