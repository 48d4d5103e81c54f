// Reads and writes packing problems in MiniMalloc's CSV form, as people and spreadsheets save it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <range/v3/view/zip.hpp>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/report/csv.hpp"
#include "stepgraph/report/packing_columns.hpp"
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

/// Whether the id, after any apostrophes, would be a formula. A negative integer is harmless.
inline bool needs_apostrophe(std::string_view name) {
  name.remove_prefix((std::min)(name.find_first_not_of('\''), name.size()));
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

}  // namespace detail::csv

/// Reads UTF-8 text with the columns `id`, `lower`, `upper`, `size` and optionally `alignment`,
/// `offset`, `bank`, `uses` and `gaps`, in any order and letter case. An error names the line, or
/// the ids of pins that cannot be kept. docs/packing.md gives the forms and limits.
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
    Result<Buffer> buffer = csv::read_buffer(rows, *header);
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
    table.buffers.push_back(std::move(*buffer));
  }
  STEPGRAPH_TRY(detail::packing::check_pins(table.buffers, [&](std::size_t i) {
    return csv::excerpt(table.ids[i]) + " (line " + std::to_string(lines[table.ids[i]]) + ")";
  }));
  table.source = text;
  return table;
}

/// Every column of `table.source`, in its order and with its text, then `offset` and, if `banks`
/// are given, `bank`, where those are not among them. An id that a spreadsheet would run as a
/// formula gets an apostrophe before it, which `read_packing_csv()` takes off again.
inline Result<std::string> write_packing_csv(const PackingTable& table,
                                             std::span<const std::uint64_t> offsets,
                                             std::span<const std::uint32_t> banks = {}) {
  namespace csv = detail::csv;
  if (table.ids.size() != offsets.size() || table.buffers.size() != offsets.size() ||
      (!banks.empty() && banks.size() != offsets.size())) {
    return Error(ErrorCode::invalid_argument, "each buffer needs one id, one offset and one bank");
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
  for (const Buffer& buffer : table.buffers) {
    if (buffer.overlap) return Error(ErrorCode::invalid_argument, "no column can hold an overlap");
    if (buffer.alignment != 1) ensure_column(csv::alignment);
    if (buffer.uses != 1) ensure_column(csv::uses);
    if (!buffer.gaps.empty()) ensure_column(csv::gaps);
    if (buffer.bank) ensure_column(csv::bank);
  }
  ensure_column(csv::offset);
  if (!banks.empty()) ensure_column(csv::bank);
  const std::size_t width = cells.size();
  std::string out;
  csv::write_row(out, cells);
  auto bank = banks.begin();
  for (const auto& [id, buffer, offset] : ranges::views::zip(table.ids, table.buffers, offsets)) {
    const auto found = index->find(id);
    rows.seek(found != index->end() ? found->second : "");
    STEPGRAPH_TRY(rows.next());
    cells = rows.cells();
    cells.resize(width);
    csv::update_cells(cells, *header, buffer, banks.empty() ? buffer.bank.value_or(0) : *bank++);
    cells[header->columns[csv::id]] = (csv::needs_apostrophe(id) ? "'" : "") + id;
    cells[header->columns[csv::offset]] = std::to_string(offset);
    csv::write_row(out, cells);
  }
  return out;
}

}  // namespace stepgraph
