// The program's use of the terminal and of plain files.
#include "console.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <cstring>
#include <fstream>
#include <iostream>
#include <mutex>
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

/// Owns the line of progress, and the thread that shows it while the main one is busy.
class Console {
 public:
  static Console& get() {
    static Console console;
    return console;
  }

  void write(std::ostream& stream, std::string_view lines) {
    const std::lock_guard lock(mutex_);
    erase();
    stream << printable(lines) << std::flush;
  }

  void show(std::string activity) {
    const std::lock_guard lock(mutex_);
    activity_ = std::move(activity);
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

std::string read_file(const std::string& path, std::size_t limit) {
  std::ifstream file(path, std::ios::binary);
  std::string content;
  for (std::array<char, 1 << 16> block{}; file;) {
    file.read(block.data(), block.size());
    content.append(block.data(), static_cast<std::size_t>(file.gcount()));
    if (content.size() > limit) bad_input(path, " is larger than the limit of ", limit, " bytes");
  }
  if (!file.eof()) bad_input("cannot read ", path, ": ", std::strerror(errno));
  return content;
}

void write_file(const std::string& path, std::string_view content) {
  std::ofstream file(path, std::ios::binary);
  file << content;
  file.close();
  if (!file) bad_input("cannot write ", path, ": ", std::strerror(errno));
}

void note(std::string_view message) {
  Console::get().write(std::cerr, text("stepgraph: ", message, "\n"));
}

void print(std::string_view lines) { Console::get().write(std::cout, lines); }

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
