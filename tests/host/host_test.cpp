// Fences and mapped memory.
#ifndef _WIN32
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#endif

#include <array>
#include <cstddef>
#include <thread>

#include "stepgraph/host/fence.hpp"
#include "stepgraph/host/mapped_memory.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

namespace host_test {

namespace sg = stepgraph;

TEST_CASE("a fence's failure reaches every waiter") {
  const sg::FenceSource source;
  const sg::Fence fence = source.fence();
  std::array<sg::Status, 3> heard;
  fence.then([&](const sg::Status& outcome) { heard[0] = outcome; });
  std::thread first([&] { heard[1] = fence.wait(); });
  std::thread second([&] { heard[2] = fence.wait(); });
  CHECK(!fence.has_signalled());
  source.signal(sg::Error(sg::ErrorCode::device_failed, "lost"));
  source.signal();
  first.join();
  second.join();
  for (const sg::Status& outcome : heard) CHECK_ERROR(outcome, device_failed, "lost");
}

TEST_CASE("an abandoned fence fails") {
  const sg::Fence fence = sg::FenceSource().fence();
  CHECK_ERROR(fence.wait(), device_failed, "abandoned");
}

#ifdef _WIN32

TEST_CASE("fences and file descriptors") { SKIP("Windows has no descriptors to poll"); }

#else

bool is_readable(int descriptor) {
  ::pollfd entry{descriptor, POLLIN, 0};
  return ::poll(&entry, 1, 0) == 1;
}

TEST_CASE("a fence's descriptor is readable once it has signalled, even a failure") {
  const sg::FenceSource source;
  const int descriptor = source.fence().file_descriptor().value();
  CHECK(!is_readable(descriptor));
  source.signal(sg::Error(sg::ErrorCode::device_failed, "lost"));
  CHECK(is_readable(descriptor));
  sg::Fence signalled;
  CHECK(is_readable(signalled.file_descriptor().value()));
}

/// The outcome of a fence on a pipe, or on a socket of this type, whose other end then closes.
sg::Status after_close(int type, bool written) {
  std::array<int, 2> ends{};
  REQUIRE((type == 0 ? ::pipe(ends.data()) : ::socketpair(AF_UNIX, type, 0, ends.data())) == 0);
  const sg::Fence fence = sg::Fence::from_file_descriptor(ends[0]).value();
  ::close(ends[0]);
  CHECK(!fence.has_signalled());
  if (written) REQUIRE(::write(ends[1], "x", 1) == 1);
  ::close(ends[1]);
  return fence.wait();
}

TEST_CASE("a fence follows a file descriptor") {
  for (const int type : {0, int{SOCK_STREAM}, int{SOCK_SEQPACKET}}) {
    INFO("type " << type);
    CHECK(after_close(type, true));
    CHECK_ERROR(after_close(type, false), io, "closed");
  }
}

TEST_CASE("a fence fails when its socket's peer stops writing with nothing written") {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  const sg::detail::FileDescriptor ours(ends[0]);
  const sg::detail::FileDescriptor theirs(ends[1]);
  ::shutdown(theirs.get(), SHUT_WR);
  CHECK_ERROR(sg::Fence::from_file_descriptor(ours.get()).value().wait(), io, "closed");
}

#endif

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
