// Small messages through shared memory, to a receiver that is spinning for one.
//
// The receiver opens its box and spins. A sender that finds the box open fills it; any other uses
// the socket. One compare-and-swap settles the race with a receiver that gives up and closes the
// box, so nobody needs waking but by the socket, which also tells of a peer's death at once.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <utility>

#include "stepgraph/host/clock.hpp"
#include "stepgraph/host/cores.hpp"
#include "stepgraph/remote/wire.hpp"

namespace stepgraph::detail::rpc {

/// Either process may write anything here at any time, so each value is read once and checked.
struct alignas(128) Mailbox {
  static constexpr u32 closed = 0;
  static constexpr u32 open = 1;
  static constexpr u32 full = 2;  // Plus the message's length.

  std::atomic<u32> state;
  std::atomic<int> receiver_cpu;  // When it last opened the box.
  std::array<std::byte, 8184> bytes;
};
static_assert(std::atomic<u32>::is_always_lock_free);

struct Mailboxes {
  Mailbox requests;
  Mailbox replies;
};

/// One side's use of the two boxes.
class MailboxEnd {
 public:
  /// Longer than it takes to wake a process, or the two would never both be spinning.
  static constexpr std::chrono::microseconds spin{200};

  MailboxEnd(Mailbox& in, Mailbox& out) : in_(in), out_(out) {}

  /// Call before sending what the expected message answers.
  void open() {
    in_.receiver_cpu.store(::sched_getcpu(), std::memory_order_relaxed);
    in_.state.store(Mailbox::open, std::memory_order_release);
    is_open_ = true;
  }

  /// If not, the peer stops spinning, and turns to the socket.
  bool try_send(ByteView message, bool allowed) {
    u32 expected = out_.state.load(std::memory_order_acquire);
    if (expected != Mailbox::open) return false;
    const bool fits = allowed && message.size() <= out_.bytes.size();
    if (fits) std::memcpy(out_.bytes.data(), message.data(), message.size());
    const u32 next = fits ? Mailbox::full + count(message) : Mailbox::closed;
    return out_.state.compare_exchange_strong(expected, next, std::memory_order_release) && fits;
  }

  /// False if the message is to come by the socket.
  Result<bool> try_receive(Bytes& message) {
    if (!std::exchange(is_open_, false)) return false;
    const u32 state = wait();
    if (state == Mailbox::closed) return false;
    if (state - Mailbox::full > in_.bytes.size()) {
      return Error(ErrorCode::device_failed, "a message in shared memory has an impossible length");
    }
    message.assign(in_.bytes.begin(), in_.bytes.begin() + (state - Mailbox::full));
    return true;
  }

 private:
  /// Never `open`.
  u32 wait() {
    // Spinning on the peer's own processor only keeps it from answering.
    if (out_.receiver_cpu.load(std::memory_order_relaxed) != ::sched_getcpu()) {
      const Clock::time_point start = Clock::now();
      do {
        for (int look = 0; look < 64; ++look) {
          const u32 state = in_.state.load(std::memory_order_acquire);
          if (state != Mailbox::open) return state;
          relax_cpu();
        }
      } while (Clock::now() - start < spin);
    }
    u32 state = Mailbox::open;
    return in_.state.compare_exchange_strong(state, Mailbox::closed) ? Mailbox::closed : state;
  }

  Mailbox& in_;
  Mailbox& out_;
  bool is_open_ = false;
};

}  // namespace stepgraph::detail::rpc
