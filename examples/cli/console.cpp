// The program's use of the terminal.
#include "console.hpp"
#include "stepgraph/host/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <iostream>
#include <mutex>
#include <span>
#include <thread>

namespace cli {
namespace {

using namespace std::chrono_literals;

/// Names come from the user's files, and must not steer the terminal.
std::string printable(std::string_view lines) {
  std::string safe(lines);
  const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7F; };
  std::ranges::replace_if(safe, is_control, '?');
  return safe;
}

int output = STDOUT_FILENO;
std::array<char, 256> last_activity{};  // Ends in a zero.

void end_after_crash(int signal) {
  const char* const cause = signal == SIGFPE    ? "an arithmetic fault"
                            : signal == SIGABRT ? "a failed assertion"
                            : signal == SIGILL  ? "an illegal instruction"
                                                : "a bad memory access";
  for (const char* part :
       {"\nstepgraph: ", cause, " stopped the work on: ", std::as_const(last_activity).data(),
        "\nA kernel may have been given a shape or a value that it does not check.\n"}) {
    if (::write(STDERR_FILENO, part, std::strlen(part)) < 0) break;
  }
  ::_exit(exit_failed);
}

/// Owns the line of progress, and the thread that shows it while the main one is busy.
class Console {
 public:
  static Console& get() {
    static Console console;
    return console;
  }

  bool write(int file, std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    erase();
    return sg::detail::write_all(file, {std::as_bytes(std::span(bytes))});
  }

  void show(std::string activity) {
    const std::lock_guard lock(mutex_);
    activity_ = std::move(activity);
    last_activity[printable(activity_).copy(last_activity.data(), last_activity.size() - 1)] = 0;
    if (activity_.empty()) erase();
    if (!ticker_.joinable()) ticker_ = std::jthread([this](const auto& stop) { tick(stop); });
  }

 private:
  void erase() {
    if (std::exchange(shown_, false)) std::cerr << "\r\033[K";
  }

  void tick(const std::stop_token& stop) {
    const bool terminal = ::isatty(STDERR_FILENO) != 0;
    const Stopwatch watch;
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    const auto stopped = [&] { return stop.stop_requested(); };
    while (!never.wait_for(lock, stop, terminal ? 500ms : 5000ms, stopped)) {
      if (activity_.empty()) continue;
      erase();
      std::cerr << text("[", static_cast<int>(watch.milliseconds() / 1000), " s] ",
                        printable(activity_.substr(0, 70)), terminal ? "" : "\n");
      shown_ = terminal;
    }
  }

  std::mutex mutex_;
  std::string activity_;
  bool shown_ = false;
  std::jthread ticker_;
};

}  // namespace

std::pair<std::string, std::string> split_pair(const std::string& value, std::string_view option,
                                               std::string_view form) {
  const std::size_t at = value.find('=');
  if (at == std::string::npos || at == 0 || at + 1 == value.size()) {
    bad_input(option, " takes ", form, ", not '", value, "'");
  }
  return {value.substr(0, at), value.substr(at + 1)};
}

void reserve_standard_output() {
  output = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 10);
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
}

void restore_standard_output() { ::dup2(output, STDOUT_FILENO); }

void report_crashes() {
  static std::array<char, 1 << 16> room;  // The stack may be what ran out.
  const ::stack_t stack{.ss_sp = room.data(), .ss_flags = 0, .ss_size = room.size()};
  ::sigaltstack(&stack, nullptr);
  struct ::sigaction action{};
  action.sa_flags = SA_ONSTACK;
  action.sa_handler = end_after_crash;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
    ::sigaction(signal, &action, nullptr);
}

void note(std::string_view message) {
  Console::get().write(STDERR_FILENO, printable(text("stepgraph: ", message, "\n")));
}

void print(std::string_view lines) { print_data(printable(lines)); }

void print_data(std::string_view bytes) {
  if (!Console::get().write(output, bytes))
    throw Failure(exit_failed, "cannot write to standard output");
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string lines;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      lines += row[i];
      if (i + 1 < row.size()) lines.append(widths[i] - row[i].size() + 2, ' ');
    }
    lines.erase(lines.find_last_not_of(' ') + 1);
    lines += '\n';
  }
  print(lines);
}

void progress(std::string activity) { Console::get().show(std::move(activity)); }

}  // namespace cli
