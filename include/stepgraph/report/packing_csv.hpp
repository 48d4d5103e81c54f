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
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph {

/// Buffers, and the id of each.
struct PackingTable {
  std::vector<std::string> ids;
  std::vector<Buffer> buffers;
};

inline constexpr std::size_t max_packing_csv_bytes = std::size_t{1} << 30U;

namespace detail::csv {

inline constexpr std::size_t max_rows = 10'000'000;
inline constexpr std::size_t max_columns = 16'384;
inline constexpr std::size_t max_cell_bytes = 4096;

/// A cell that starts with one of these is a formula to a spreadsheet.
inline constexpr std::string_view formula_starts = "=+-@\t\r";

template <class... Parts>
Error fault(std::size_t line, const Parts&... parts) {
  return Error(ErrorCode::invalid_argument, "line ", line, ": ", parts...);
}

inline Error too_many(std::size_t line, std::size_t limit, const char* what) {
  return Error(ErrorCode::limit_exceeded, "line ", line, ": more than ", limit, what);
}

/// A cell for a message: short, and with nothing that a terminal would act on.
inline std::string excerpt(std::string_view cell) {
  std::string text(cell.substr(0, 40));
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return '"' + text + (cell.size() > text.size() ? "...\"" : "\"");
}

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

/// RFC 4180, with any line ending. The separator is the first comma, semicolon or tab in the text.
class Rows {
 public:
  explicit Rows(std::string_view text) : text_(text) {
    if (const std::size_t at = text.find_first_of(",;\t"); at != text.npos) separator_ = text[at];
  }

  /// Moves to the next row that is not empty. After the last, `cells()` is empty.
  Status next() {
    do {
      cells_.clear();
      if (text_.empty()) return {};
      line_ = next_line_;
      do {
        if (cells_.size() == max_columns) return too_many(line_, max_columns, " columns");
        STEPGRAPH_TRY(read_cell(cells_.emplace_back()));
      } while (skip(separator_));
      if (!skip_line_end() && !text_.empty()) return fault(line_, "text follows a closing quote");
    } while (std::ranges::all_of(cells_, [](const auto& cell) { return trimmed(cell).empty(); }));
    return {};
  }

  const std::vector<std::string>& cells() const { return cells_; }
  /// Where the row starts, from 1.
  std::size_t line() const { return line_; }

 private:
  bool skip(char c) {
    if (!text_.starts_with(c)) return false;
    text_.remove_prefix(1);
    return true;
  }

  void skip_spaces() { text_.remove_prefix(std::min(text_.find_first_not_of(' '), text_.size())); }

  bool skip_line_end() {
    const bool carriage_return = skip('\r');
    if (!skip('\n') && !carriage_return) return false;
    ++next_line_;
    return true;
  }

  Status read_cell(std::string& cell) {
    skip_spaces();
    if (skip('"')) {
      STEPGRAPH_TRY(read_quoted(cell));
    } else {
      const std::array stops{separator_, '\r', '\n'};
      const std::string_view raw = text_.substr(0, text_.find_first_of(stops.data(), 0, 3));
      text_.remove_prefix(raw.size());
      cell = trimmed(raw).substr(0, max_cell_bytes + 1);
    }
    if (cell.size() > max_cell_bytes) return too_many(line_, max_cell_bytes, " bytes in a cell");
    return {};
  }

  Status read_quoted(std::string& cell) {
    while (!skip('"') || text_.starts_with('"')) {
      if (text_.empty()) return fault(line_, "a quote is never closed");
      if (cell.size() > max_cell_bytes) {
        return too_many(line_, max_cell_bytes, " bytes in a cell, or a quote is never closed");
      }
      const char c = text_.front();
      text_.remove_prefix(1);
      cell += c;
      if (c == '\n' || (c == '\r' && !text_.starts_with('\n'))) ++next_line_;
    }
    skip_spaces();
    return {};
  }

  std::string_view text_;
  char separator_ = ',';
  std::size_t line_ = 1;
  std::size_t next_line_ = 1;
  std::vector<std::string> cells_;
};

enum Field : u8 { id, lower, upper, size, alignment, gaps };

inline constexpr std::array<std::string_view, 6> field_names{"id",   "lower",     "upper",
                                                             "size", "alignment", "gaps"};

struct Header {
  std::array<u32, field_names.size()> columns{none, none, none, none, none, none};
  std::size_t width = 0;
  bool inclusive = false;  ///< MiniMalloc's `end` is the last moment of a life.
};

inline Result<Header> read_header(const Rows& rows) {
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

inline Status read_number(const Rows& rows, const Header& header, Field field, u64& number) {
  const std::string_view cell = trimmed(cell_of(rows, header, field));
  if (cell.empty()) {
    return field == alignment ? Status() : fault(rows.line(), field_names[field], " is missing");
  }
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  const std::string_view rest = cell.substr(static_cast<std::size_t>(end - cell.data()));
  // Three zeros could be thousands.
  if (error == std::errc() && (rest.empty() || rest == ".0" || rest == ".00")) return {};
  const char* problem = error == std::errc::result_out_of_range
                            ? " does not fit in 64 bits"
                            : " is not a whole number from 0 up, in digits alone";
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
  STEPGRAPH_TRY(read_number(rows, header, alignment, buffer.alignment));
  if (header.inclusive && buffer.upper++ == unlimited) return fault(line, "end is too large");
  if (buffer.lower > buffer.upper) return fault(line, "the buffer ends before it starts");
  if (buffer.alignment == 0) return fault(line, "alignment must be at least 1");
  if (!trimmed(cell_of(rows, header, gaps)).empty()) {
    return fault(line, "gaps in a lifetime are not supported");
  }
  return buffer;
}

/// Whether the id, after any apostrophes, would be a formula. A negative integer is harmless.
inline bool needs_apostrophe(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('\''), name.size()));
  if (name.empty() || formula_starts.find(name.front()) == name.npos) return false;
  return name.front() != '-' || name.find_first_not_of("0123456789", 1) != name.npos;
}

inline void write_id(std::string& out, std::string_view name) {
  const bool quoted = name.find_first_of(",;\t\"\r\n") != name.npos || trimmed(name) != name;
  if (quoted) out += '"';
  if (needs_apostrophe(name)) out += '\'';
  for (const char c : name) out.append(c == '"' ? 2 : 1, c);
  if (quoted) out += '"';
}

}  // namespace detail::csv

/// Reads UTF-8 text with the columns `id`, `lower`, `upper`, `size` and optionally `alignment`, in
/// any order and letter case. An error names the line. docs/packing.md gives the forms and limits.
inline Result<PackingTable> read_packing_csv(std::string_view text) {
  namespace csv = detail::csv;
  if (text.size() > max_packing_csv_bytes) {
    return Error(ErrorCode::limit_exceeded, "the file is larger than 1 GiB");
  }
  if (text.find('\0') != text.npos) {
    return Error(ErrorCode::invalid_argument, "the file is binary or UTF-16; save it as UTF-8 CSV");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  csv::Rows rows(text);
  STEPGRAPH_TRY(rows.next());
  if (rows.cells().empty()) return Error(ErrorCode::invalid_argument, "the file is empty");
  const Result<csv::Header> header = csv::read_header(rows);
  if (!header) return header.error();

  PackingTable table;
  std::uint64_t total = 0;
  std::unordered_map<std::string, std::size_t> lines;
  for (;;) {
    STEPGRAPH_TRY(rows.next());
    if (rows.cells().empty()) return table;
    if (lines.size() == csv::max_rows) return csv::too_many(rows.line(), csv::max_rows, " buffers");
    const Result<Buffer> buffer = csv::read_buffer(rows, *header);
    if (!buffer) return buffer.error();
    std::string_view id = csv::cell_of(rows, *header, csv::id);
    if (id.empty()) return csv::fault(rows.line(), "id is missing");
    if (id.starts_with('\'') && csv::needs_apostrophe(id)) id.remove_prefix(1);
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
}

/// The columns `id,lower,upper,size,offset`. An id that a spreadsheet would run as a formula gets
/// an apostrophe before it, which `read_packing_csv()` takes off again.
inline Result<std::string> write_packing_csv(const PackingTable& table,
                                             std::span<const std::uint64_t> offsets) {
  if (table.ids.size() != offsets.size() || table.buffers.size() != offsets.size()) {
    return Error(ErrorCode::invalid_argument, "each buffer needs one id and one offset");
  }
  std::string out = "id,lower,upper,size,offset\n";
  for (const auto& [id, buffer, offset] : ranges::views::zip(table.ids, table.buffers, offsets)) {
    detail::csv::write_id(out, id);
    for (const std::uint64_t number : {buffer.lower, buffer.upper, buffer.size, offset}) {
      out += ',';
      out += std::to_string(number);
    }
    out += '\n';
  }
  return out;
}

}  // namespace stepgraph
