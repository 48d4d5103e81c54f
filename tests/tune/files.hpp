// A folder that lasts for one test, and the bytes of the files in it.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace simulation {

namespace fs = std::filesystem;

struct Folder {
  fs::path path;

  Folder() {
    std::string name = fs::temp_directory_path() / "stepgraph-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    path = name;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  std::vector<fs::path> files(std::string_view ending = {}) const {
    std::vector<fs::path> found;
    for (const fs::directory_entry& file : fs::directory_iterator(path)) {
      if (file.path().string().ends_with(ending)) found.push_back(file.path());
    }
    std::ranges::sort(found);
    return found;
  }
};

inline std::string read(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void write(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace simulation
