// Files that are whole or absent, and shared memory from few descriptors.
#include "stepgraph/host/files.hpp"

#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <iterator>
#include <set>
#include <string>
#include <vector>

#include "stepgraph/host/shared_allocator.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "tune/files.hpp"

namespace files_test {

namespace sg = stepgraph;
namespace fs = std::filesystem;

sg::Status write(const fs::path& path, const std::string& text) {
  return sg::detail::write_file(path, {std::as_bytes(std::span(text))});
}

TEST_CASE("a write that fails leaves the old file, and nothing beside it") {
#ifdef _WIN32
  SKIP("Windows sets no limit on a file's size");
#else
  const simulation::Folder folder;
  write(folder.path / "old", "whole").value();
  ::rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const ::rlimit tight{8, usual.rlim_max};
  ::setrlimit(RLIMIT_FSIZE, &tight);
  const sg::Status over = write(folder.path / "old", "longer than the limit");
  const sg::Status fresh = write(folder.path / "new", "longer than the limit");
  const sg::Result<sg::Memory> memory = sg::shared_memory(4096);
  ::setrlimit(RLIMIT_FSIZE, &usual);
  CHECK_ERROR(over, io, "too large");
  CHECK_ERROR(fresh, io, "too large");
  CHECK_ERROR(memory, io, "too large");
  CHECK(simulation::read(folder.path / "old") == "whole");
  CHECK(std::distance(fs::directory_iterator(folder.path), {}) == 1);
#endif
}

TEST_CASE("a file that is written again keeps its permissions, and a link stays a link") {
#ifdef _WIN32
  SKIP("MinGW makes no links, and Windows has no modes");
#endif
  const simulation::Folder folder;
  fs::create_symlink("real", folder.path / "link");
  write(folder.path / "link", "first").value();
  const fs::perms chosen = fs::perms::owner_all | fs::perms::group_read;
  fs::permissions(folder.path / "real", chosen);
  write(folder.path / "link", "second").value();
  CHECK(fs::is_symlink(folder.path / "link"));
  CHECK(simulation::read(folder.path / "real") == "second");
  CHECK(fs::status(folder.path / "real").permissions() == chosen);
  CHECK_ERROR(sg::detail::read_whole(folder.path / "real", 5), limit_exceeded, "limit of 5 bytes");
}

TEST_CASE("a thousand blocks of shared memory lie apart, in a few files") {
  sg::detail::SharedAllocator allocator;
  std::vector<sg::Memory> blocks;
  std::set<int> files;
  for (unsigned i = 0; i < 1000; ++i) {
    const sg::Memory& block = blocks.emplace_back(allocator.allocate(1 + i).value());
    block.data()[i] = static_cast<std::byte>(i);
    files.insert(block.file_descriptor());
  }
  CHECK(files.size() < 64);
  for (unsigned i = 0; i < 1000; i += 37) {
    const sg::Memory again =
        sg::map_file_descriptor(blocks[i].file_descriptor(), {blocks[i].file_offset(), 1 + i})
            .value();
    CHECK(again.data()[i] == static_cast<std::byte>(i));
  }
}

}  // namespace files_test
