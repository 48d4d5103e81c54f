// The files of the host that runs QEMU, through ARM's semihosting.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace board {

/// It stays open until the program ends.
class HostFile {
 public:
  enum Mode : std::uint8_t { for_reading = 1, for_writing = 5 };
  /// A zero follows `name`.
  HostFile(std::string_view name, Mode mode);

  // Each says whether all the bytes were moved.
  bool read(void* data, std::size_t bytes) const;
  bool write(const void* data, std::size_t bytes) const;

 private:
  std::uintptr_t handle_;
};

}  // namespace board
