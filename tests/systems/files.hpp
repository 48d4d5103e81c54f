// What each side of host/os.hpp must do alike. A check throws what it finds wrong.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "random/trial.hpp"
#include "stepgraph/host/cores.hpp"
#include "stepgraph/host/files.hpp"
#include "stepgraph/host/pages.hpp"
#include "stepgraph/host/shared_allocator.hpp"
#include "stepgraph/tune/cache/folder.hpp"
#include "support/errors.hpp"
#include "support/permissions.hpp"

namespace systems {

namespace sg = stepgraph;
namespace fs = std::filesystem;
namespace os = sg::detail::os;
using random_test::expect;

/// In no one code page, and past 16 bits.
inline constexpr std::string_view unicode = "\xC3\xA9\xD0\xB6\xE6\xA8\xA1 \xF0\x9F\x98\x80";

template <class T>
void expect_error(const sg::Result<T>& result, sg::ErrorCode code, std::string_view words) {
  const std::string otherwise = support::unless_error(result, code, words);
  expect(otherwise.empty(), "wanted an error with '" + std::string(words) + "', but " + otherwise);
}

/// It has every byte, so line ends and Ctrl-Z too, and no period of a power of two.
inline std::vector<std::byte> pattern(std::size_t length) {
  std::vector<std::byte> bytes(length);
  for (std::size_t i = 0; i < length; ++i) bytes[i] = static_cast<std::byte>(i % 257);
  return bytes;
}

inline void check_files(const fs::path& folder) {
  const fs::path path = folder / os::from_utf8(unicode);
  expect(path.filename() == fs::path(U"\u00E9\u0436\u6A21 \U0001F600"), "a name is misread");
  const std::vector<std::byte> bytes = pattern(300'000);
  sg::detail::write_file(path, {std::span(bytes).first(5)}).value();
  support::open_to_all(path);
  expect(!support::is_private(path), "an open file counts as private");
  os::make_private(path);
  sg::detail::write_file(path, {bytes}).value();
  expect(support::is_private(path), "a file that is written again loses its permissions");
  expect(sg::detail::read_whole(path, bytes.size()).value() == bytes, "a file is misread");
  expect(fs::directory_iterator(folder)->path() == path &&
             std::distance(fs::directory_iterator(folder), {}) == 1,
         "a file has the wrong name, or its draft is left");
  expect(os::real_path(folder / "." / path.filename()) == os::real_path(folder) / path.filename(),
         "a real path is wrong");

  using enum sg::ErrorCode;
  expect_error(sg::detail::read_whole(path, 5), limit_exceeded, unicode);
  expect_error(sg::detail::read_whole(folder, 5), invalid_argument, "not a regular file");
  expect_error(sg::map_file(path / "none"), io, unicode);
  expect_error(sg::detail::write_file(folder / "none" / path.filename(), {}), io, unicode);
  expect_error(sg::detail::write_file(folder, {}), io, "cannot write");
  sg::detail::write_file(support::null_device, {bytes}).value();

  const sg::Memory captured =
      sg::detail::capture_file([&](const fs::path& to) {
        const sg::detail::FileDescriptor file(
            os::open(to, fs::exists(to) ? os::Open::append : os::Open::create));
        expect(sg::detail::write_all(file.get(), {bytes}), "a file cannot be captured");
      }).value();
  expect(std::ranges::equal(sg::detail::bytes_in(captured), bytes), "a capture is wrong");
}

inline void check_mapping(const fs::path& folder) {
  const fs::path path = folder / "mapped";
  const std::vector<std::byte> bytes = pattern(400'000);
  sg::detail::write_file(path, {bytes}).value();
  const sg::Memory tail = sg::map_file(path, {.offset = 70'001}).value();
  const auto is_tail = [&](const sg::Memory& memory) {
    return std::ranges::equal(sg::detail::bytes_in(memory), std::span(bytes).subspan(70'001));
  };
  expect(is_tail(tail), "a mapping is wrong");
  sg::detail::release_pages(tail);
  expect(is_tail(tail), "released pages are lost");

  const sg::detail::FileDescriptor scratch = sg::detail::open_scratch_file().value();
  expect(
      os::seek(scratch.get(), 4096) &&
          sg::detail::copy_all(scratch.get(), tail.file_descriptor(), 70'001, 400'000 - 70'001) &&
          is_tail(sg::map_file_descriptor(scratch.get(), {.offset = 4096}).value()),
      "a copy between files is wrong");

  sg::map_file(path, {.offset = 70'002, .length = 1, .writable = true})->data()[0] = std::byte{9};
  expect(tail.data()[1] == std::byte{9}, "a write does not reach the file");

  sg::detail::SharedAllocator allocator;
  std::vector<sg::Memory> blocks;
  for (unsigned i = 0; i < 40; ++i)
    blocks.emplace_back(allocator.allocate(1 + i).value()).data()[i] = static_cast<std::byte>(i);
  for (unsigned i = 0; i < 40; ++i) {
    const sg::MapOptions same{blocks[i].file_offset(), 1 + i};
    expect(sg::map_file_descriptor(blocks[i].file_descriptor(), same).value().data()[i] ==
               static_cast<std::byte>(i),
           "shared memory is not shared");
  }
}

inline void check_fences() {
  const sg::FenceSource source;
  sg::Fence fence = source.fence();
  const sg::Result<int> descriptor = fence.file_descriptor();
  if (!os::can_poll()) {
    expect_error(descriptor, sg::ErrorCode::unsupported, "no file descriptor");
    expect_error(sg::Fence::from_file_descriptor(0), sg::ErrorCode::unsupported, "no file");
  }
  const sg::Fence end =
      os::can_poll() ? sg::Fence::from_file_descriptor(descriptor.value()).value() : fence;
  expect(!end.wait_for(std::chrono::milliseconds(1)), "a fence signals by itself");
  std::thread other([&] { source.signal(); });
  const sg::Status heard = end.wait();
  other.join();
  heard.value();
}

inline sg::ExecutionPlan plan_of_chain(std::uint64_t bytes) {
  using sg::testing::TestOp;
  sg::ModelBuilder<TestOp> builder;
  const sg::TensorType type = sg::tensor<std::int32_t>({bytes / 4});
  const sg::OperandIndex made = builder.add({TestOp::fill}, {}, type);
  builder.output("y", builder.add({TestOp::sum}, {made}, sg::tensor<std::int32_t>({})));
  return sg::compile(std::move(builder).finish().value(), {sg::testing::TestDevice().device()})
      .value();
}

inline void check_cache(const fs::path& folder) {
  const fs::path path = folder / "cache" / os::from_utf8(unicode);
  const sg::ExecutionPlan plan = plan_of_chain(4);
  std::vector<std::string> notes;
  sg::detail::tune::CacheFolder cache(path, {}, plan.costs(), notes);
  for (const std::size_t length : {600U, 500U}) {
    cache.save_schedule(pattern(length));
    expect(cache.load_schedule(length) == pattern(length) && notes.empty(), "the cache misses");
  }
  const fs::path entry = fs::directory_iterator(path)->path();
  expect(support::is_private(path) && support::is_private(entry), "others can read the cache");
  fs::resize_file(entry, 100);
  expect(!cache.load_schedule(500) && notes.at(0).find(unicode) != std::string::npos,
         "a damaged entry is not named");
  expect(os::allowed_cores() >= 1 && os::processor_identity().view().size() > 12,
         "the processor is not known");
}

/// A 32-bit system plans such an arena, and must not take it for one of a few bytes.
inline void check_sizes(const fs::path& folder) {
  if (sizeof(std::size_t) > 4) return;
  constexpr std::uint64_t huge = (std::uint64_t{1} << 32U) + 64;
  sg::Execution execution = plan_of_chain(huge).make_execution();
  expect_error(execution.reserve(), sg::ErrorCode::out_of_memory, "cannot allocate");
  expect_error(sg::Memory::allocate(1, huge - 64), sg::ErrorCode::out_of_memory, "cannot allocate");
  expect_error(sg::shared_memory(huge), sg::ErrorCode::out_of_memory, "cannot allocate");
  const fs::path saved = folder / "long";
  sg::detail::write_file(saved, {pattern(100)}).value();
  fs::resize_file(saved, huge);
  expect_error(sg::map_file(saved), sg::ErrorCode::out_of_memory, "cannot map 4294967360");
  expect_error(sg::detail::read_whole(saved, huge), sg::ErrorCode::limit_exceeded, "longer than");
  // This is read and not mapped, since QEMU 7 cuts a mapping's offset to 32 bits.
  const auto file = sg::detail::open_regular_file(saved, huge).value();
  std::vector<std::byte> end(64);
  expect(os::read(file.descriptor.get(), end, huge - 64) == 64 && end[1] == std::byte{0},
         "the end of a long file is read from its start");
}

inline void check_all() {
  fs::path gone;
  for (const auto check : {check_files, check_mapping, check_cache, check_sizes}) {
    const auto folder = sg::detail::PrivateFolder::make().value();
    expect(support::is_private(folder.path()), "others can enter a private folder");
    check(gone = folder.path());
  }
  expect(!fs::exists(gone), "a private folder is left");
  check_fences();
}

}  // namespace systems
