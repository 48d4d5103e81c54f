// Where an operand's size, or its bound, first became unknown.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/report/words.hpp"

namespace stepgraph::detail::report {

/// Goes back from an operand through those that are as little known. It reads only types, so it
/// serves any set of operations.
class LostSizes {
 public:
  enum class What : u8 { size, bound };

  LostSizes(Graph graph, What what)
      : data_(graph.data()), what_(what), earlier_(data_.operands.size(), none) {
    for (u32 id = 0; id < count(data_.operations); ++id) {
      if (data_.operations[id].kind == OperationKind::ordinary) {
        link_ordinary(id);
      } else {
        link_control_flow(id);
      }
    }
  }

  /// The first operand on the way to this one that lacks its size, or its bound.
  u32 origin(u32 operand) {
    u32 first = operand;
    while (earlier_[first] != none) first = earlier_[first];
    while (operand != first) operand = std::exchange(earlier_[operand], first);
    return first;
  }

  /// Equal for origins that are alike, such as the same operation in each layer of a model.
  std::string kind_of(u32 operand) {
    const u32 first = origin(operand);
    const u32 id = maker_of(first);
    const u32 read = id == none ? first : first_with(data_.reads[id], Lack::named);
    return words(id == none ? role_of(first) : Operation(data_, id).label(), " ",
                 data_.operands[read == none ? first : read].type);
  }

  /// For operands of one kind, as in "was lost at operation 3 (NonZero -> 'found')".
  std::string cause(std::span<const u32> operands) {
    std::set<u32> origins;
    for (const u32 operand : operands) origins.insert(origin(operand));
    std::string first = origin_words(origin(operands[0]));
    if (origins.size() == 1) return first;
    return words(first, "; likewise in ", counted(origins.size() - 1, "other place"));
  }

  /// A device's words about the first of `operands`, with where their sizes were lost.
  std::string refusal(std::string_view text, std::span<const u32> operands) {
    const bool is_named = text.find(words(Operand(data_, operands[0]), " ")) != text.npos;
    return words(printable(text, 400), "; the size ",
                 is_named ? "" : "of " + typed(operands[0]) + ", ", cause(operands));
  }

 private:
  /// A dimension with a name is an input's, passed on. One with none was made on the way.
  enum class Lack : u8 { nothing, named, nameless };

  Lack lack(u32 operand) const {
    if (operand == none) return Lack::nothing;
    const TensorType& type = data_.operands[operand].type;
    Lack most = type.has_rank() ? Lack::nothing : Lack::nameless;
    for (std::size_t axis = 0; axis < type.rank(); ++axis) {
      const Dimension each = type.dimension(axis);
      if (what_ == What::size ? each.size() : each.maximum()) continue;
      most = (std::max)(most, each.name().empty() ? Lack::nameless : Lack::named);
    }
    return most;
  }

  u32 first_with(std::span<const u32> operands, Lack least) const {
    const auto found = std::ranges::find_if(operands, [&](u32 id) { return lack(id) >= least; });
    return found != operands.end() ? *found : none;
  }

  void link(u32 operand, u32 source) {
    const Lack own = lack(operand);
    if (own != Lack::nothing && earlier_[operand] == none && lack(source) >= own)
      earlier_[operand] = source;
  }

  void link_ordinary(u32 id) {
    for (const Lack least : {Lack::nameless, Lack::named}) {
      const u32 source = first_with(data_.reads[id], least);
      for (const u32 output : data_.writes[id]) link(output, source);
    }
  }

  void link_control_flow(u32 id) {
    const OperationRecord& operation = data_.operations[id];
    const std::span<const u32> arguments = data_.reads[id].subspan(data_.argument_offset(id));
    for (const u32 nested : {operation.first, operation.second}) {
      const GraphRecord& graph = data_.graphs[nested];
      for (std::size_t i = 0; i < graph.inputs.size(); ++i) link(graph.inputs[i], arguments[i]);
      if (operation.kind == OperationKind::while_loop && nested == operation.first) continue;
      for (std::size_t i = 0; i < graph.outputs.size(); ++i)
        link(data_.writes[id][i], graph.outputs[i]);
    }
  }

  /// The operation that writes an operand, or whose graph takes it. `none` for the model's own.
  u32 maker_of(u32 operand) const {
    const OperandRecord& record = data_.operands[operand];
    return record.producer != none ? record.producer : data_.graphs[record.graph].parent;
  }

  std::string_view role_of(u32 operand) const {
    return data_.operands[operand].role == OperandRole::state ? "state" : "input";
  }

  std::string origin_words(u32 first) const {
    const u32 id = maker_of(first);
    if (id == none) return words("is left open by ", role_of(first), " ", typed(first));
    std::string text = words("was lost at ", printable(data_.describe_operation(id)));
    const std::string_view name = data_.operations[id].name;
    if (!name.empty()) text += words(", named '", printable(name), "'");
    const u32 read = first_with(data_.reads[id], Lack::named);
    return read == none ? text : words(text, ", which reads ", typed(read));
  }

  std::string typed(u32 operand) const {
    return words("'", operand_name(Graph(data_), operand), "', ",
                 printable(to_string(data_.operands[operand].type)));
  }

  const GraphData& data_;
  What what_;
  std::vector<u32> earlier_;  // For each operand, the one from which it has its lack.
};

/// The operand that a refusal for want of fixed shapes, or of a rank, is about: the one that it
/// names, or else the first that is not fixed. `none` for any other refusal.
inline u32 unfixed_operand(Graph graph, u32 id, std::string_view refusal) {
  const auto says = [&](std::string_view part) { return refusal.find(part) != refusal.npos; };
  if (!says("fixed shape") && !says("known rank")) return none;
  u32 first = none;
  for (const Views<Operand> operands :
       {graph.operation(id).inputs(), graph.operation(id).outputs()}) {
    for (const Operand operand : operands) {
      if (!operand || operand.type().is_fixed()) continue;
      if (says(words(operand, " "))) return operand.id();
      if (first == none) first = operand.id();
    }
  }
  return first;
}

/// The temporaries that have no place in an arena, each once.
inline std::vector<u32> dynamic_temporaries(ScheduleView schedule) {
  std::vector<u32> operands;
  for (u32 index = 0; index < schedule.location_count(); ++index) {
    const Location location = schedule.location(index);
    if (location.kind() == LocationKind::dynamic_temporary && location.operand())
      operands.push_back(*location.operand());
  }
  std::ranges::sort(operands);
  operands.erase(std::ranges::unique(operands).begin(), operands.end());
  return operands;
}

/// Their count, and the `most` first kinds of place where they lost their bounds. Empty if there
/// are none.
STEPGRAPH_COLD inline std::string dynamic_section(const PlanView& plan, std::size_t most) {
  const std::vector<u32> operands = dynamic_temporaries(plan.schedule());
  if (operands.empty()) return {};
  LostSizes lost(plan.graph(), LostSizes::What::bound);
  std::map<std::string, std::size_t> known;
  std::vector<std::vector<u32>> kinds;
  for (const u32 operand : operands) {
    const auto [entry, is_new] = known.emplace(lost.kind_of(operand), kinds.size());
    if (is_new) kinds.emplace_back();
    kinds[entry->second].push_back(operand);
  }
  std::string text = words("\nDynamic temporaries: ", operands.size(), "\n");
  for (std::size_t shown = 0; const std::vector<u32>& all : kinds) {
    if (shown++ == most)
      return words(text, "  ... and ", counted(kinds.size() - most, "other cause"), "\n");
    text += words("  ", tail_of(operand_name(plan.graph(), all[0])),
                  all.size() > 1 ? words(" and ", all.size() - 1, " more") : "", ": the bound ",
                  lost.cause(all), "\n");
  }
  return text;
}

}  // namespace stepgraph::detail::report
