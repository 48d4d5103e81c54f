// What the protocol needs of a transport.
#pragma once

#include <chrono>
#include <optional>

#include "stepgraph/device/request.hpp"
#include "stepgraph/host/clock.hpp"
#include "stepgraph/host/file_descriptor.hpp"
#include "stepgraph/remote/wire.hpp"

namespace stepgraph::detail::rpc {

/// How long one exchange may take. It reads no clock until the first wait.
class Patience {
 public:
  /// A driver gets this long to notice the run's deadline, or to finish a run that is cancelled.
  static constexpr std::chrono::milliseconds grace{250};

  explicit Patience(Duration timeout = Duration::forever(), const Request* request = nullptr)
      : timeout_(timeout), request_(request) {}

  /// An error once it is time to give up. A channel asks every few milliseconds while it waits.
  Status check() {
    if (!limit_) limit_.emplace(timeout_);
    if (timeout_ != Duration::forever() && limit_->passed()) {
      return Error(ErrorCode::device_failed, "the driver did not answer within ",
                   timeout_.picoseconds() / 1'000'000'000, " ms");
    }
    Status run = request_ != nullptr ? request_->check() : Status();
    if (!run && !end_of_grace_) end_of_grace_.emplace(grace);
    return run || end_of_grace_->passed() ? run : Status();
  }

 private:
  Duration timeout_;
  const Request* request_;
  std::optional<Deadline> limit_;
  std::optional<Deadline> end_of_grace_;
};

struct Message {
  Bytes bytes;
  FileDescriptor file;  // Only from a client, with `map`.
};

/// Whole messages, in order, each way. One thread at a time.
class Channel {
 public:
  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  /// `file` is a descriptor to send along, or -1.
  virtual Status send(ByteView bytes, int file, Patience& patience) = 0;
  virtual Status receive(Message& message, Patience& patience) = 0;

  /// The answer to what is sent next is worth spinning for.
  virtual void expect_soon() {}
  /// Lets the peer carry on, and discards its reply. False if the peer could write to our memory.
  virtual bool abandon_reply() { return false; }
  /// Gives up on the peer, which by then can no longer write to our memory. Says what became of it.
  virtual Text cut_off() { return {}; }
};

}  // namespace stepgraph::detail::rpc
