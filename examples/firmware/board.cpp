// Starts a program on QEMU's Cortex-M4, prints how much stack it took, and ends with its status.
#include "board.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

// From mps2.ld and startup.S.
extern "C" {
extern std::uintptr_t data_begin[], data_end[], data_in_flash[], bss_begin[], bss_end[];
extern std::uintptr_t stack_begin[], stack_end[];
extern void (*constructors_begin[])(), (*constructors_end[])();
std::uintptr_t semihost(int operation, const void* argument);
int program() asm("main");
}

namespace board {
namespace {

enum Operation : std::uint8_t { open = 1, print = 4, put = 5, get = 6, stop = 0x20 };

std::uintptr_t call(Operation operation, std::array<std::uintptr_t, 3> arguments) {
  return semihost(operation, arguments.data());
}
std::uintptr_t address(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

[[noreturn]] void finish(int status, const char* message) {
  constexpr std::uintptr_t application_exit = 0x20026;
  semihost(print, message);
  for (;;) call(stop, {application_exit, static_cast<std::uintptr_t>(status)});
}

[[noreturn, gnu::noinline]] void report(int status) {
  const std::uintptr_t* deepest = stack_begin;
  while (*deepest == address(deepest)) ++deepest;
  std::array<char, 16> digits{};
  std::to_chars(digits.data(), &digits.back(), address(stack_end) - address(deepest));
  semihost(print, "stack: ");
  semihost(print, digits.data());
  finish(status, " bytes\n");
}

}  // namespace

HostFile::HostFile(std::string_view name, Mode mode)
    : handle_(call(open, {address(std::to_address(name.begin())), mode, name.size()})) {}
bool HostFile::read(void* data, std::size_t bytes) const {
  return call(get, {handle_, address(data), bytes}) == 0;
}
bool HostFile::write(const void* data, std::size_t bytes) const {
  return call(put, {handle_, address(data), bytes}) == 0;
}

}  // namespace board

extern "C" {

[[noreturn]] void start() {
  std::copy_n(data_in_flash, (board::address(data_end) - board::address(data_begin)) / 4,
              data_begin);
  std::fill(+bss_begin, +bss_end, 0);
  std::for_each(+constructors_begin, +constructors_end, [](auto construct) { construct(); });
  board::report(program());
}

[[noreturn]] void on_fault() { board::finish(70, "the processor faulted\n"); }

// newlib's own raises a signal, and its table of signals is on the heap.
void abort() { board::finish(134, "the program aborted\n"); }

}  // extern "C"
