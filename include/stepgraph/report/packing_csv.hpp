// Reads and writes packing problems in MiniMalloc's CSV form, as people and spreadsheets save it.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>
#include <vector>

#include <range/v3/view/zip.hpp>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/report/csv.hpp"
#include "stepgraph/solve/pack/check_pins.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph {

/// Buffers, and the id of each.
struct PackingTable {
  std::vector<std::string> ids;
  std::vector<Buffer> buffers;
  /// The text that was read. Writing takes the columns from it, and each id's other cells.
  std::string source = "id,lower,upper,size";
};

inline constexpr std::size_t max_packing_csv_bytes = std::size_t{1} << 30U;

namespace detail::csv {

inline constexpr std::size_t max_rows = 10'000'000;

/// A cell that starts with one of these is a formula to a spreadsheet.
inline constexpr std::string_view formula_starts = "=+-@\t\r";

enum Field : u8 { id, lower, upper, size, alignment, offset, gaps };

inline constexpr std::array<std::string_view, 7> field_names{"id",        "lower",  "upper", "size",
                                                             "alignment", "offset", "gaps"};

struct Header {
  std::array<u32, field_names.size()> columns{none, none, none, none, none, none, none};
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
  if (header.inclusive && buffer.upper++ == unlimited) return fault(line, "end is too large");
  if (buffer.lower > buffer.upper) return fault(line, "the buffer ends before it starts");
  if (buffer.alignment == 0) return fault(line, "alignment must be at least 1");
  if (is_filled(rows, header, gaps)) return fault(line, "gaps in a lifetime are not supported");
  return buffer;
}

/// Whether the id, after any apostrophes, would be a formula. A negative integer is harmless.
inline bool needs_apostrophe(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('\''), name.size()));
  if (name.empty() || formula_starts.find(name.front()) == name.npos) return false;
  return name.front() != '-' || name.find_first_not_of("0123456789", 1) != name.npos;
}

inline std::string_view id_of(const Rows& rows, const Header& header) {
  std::string_view name = cell_of(rows, header, id);
  if (name.starts_with('\'') && needs_apostrophe(name)) name.remove_prefix(1);
  return name;
}

/// For each id, the text from its row on.
inline Result<std::unordered_map<std::string, std::string_view>> index_rows(Rows rows,
                                                                            const Header& header) {
  std::unordered_map<std::string, std::string_view> index;
  for (;;) {
    const std::string_view rest = rows.rest();
    STEPGRAPH_TRY(rows.next());
    if (rows.cells().empty()) return index;
    index.emplace(id_of(rows, header), rest);
  }
}

/// Makes `cells` say `buffer`, and leaves the spelling of each number that is right already.
inline void update_cells(std::vector<std::string>& cells, const Header& header,
                         const Buffer& buffer) {
  const auto update = [&](Field field, u64 number) {
    if (header.columns[field] == none) return;
    std::string& cell = cells[header.columns[field]];
    u64 old = 1;
    const bool readable = trimmed(cell).empty() ? field == alignment : parse(cell, old) == nullptr;
    if (!readable || old != number) cell = std::to_string(number);
  };
  // Under `end`, a life that ends at 0 can only be written as the empty life at 1.
  const u64 shift = header.inclusive && buffer.upper == 0 ? 1 : 0;
  update(lower, buffer.lower + shift);
  update(upper, buffer.upper + shift - (header.inclusive ? 1 : 0));
  update(size, buffer.size);
  update(alignment, buffer.alignment);
}

}  // namespace detail::csv

/// Reads UTF-8 text with the columns `id`, `lower`, `upper`, `size` and optionally `alignment` and
/// `offset`, in any order and letter case. An error names the line, or the ids of pins that cannot
/// be kept. docs/packing.md gives the forms and limits.
inline Result<PackingTable> read_packing_csv(std::string_view text) {
  namespace csv = detail::csv;
  if (text.size() > max_packing_csv_bytes) {
    return Error(ErrorCode::limit_exceeded, "the file is larger than 1 GiB");
  }
  if (text.find('\0') != text.npos) {
    return Error(ErrorCode::invalid_argument, "the file is binary or UTF-16; save it as UTF-8 CSV");
  }
  csv::Rows rows(text);
  const Result<csv::Header> header = csv::read_header(rows);
  if (!header) return header.error();

  PackingTable table;
  std::uint64_t total = 0;
  std::unordered_map<std::string, std::size_t> lines;
  for (;;) {
    STEPGRAPH_TRY(rows.next());
    if (rows.cells().empty()) break;
    if (lines.size() == csv::max_rows) return csv::too_many(rows.line(), csv::max_rows, " buffers");
    const Result<Buffer> buffer = csv::read_buffer(rows, *header);
    if (!buffer) return buffer.error();
    const std::string_view id = csv::id_of(rows, *header);
    if (id.empty()) return csv::fault(rows.line(), "id is missing");
    if (const auto [first, added] = lines.emplace(id, rows.line()); !added) {
      return csv::fault(rows.line(), "id ", csv::excerpt(id), " is also on line ", first->second);
    }
    if (table.ids.size() > 1 && buffer->size == total && csv::lower_case(id) == "total") {
      return csv::fault(rows.line(), "this is a row of totals; remove it, or give it another id");
    }
    total += buffer->size;
    table.ids.emplace_back(id);
    table.buffers.push_back(*buffer);
  }
  STEPGRAPH_TRY(detail::packing::check_pins(table.buffers, [&](std::size_t i) {
    return csv::excerpt(table.ids[i]) + " (line " + std::to_string(lines[table.ids[i]]) + ")";
  }));
  table.source = text;
  return table;
}

/// Every column of `table.source`, in its order and with its text, and `offset` if that is not
/// among them. An id that a spreadsheet would run as a formula gets an apostrophe before it, which
/// `read_packing_csv()` takes off again.
inline Result<std::string> write_packing_csv(const PackingTable& table,
                                             std::span<const std::uint64_t> offsets) {
  namespace csv = detail::csv;
  if (table.ids.size() != offsets.size() || table.buffers.size() != offsets.size()) {
    return Error(ErrorCode::invalid_argument, "each buffer needs one id and one offset");
  }
  csv::Rows rows(table.source);
  Result<csv::Header> header = csv::read_header(rows);
  if (!header) return header.error();
  const auto index = csv::index_rows(rows, *header);
  if (!index) return index.error();

  std::vector<std::string> cells = rows.cells();
  const auto ensure_column = [&](csv::Field field) {
    if (header->columns[field] != detail::none) return;
    header->columns[field] = detail::count(cells);
    cells.emplace_back(csv::field_names[field]);
  };
  const auto aligned = [](const Buffer& buffer) { return buffer.alignment != 1; };
  if (std::ranges::any_of(table.buffers, aligned)) ensure_column(csv::alignment);
  ensure_column(csv::offset);
  const std::size_t width = cells.size();
  std::string out;
  csv::write_row(out, cells);
  for (const auto& [id, buffer, offset] : ranges::views::zip(table.ids, table.buffers, offsets)) {
    const auto found = index->find(id);
    rows.seek(found != index->end() ? found->second : "");
    STEPGRAPH_TRY(rows.next());
    cells = rows.cells();
    cells.resize(width);
    csv::update_cells(cells, *header, buffer);
    cells[header->columns[csv::id]] = (csv::needs_apostrophe(id) ? "'" : "") + id;
    cells[header->columns[csv::offset]] = std::to_string(offset);
    csv::write_row(out, cells);
  }
  return out;
}

}  // namespace stepgraph
