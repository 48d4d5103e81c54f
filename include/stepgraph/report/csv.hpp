// The rows and cells of CSV text.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/core/result.hpp"

namespace stepgraph::detail::csv {

inline constexpr std::size_t max_columns = 16'384;
inline constexpr std::size_t max_cell_bytes = 4096;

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
  text.remove_prefix((std::min)(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

/// Of commas, semicolons and tabs, the one that the first line with any has most of outside quotes.
inline char likely_separator(std::string_view text) {
  constexpr std::string_view separators = ",;\t";
  std::array<std::size_t, 3> counts{};
  bool quoted = false;
  for (const char c : text) {
    quoted = quoted != (c == '"');
    if (quoted) continue;
    if ((c == '\r' || c == '\n') && (std::ranges::max)(counts) != 0) break;
    if (const std::size_t at = separators.find(c); at != separators.npos) ++counts[at];
  }
  return separators[static_cast<std::size_t>(std::ranges::max_element(counts) - counts.begin())];
}

/// RFC 4180, with any line ending, a byte-order mark, and Excel's first line `sep=X`.
class Rows {
 public:
  explicit Rows(std::string_view text) : text_(text) {
    if (text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
    if (!read_separator_line()) separator_ = likely_separator(text_);
  }

  /// Makes the next row the first of `rest`, which `rest()` gave.
  void seek(std::string_view rest) { text_ = rest; }
  std::string_view rest() const { return text_; }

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
  bool read_separator_line() {
    const std::size_t length = (std::min)(text_.find_first_of("\r\n"), text_.size());
    std::string_view line = text_.substr(0, length);
    if (line.size() == 7 && line.front() == '"' && line.back() == '"') line = line.substr(1, 5);
    if (line.size() != 5 || lower_case(line.substr(0, 4)) != "sep=") return false;
    separator_ = line.back();
    text_.remove_prefix(length);
    return true;
  }

  bool skip(char c) {
    if (!text_.starts_with(c)) return false;
    text_.remove_prefix(1);
    return true;
  }

  void skip_spaces() {
    text_.remove_prefix((std::min)(text_.find_first_not_of(' '), text_.size()));
  }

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

/// With commas, and quotes wherever a reader could need them.
inline void write_row(std::string& out, std::span<const std::string> cells) {
  for (const std::string& cell : cells) {
    const bool quoted = cell.find_first_of(",;\t\"\r\n") != cell.npos || trimmed(cell) != cell;
    if (quoted) out += '"';
    for (const char c : cell) out.append(c == '"' ? 2 : 1, c);
    if (quoted) out += '"';
    out += &cell == &cells.back() ? '\n' : ',';
  }
}

}  // namespace stepgraph::detail::csv
