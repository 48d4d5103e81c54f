// Files for the tests of the ONNX readers.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <stdexcept>
#include <string>

#include "stepgraph/core/result.hpp"

namespace support {

/// A new folder, which goes away with this.
class OnnxFolder {
 public:
  OnnxFolder() {
    std::string name = std::filesystem::temp_directory_path() / "stepgraph-onnx-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make a folder");
    path_ = name;
  }
  OnnxFolder(const OnnxFolder&) = delete;
  OnnxFolder& operator=(const OnnxFolder&) = delete;
  ~OnnxFolder() { std::filesystem::remove_all(path_); }

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

/// Whether `result` is an error whose message holds `words`.
template <class T>
bool refused_with(const stepgraph::Result<T>& result, const std::string& words) {
  return !result && result.error().message().find(words) != std::string::npos;
}

/// With a few bytes changed, and sometimes cut short.
inline std::string mutated(std::string bytes, std::mt19937& random) {
  for (auto changes = 1 + (random() % 3); changes > 0; --changes) {
    char& byte = bytes[random() % bytes.size()];
    byte = static_cast<char>(random() % 2 == 0 ? random() : random() % 8);
  }
  if (random() % 16 == 0) bytes.resize(random() % bytes.size());
  return bytes;
}

}  // namespace support
