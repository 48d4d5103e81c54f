// Figures, names and tables as reports write them.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/report/plan_view.hpp"

namespace stepgraph::detail::report {

template <class... Parts>
std::string words(const Parts&... parts) {
  std::string text;
  (write(text, parts), ...);
  return text;
}

inline bool continues_character(unsigned char byte) { return (byte & 0xC0U) == 0x80U; }

/// A user's text on one line, with nothing that a terminal would act on, cut after `most` bytes.
inline std::string printable(std::string_view text, std::size_t most = 200) {
  std::string safe;
  for (unsigned char last = 0; const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (safe.size() >= most + (continues_character(byte) ? 3 : 0)) return safe + "...";
    if (last == 0xC2 && byte >= 0x80 && byte < 0xA0) {  // UTF-8's second block of controls.
      safe.back() = '?';
    } else {
      safe += byte < ' ' || byte == 0x7F ? '?' : c;
    }
    last = byte;
  }
  return safe;
}

/// To three significant digits, in the largest unit that leaves a whole part.
inline std::string scaled(double value, double step, std::span<const std::string_view> units) {
  std::size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= step;
  const int decimals = value >= 99.95 || value == 0 ? 0 : value >= 9.995 ? 1 : 2;
  std::array<char, 320> digits{};
  const auto written = std::to_chars(digits.data(), digits.data() + digits.size(), value,
                                     std::chars_format::fixed, decimals);
  return words(std::string_view(digits.data(), written.ptr), " ", units[unit]);
}

inline std::string size_words(u64 bytes) {
  constexpr std::array<std::string_view, 5> units{"B", "KiB", "MiB", "GiB", "TiB"};
  return bytes < 1024 ? words(bytes, " B") : scaled(static_cast<double>(bytes), 1024, units);
}

inline std::string time_words(double microseconds) {
  constexpr std::array<std::string_view, 3> units{"us", "ms", "s"};
  return scaled(microseconds, 1000, units);
}

/// For a figure from `PlanView::price()`.
inline std::string price_words(const PlanView& plan, double price) {
  constexpr std::array<std::string_view, 3> energy{"uJ", "mJ", "J"};
  return plan.objective() == Objective::energy ? scaled(price, 1000, energy) : time_words(price);
}

inline std::string counted(u64 count, std::string_view noun) {
  return words(count, " ", noun, count == 1 ? "" : "s");
}

inline std::string_view kind_name(StepKind kind) {
  constexpr std::array<std::string_view, 5> names{"execute", "copy", "if", "while", "goto"};
  return names[static_cast<std::size_t>(kind)];
}

inline std::string_view placement_name(Placement placement) {
  constexpr std::array<std::string_view, 3> names{"cost", "priority", "random"};
  return names[static_cast<std::size_t>(placement)];
}

inline std::string list_words(std::span<const std::string> items, std::string_view last_joint) {
  std::string list;
  for (std::size_t left = items.size(); const std::string& item : items) {
    --left;
    list += words(printable(item, 40), left > 1 ? ", " : "", left == 1 ? last_joint : "");
  }
  return list;
}

/// The commonest first.
inline std::vector<std::pair<std::string_view, u32>> count_labels(Graph graph,
                                                                  std::span<const u32> operations) {
  std::map<std::string_view, u32> counts;
  for (const u32 id : operations) ++counts[graph.operation(id).label()];
  std::vector<std::pair<std::string_view, u32>> sorted(counts.begin(), counts.end());
  std::ranges::sort(sorted, {},
                    [](const auto& each) { return std::pair(~each.second, each.first); });
  return sorted;
}

/// As in "Conv x52, Relu x35, Gemm", in about `width` characters.
inline std::string label_words(Graph graph, std::span<const u32> operations,
                               std::size_t width = 56) {
  std::string text;
  std::size_t left = operations.size();
  for (const auto& [label, count] : count_labels(graph, operations)) {
    const std::string item = printable(label, 40) + (count > 1 ? words(" x", count) : "");
    if (!text.empty() && text.size() + item.size() > width) return words(text, " +", left, " more");
    text += words(text.empty() ? "" : ", ", item);
    left -= count;
  }
  return text;
}

inline std::string operand_name(Graph graph, std::optional<u32> id) {
  if (!id) return "scratch";
  const std::string_view name = graph.operand(*id).name();
  return name.empty() ? words("operand ", *id) : printable(name);
}

/// The end of a long name, where such names tend to differ.
inline std::string tail_of(const std::string& name) {
  if (name.size() <= 36) return name;
  std::size_t first = name.size() - 32;
  while (first < name.size() && continues_character(static_cast<unsigned char>(name[first])))
    ++first;
  return "..." + name.substr(first);
}

inline u64 copied_bytes(Graph graph, const CopyStep& copy) {
  return graph.operand(*copy.from().operand()).type().nominal_bytes();
}

/// What a step does, without its device.
inline std::string step_words(const PlanView& plan, const Step& step) {
  if (const auto copy = step.as<CopyStep>()) {
    return words(printable(plan.device_name(copy->from().device()), 40), " -> ",
                 printable(plan.device_name(copy->to().device()), 40), ", ",
                 size_words(copied_bytes(plan.graph(), *copy)), ": ",
                 tail_of(operand_name(plan.graph(), copy->from().operand())));
  }
  if (const auto branch = step.as<IfStep>()) return words("else to step ", branch->else_step());
  if (const auto loop = step.as<WhileStep>()) return words("on exit to step ", loop->exit_step());
  if (const auto jump = step.as<GotoStep>()) return words("step ", jump->target());
  return label_words(plan.graph(), step.operations());
}

using Row = std::vector<std::string>;

/// `sides` has `l` or `r` for each column.
inline std::string table(const std::vector<Row>& rows, std::string_view sides) {
  const auto width_of = [](const std::string& cell) {
    return cell.size() - static_cast<std::size_t>(std::ranges::count_if(cell, continues_character));
  };
  std::vector<std::size_t> widths(sides.size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = (std::max)(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - width_of(row[i]), ' ');
      text += sides[i] == 'r' ? words("  ", gap, row[i]) : words("  ", row[i], gap);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace stepgraph::detail::report
