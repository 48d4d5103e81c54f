// The columns of a packing problem in CSV, and how a row's cells give a buffer.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/report/csv.hpp"
#include "stepgraph/solve/packing_problem.hpp"
#include "stepgraph/solve/validate_packing.hpp"

namespace stepgraph::detail::csv {

enum Field : u8 { id, lower, upper, size, alignment, offset, gaps, bank, uses };

inline constexpr std::array<std::string_view, 9> field_names{
    "id", "lower", "upper", "size", "alignment", "offset", "gaps", "bank", "uses"};

struct Header {
  std::array<u32, field_names.size()> columns{none, none, none, none, none, none, none, none, none};
  std::size_t width = 0;
  bool inclusive = false;  ///< MiniMalloc's `end` is the last moment of a life.
};

inline Result<Header> read_header(Rows& rows) {
  STEPGRAPH_TRY(rows.next());
  if (rows.cells().empty()) return Error(ErrorCode::invalid_argument, "the file is empty");
  Header header{.width = rows.cells().size()};
  for (u32 column = 0; column < header.width; ++column) {
    std::string name = lower_case(trimmed(rows.cells()[column]));
    header.inclusive = header.inclusive || name == "end";
    if (name == "buffer" || name == "buffer_id") name = "id";
    if (name == "begin" || name == "start") name = "lower";
    if (name == "end") name = "upper";
    for (std::size_t field = 0; field < field_names.size(); ++field) {
      if (name != field_names[field]) continue;
      if (header.columns[field] != none) return fault(rows.line(), "two columns give ", name);
      header.columns[field] = column;
    }
  }
  for (const Field field : {id, lower, upper, size}) {
    if (header.columns[field] != none) continue;
    return fault(rows.line(), "the header has no column \"", field_names[field],
                 "\"; the first row must name id, lower, upper and size");
  }
  return header;
}

/// Empty where the file, or this row, has no such column.
inline std::string_view cell_of(const Rows& rows, const Header& header, Field field) {
  const u32 column = header.columns[field];
  return column < rows.cells().size() ? std::string_view(rows.cells()[column]) : "";
}

/// What is wrong with the cell, or null.
inline const char* parse(std::string_view cell, u64& number) {
  cell = trimmed(cell);
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  const std::string_view rest = cell.substr(static_cast<std::size_t>(end - cell.data()));
  // Three zeros could be thousands.
  if (error == std::errc() && (rest.empty() || rest == ".0" || rest == ".00")) return nullptr;
  return error == std::errc::result_out_of_range
             ? " does not fit in 64 bits"
             : " is not a whole number from 0 up, in digits alone";
}

inline bool is_filled(const Rows& rows, const Header& header, Field field) {
  return !trimmed(cell_of(rows, header, field)).empty();
}

inline Status read_number(const Rows& rows, const Header& header, Field field, u64& number) {
  const std::string_view cell = trimmed(cell_of(rows, header, field));
  if (cell.empty()) return fault(rows.line(), field_names[field], " is missing");
  const char* problem = parse(cell, number);
  if (problem == nullptr) return {};
  return fault(rows.line(), field_names[field], " ", excerpt(cell), problem);
}

/// Two numbers with `separator` between them.
inline bool parse_pair(std::string_view text, char separator, u64& first, u64& second) {
  const std::size_t at = text.find(separator);
  return at != text.npos && parse(text.substr(0, at), first) == nullptr &&
         parse(text.substr(at + 1), second) == nullptr;
}

/// Spaces separate the gaps, each `LOWER-UPPER` or `LOWER-UPPER@FROM:TO`. Gives the first that is
/// neither, or nothing.
inline std::string_view parse_gaps(std::string_view cell, bool inclusive, std::vector<Gap>& list) {
  for (cell = trimmed(cell); !cell.empty(); cell = trimmed(cell)) {
    const std::string_view word = cell.substr(0, cell.find_first_of(" \t"));
    cell.remove_prefix(word.size());
    const std::size_t at = word.find('@');
    Gap& gap = list.emplace_back();
    if (!parse_pair(word.substr(0, at), '-', gap.lower, gap.upper)) return word;
    if (at != word.npos && !parse_pair(word.substr(at + 1), ':', gap.from, gap.to)) return word;
    if (inclusive && gap.upper++ == unlimited) return word;
  }
  std::ranges::sort(list, {}, [](const Gap& gap) { return std::pair(gap.lower, gap.upper); });
  return {};
}

inline std::string gaps_text(const std::vector<Gap>& list, bool inclusive) {
  std::string text;
  for (const Gap& gap : list) {
    if (gap.lower == gap.upper) continue;
    if (!text.empty()) text += ' ';
    text += std::to_string(gap.lower) + '-' + std::to_string(gap.upper - (inclusive ? 1 : 0));
    if (gap.from != gap.to) text += '@' + std::to_string(gap.from) + ':' + std::to_string(gap.to);
  }
  return text;
}

inline Result<Buffer> read_buffer(const Rows& rows, const Header& header) {
  const std::size_t line = rows.line();
  for (std::size_t column = header.width; column < rows.cells().size(); ++column) {
    if (rows.cells()[column].empty()) continue;
    return fault(line, "the row has more cells than the header's ", header.width);
  }
  Buffer buffer;
  STEPGRAPH_TRY(read_number(rows, header, lower, buffer.lower));
  STEPGRAPH_TRY(read_number(rows, header, upper, buffer.upper));
  STEPGRAPH_TRY(read_number(rows, header, size, buffer.size));
  if (is_filled(rows, header, alignment)) {
    STEPGRAPH_TRY(read_number(rows, header, alignment, buffer.alignment));
  }
  if (is_filled(rows, header, offset)) {
    STEPGRAPH_TRY(read_number(rows, header, offset, buffer.offset.emplace()));
  }
  if (is_filled(rows, header, uses)) STEPGRAPH_TRY(read_number(rows, header, uses, buffer.uses));
  if (is_filled(rows, header, bank)) {
    u64 number = 0;
    STEPGRAPH_TRY(read_number(rows, header, bank, number));
    if (number >= max_banks) return fault(line, "bank must be below ", max_banks);
    buffer.bank = static_cast<u32>(number);
  }
  const std::string_view bad =
      parse_gaps(cell_of(rows, header, gaps), header.inclusive, buffer.gaps);
  if (!bad.empty()) {
    return fault(line, "gap ", excerpt(bad),
                 " is not LOWER-UPPER or LOWER-UPPER@FROM:TO, in digits");
  }
  if (header.inclusive && buffer.upper++ == unlimited) return fault(line, "end is too large");
  if (buffer.alignment == 0) return fault(line, "alignment must be at least 1");
  if (const char* problem = shape_fault(buffer, 0)) return fault(line, "the buffer", problem);
  return buffer;
}

/// Makes `cells` say `buffer`, and leaves the spelling of each number that is right already.
inline void update_cells(std::vector<std::string>& cells, const Header& header,
                         const Buffer& buffer, u32 buffer_bank) {
  const auto update = [&](Field field, u64 number) {
    if (header.columns[field] == none) return;
    std::string& cell = cells[header.columns[field]];
    u64 old = 1;
    const bool defaults_to_1 = field == alignment || field == uses;
    const bool readable = trimmed(cell).empty() ? defaults_to_1 : parse(cell, old) == nullptr;
    if (!readable || old != number) cell = std::to_string(number);
  };
  // Under `end`, a life that ends at 0 can only be written as the empty life at 1.
  const u64 shift = header.inclusive && buffer.upper == 0 ? 1 : 0;
  update(lower, buffer.lower + shift);
  update(upper, buffer.upper + shift - (header.inclusive ? 1 : 0));
  update(size, buffer.size);
  update(alignment, buffer.alignment);
  update(uses, buffer.uses);
  update(bank, buffer_bank);
  if (header.columns[gaps] == none) return;
  std::string& cell = cells[header.columns[gaps]];
  std::vector<Gap> old;
  if (!parse_gaps(cell, header.inclusive, old).empty() || old != buffer.gaps) {
    cell = gaps_text(buffer.gaps, header.inclusive);
  }
}

}  // namespace stepgraph::detail::csv
