// A folder that lasts for one test, and the bytes of the files in it.
#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/host/scratch_files.hpp"

namespace simulation {

namespace fs = std::filesystem;

struct Folder {
  stepgraph::detail::PrivateFolder owner = stepgraph::detail::PrivateFolder::make().value();
  /// Every test tries a name that is in no one code page.
  fs::path path = owner.path() / U"\u00E9\u6A21\U0001F600";

  Folder() { stepgraph::detail::os::make_private_folder(path); }

  std::vector<fs::path> files(std::string_view ending = {}) const {
    std::vector<fs::path> found;
    for (const fs::directory_entry& file : fs::directory_iterator(path)) {
      if (stepgraph::detail::os::to_utf8(file.path()).ends_with(ending))
        found.push_back(file.path());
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
