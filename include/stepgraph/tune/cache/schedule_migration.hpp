// Fits a saved schedule to its model, when another release imported that to other operations.
//
// The two lists of operations are in the file's order, and differ by what was folded. They are
// aligned as two texts are. Each operation that is in both keeps its device, and the search places
// the rest.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/schedule/nodes.hpp"

namespace stepgraph::detail::tune {

/// What a schedule says of one operation.
struct SavedOperation {
  std::string name{};                        // Empty in the files of release 0.1.
  std::vector<std::optional<Cost>> costs{};  // For each device.
  std::optional<u32> device{};  // Nothing if a device took the control flow around it whole.
};

/// Its type, and the end of its first result's name. Any bytes are fine.
inline std::string saved_name(Operation operation) {
  const std::string_view result = operation.output(0) ? operation.output(0).name() : "";
  std::string name(concat(operation.label().substr(0, 32), " ",
                          result.substr(result.size() - std::min<std::size_t>(result.size(), 96))));
  std::ranges::replace_if(name, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return name;
}

class Aligner {
 public:
  Aligner(const std::vector<SavedOperation>& saved, Graph graph, const CostTable& answers)
      : saved_(saved),
        graph_(graph),
        answers_(answers),
        first_interpreted_(static_cast<std::size_t>(
            std::ranges::find(saved, std::optional(interpreted), &SavedOperation::device) -
            saved.begin())) {
    for (u32 id = 0; id < graph.operation_count(); ++id)
      names_.push_back(saved_name(graph.operation(id)));
  }

  /// For each of the model's operations, its position among the saved ones, or `none`.
  std::vector<u32> align() const {
    const std::size_t present = names_.size();
    std::vector<u32> positions(present, none);
    if (saved_.empty()) return positions;
    std::vector<std::vector<Move>> moves(saved_.size() + 1);
    std::vector<i64> scores(present + 1, unreached);
    std::vector<i64> before(present + 1, unreached);
    for (std::size_t row = 0; row <= saved_.size(); ++row, scores.swap(before)) {
      const auto [first, last] = band(row);
      const auto above = [&, range = band(row == 0 ? 0 : row - 1)](std::size_t column) {
        return row != 0 && column >= range.first && column <= range.second ? before[column]
                                                                           : unreached;
      };
      for (std::size_t column = first; column <= last; ++column) {
        const std::array<i64, 3> ways{
            row != 0 && column != 0 ? above(column - 1) + likeness(row - 1, column - 1) : unreached,
            row != 0 ? above(column) - gap_penalty(row - 1, column) : unreached,
            column != first ? scores[column - 1] : unreached};
        const auto* best = std::ranges::max_element(ways);
        scores[column] = row == 0 && column == 0 ? 0 : *best;
        moves[row].push_back(static_cast<Move>(best - ways.begin()));
      }
    }
    for (std::size_t row = saved_.size(), column = present; row != 0 && column != 0;) {
      const Move move = moves[row][column - band(row).first];
      if (move != Move::added) --row;
      if (move != Move::dropped) --column;
      if (move == Move::kept) positions[column] = static_cast<u32>(row);
    }
    return positions;
  }

 private:
  enum class Move : u8 { kept, dropped, added };
  static constexpr i64 unreached = (std::numeric_limits<i64>::min)() / 2;

  /// The first and the last column of a row. A long model is searched only near the diagonal.
  std::pair<std::size_t, std::size_t> band(std::size_t row) const {
    const u64 reach = 4 + ((u64{1} << 24U) / saved_.size());
    const auto diagonal = [&](u64 at) { return at * names_.size() / saved_.size(); };
    return {diagonal(row) - (std::min)(diagonal(row), reach),
            std::min<u64>(diagonal(row + 1) + reach, names_.size())};
  }

  bool may_share_graph(std::size_t position, std::size_t id) const {
    const bool is_nested = graph_.data().operations[id].graph != 0;
    return saved_[position].device ? !is_nested || position > first_interpreted_ : is_nested;
  }

  /// For a saved operation that would have stood just before this one.
  i64 gap_penalty(std::size_t position, std::size_t id) const {
    const Vector<OperationRecord>& operations = graph_.data().operations;
    if (id < names_.size() && operations[id].follows_folded && may_share_graph(position, id))
      return 0;
    const bool ends_graph =
        id == names_.size() || (id != 0 && operations[id].graph != operations[id - 1].graph);
    return ends_graph ? 4 : 6;
  }

  /// With no names, the costs and the devices' refusals are all that tell operations apart.
  i64 likeness(std::size_t position, std::size_t id) const {
    const SavedOperation& saved = saved_[position];
    const bool is_ordinary = graph_.data().operations[id].kind == OperationKind::ordinary;
    if (!saved.name.empty()) return saved.name == names_[id] ? 100 : -100;
    if (saved.device == interpreted && is_ordinary) return -100;
    if (!may_share_graph(position, id)) return -100;
    i64 score = 1;
    for (u32 device = 0; device < answers_.device_count(); ++device) {
      if (saved.costs[device].has_value() != answers_.supports(id, device)) continue;
      const u64 then = saved.costs[device].value_or(Cost()).time().picoseconds();
      const u64 now = saved.costs[device] ? answers_.cost(id, device).time().picoseconds() : 0;
      score += then == now ? 3 : (std::max)(then, now) / 4 < (std::min)(then, now) ? 2 : 1;
    }
    return score;
  }

  const std::vector<SavedOperation>& saved_;
  Graph graph_;
  const CostTable& answers_;
  std::size_t
      first_interpreted_;  // Up to this one, an operation with a device is in the main graph.
  std::vector<std::string> names_;
};

/// `positions` come from `Aligner`. An operation leaves its saved device only if it must.
inline Result<Partition> partition_as_saved(const std::vector<SavedOperation>& saved,
                                            std::span<const u32> positions,
                                            const Compiler& compiler, CostTable costs) {
  const Graph graph = compiler.graph();
  const Cost dear = Duration::from_microseconds(1e6);
  for (u32 device = 0; device < costs.device_count(); ++device) {
    DeviceProfile& profile = costs.device(device);
    profile.launch = Duration::from_microseconds(1);
    if (profile.link) profile.link = Link{profile.launch, 1e15};
    for (u32 id = 0; id < graph.operation_count(); ++id) {
      if (!costs.supports(id, device)) continue;
      const std::optional<u32> kept =
          positions[id] != none ? saved[positions[id]].device : std::nullopt;
      if (kept == interpreted && is_interpretable(graph.data(), id)) {
        costs.refuse(id, device, "it was interpreted");
      } else {
        costs.set_cost(id, device, kept && kept != device ? dear : Cost());
      }
    }
  }
  CompileInput by_cost = compiler.input();
  by_cost.options.schedule.placement = Placement::cost;
  by_cost.options.schedule.objective = Objective::latency;
  return Compiler(std::move(by_cost)).partition(costs);
}

}  // namespace stepgraph::detail::tune
