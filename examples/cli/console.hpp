// Failures, notes, progress and tables: how the program talks to its user.
#pragma once

#include <charconv>
#include <chrono>
#include <cstdint>
#include <iomanip>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/core/result.hpp"

namespace cli {

namespace sg = stepgraph;

inline constexpr int exit_failed = 1;
inline constexpr int exit_bad_input = 2;

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

inline std::string in_ms(double milliseconds) {
  const int decimals = milliseconds < 1 ? 4 : milliseconds < 100 ? 2 : 0;
  return text(std::fixed, std::setprecision(decimals), milliseconds, " ms");
}

/// Ends a command, or one case of `check`.
struct Failure : std::runtime_error {
  Failure(int exit_status, const std::string& message)
      : std::runtime_error(message), status(exit_status) {}
  int status;
};

template <class... Parts>
[[noreturn]] void bad_input(const Parts&... parts) {
  throw Failure(exit_bad_input, text(parts...));
}

/// The value of a call that fails when the user's input is wrong. `subject` starts the message.
template <class T>
T accepted(sg::Result<T> result, const std::string& subject = {}) {
  if (result) return std::move(result).value();
  const bool blameless = result.error().code() == sg::ErrorCode::out_of_memory;
  throw Failure(blameless ? exit_failed : exit_bad_input,
                subject + (subject.empty() ? "" : ": ") + result.error().message());
}

/// Digits alone.
inline std::optional<std::uint64_t> to_number(std::string_view digits) {
  std::uint64_t number = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(std::to_address(digits.begin()), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

inline bool is_json(std::string_view path) {
  return path.ends_with(".json") || path.ends_with(".JSON");
}

/// Splits the value of `option` at its first `=`. `form` shows what is expected.
std::pair<std::string, std::string> split_pair(const std::string& value, std::string_view option,
                                               std::string_view form);

/// From now on, standard output takes only what `print()` is given. What a library or a child
/// process prints there goes to standard error.
void reserve_standard_output();
/// For a program that takes this one's place.
void restore_standard_output();
/// From now on, a crash in a kernel library ends the program with a message and `exit_failed`.
void report_crashes();

/// Writes a line to standard error. Control characters other than line feeds are replaced.
void note(std::string_view message);
/// Writes to standard output, with the same replacements.
void print(std::string_view lines);
/// The same with no replacements.
void print_data(std::string_view bytes);
/// Prints rows in aligned columns.
void print_table(const std::vector<std::vector<std::string>>& rows);

/// Says what the program is busy with; empty for nothing. It appears on standard error only once
/// the work takes long: in one line that a terminal rewrites, or else every few seconds.
void progress(std::string activity);

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace cli
