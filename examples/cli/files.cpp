// The plain files that the program reads and writes.
#include "files.hpp"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <span>
#include <tuple>

#include "console.hpp"
#include "stepgraph/host/files.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;
using Identity = std::tuple<::dev_t, ::ino_t, fs::path>;

/// Of a regular file, or of the place for one. Nothing for a pipe or a terminal, which lose
/// nothing.
std::optional<Identity> identity_of(const std::string& path) {
  if (path.empty()) return std::nullopt;
  struct ::stat facts{};
  std::error_code ignored;
  if (::stat(path.c_str(), &facts) != 0)
    return Identity{0, 0, fs::weakly_canonical(fs::absolute(path), ignored)};
  return S_ISREG(facts.st_mode) ? std::optional(Identity{facts.st_dev, facts.st_ino, {}})
                                : std::nullopt;
}

}  // namespace

std::string read_file(const std::string& path, std::size_t limit) {
  const auto check = [&](std::uintmax_t size) {
    if (size > limit) bad_input(path, " is larger than the limit of ", limit, " bytes");
  };
  std::string content;
  std::error_code no_size;
  if (const std::uintmax_t size = fs::file_size(path, no_size); !no_size) {
    check(size);
    content.reserve(size);
  }
  std::ifstream file(path, std::ios::binary);
  for (std::array<char, 1 << 16> block{}; file; check(content.size())) {
    file.read(block.data(), block.size());
    content.append(block.data(), static_cast<std::size_t>(file.gcount()));
  }
  if (!file.eof()) bad_input("cannot read ", path, ": ", std::strerror(errno));
  return content;
}

void write_file(const std::string& path, std::string_view content) {
  accepted(sg::detail::write_file(path, {std::as_bytes(std::span(content))}));
}

bool is_same_file(const std::string& a, const std::string& b) {
  return identity_of(a) && identity_of(a) == identity_of(b);
}

void refuse_overwriting(const std::vector<std::string>& outputs,
                        const std::vector<std::string>& inputs) {
  std::map<Identity, std::string> written;
  for (const std::string& output : outputs) {
    const std::optional<Identity> file = identity_of(output);
    if (file && !written.emplace(*file, output).second)
      bad_input(output, " is named for two outputs");
  }
  for (const std::string& input : inputs) {
    const std::optional<Identity> file = written.empty() ? std::nullopt : identity_of(input);
    if (file && written.contains(*file))
      bad_input("writing ", written[*file], " would overwrite the input ", input);
  }
}

}  // namespace cli
