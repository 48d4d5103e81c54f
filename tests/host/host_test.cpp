// Fences and mapped memory.
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <thread>

#include "stepgraph/host/fence.hpp"
#include "stepgraph/host/mapped_memory.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

namespace host_test {

namespace sg = stepgraph;

bool is_readable(int descriptor) {
  ::pollfd entry{descriptor, POLLIN, 0};
  return ::poll(&entry, 1, 0) == 1;
}

TEST_CASE("a fence's failure reaches every waiter") {
  const sg::FenceSource source;
  sg::Fence fence = source.fence();
  const int descriptor = fence.file_descriptor().value();
  std::array<sg::Status, 3> heard;
  fence.then([&](const sg::Status& outcome) { heard[0] = outcome; });
  std::thread first([&] { heard[1] = fence.wait(); });
  std::thread second([&] { heard[2] = fence.wait(); });
  CHECK(!fence.has_signalled());
  CHECK(!is_readable(descriptor));
  source.signal(sg::Error(sg::ErrorCode::device_failed, "lost"));
  source.signal();
  first.join();
  second.join();
  for (const sg::Status& outcome : heard) CHECK_ERROR(outcome, device_failed, "lost");
  CHECK(is_readable(descriptor));
}

TEST_CASE("an abandoned fence fails") {
  const sg::Fence fence = sg::FenceSource().fence();
  CHECK_ERROR(fence.wait(), cancelled, "abandoned");
}

TEST_CASE("a fence follows a file descriptor") {
  std::array<int, 2> ends{};
  REQUIRE(::pipe(ends.data()) == 0);
  const sg::Fence fence = sg::Fence::from_file_descriptor(ends[0]).value();
  ::close(ends[0]);
  CHECK(!fence.has_signalled());
  SECTION("that becomes readable") {
    REQUIRE(::write(ends[1], "x", 1) == 1);
    ::close(ends[1]);
    CHECK(fence.wait());
  }
  SECTION("that hangs up") {
    ::close(ends[1]);
    CHECK_ERROR(fence.wait(), io, "closed");
  }
}

TEST_CASE("a fence carries a device's own event") {
  const sg::FenceSource source(std::in_place, 42);
  CHECK(*source.fence().native<int>() == 42);
  CHECK(source.fence().native<float>() == nullptr);
}

TEST_CASE("shared memory is seen through another mapping, at any offset") {
  const sg::Memory memory = sg::shared_memory(10'000).value();
  const int file = memory.file_descriptor();
  const sg::Memory view = sg::map_file_descriptor(file, {.offset = 5001}).value();
  memory.data()[5001] = std::byte{7};
  CHECK(view.size() == 4999);
  CHECK(view.data()[0] == std::byte{7});
  CHECK(!view.is_writable());
  CHECK_ERROR(sg::map_file_descriptor(file, {.offset = 1, .length = 10'000}), invalid_argument,
              "outside a file of 10000 bytes");
  CHECK_ERROR(sg::map_file("no such file"), io, "cannot open no such file");
}

}  // namespace host_test
