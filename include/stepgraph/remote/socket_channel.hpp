// A channel between two processes of one machine: a socket, and mailboxes for bursts.
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <utility>

#include "stepgraph/core/memory.hpp"
#include "stepgraph/remote/channel.hpp"
#include "stepgraph/remote/mailbox.hpp"

namespace stepgraph::detail::rpc {

// The descriptors that a driver is started with.
inline constexpr int driver_socket = 3;
inline constexpr int driver_mailboxes = 4;
inline constexpr int driver_lifeline = 5;

/// A message is a row of packets, each led by a byte that says whether more follow. No length is
/// ever claimed, so a peer makes us allocate only what it really sends.
class SocketChannel : public Channel {
 public:
  enum class Side : u8 { client, driver };

  /// `socket` is a `SOCK_SEQPACKET`. `shared` holds `Mailboxes`.
  SocketChannel(Side side, FileDescriptor socket, Memory shared)
      : side_(side),
        socket_(std::move(socket)),
        shared_(std::move(shared)),
        boxes_(side == Side::client ? MailboxEnd(mailboxes().replies, mailboxes().requests)
                                    : MailboxEnd(mailboxes().requests, mailboxes().replies)) {}

  void expect_soon() override { boxes_.open(); }

  Status send(ByteView bytes, int file, Patience& patience) override {
    if (boxes_.try_send(bytes, file < 0)) return {};
    while (!bytes.empty()) {
      const ByteView part = bytes.first((std::min)(bytes.size(), packet_.size() - 1));
      if (send_packet(part, part.size() < bytes.size(), file)) {
        bytes = bytes.subspan(part.size());
        file = -1;
      } else {
        STEPGRAPH_TRY(after_failure(patience));
      }
    }
    return {};
  }

  Status receive(Message& message, Patience& patience) override {
    message.file = {};
    const Result<bool> mailed = boxes_.try_receive(message.bytes);
    if (!mailed) return mailed.error();
    if (*mailed) return {};
    message.bytes.clear();
    for (;;) {
      const ::ssize_t length = receive_packet(message.file);
      if (length == 0) return hung_up();
      if (length < 0) {
        STEPGRAPH_TRY(after_failure(patience));
        continue;
      }
      if (length > std::ssize(packet_) || packet_[0] > std::byte{1} ||
          message.bytes.size() + static_cast<u64>(length) > most_message_bytes) {
        return Error(ErrorCode::device_failed, "a packet is malformed, or a message too long");
      }
      message.bytes.insert(message.bytes.end(), packet_.begin() + 1, packet_.begin() + length);
      if (packet_[0] == std::byte{0}) return {};
      STEPGRAPH_TRY(patience.check());
    }
  }

  bool peer_has_left() const { return peer_has_left_; }

 protected:
  int socket() const { return socket_.get(); }

 private:
  struct Control {
    alignas(::cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes{};

    void attach(::msghdr& header) {
      header.msg_control = bytes.data();
      header.msg_controllen = bytes.size();
    }
  };

  Mailboxes& mailboxes() const { return *reinterpret_cast<Mailboxes*>(shared_.data()); }

  bool send_packet(ByteView part, bool more, int file) const {
    auto lead = static_cast<std::byte>(more);
    std::array<::iovec, 2> pieces{{{&lead, 1}, {const_cast<std::byte*>(part.data()), part.size()}}};
    ::msghdr header{};
    header.msg_iov = pieces.data();
    header.msg_iovlen = pieces.size();
    Control control;
    if (file >= 0) {
      control.attach(header);
      ::cmsghdr& rights = *static_cast<::cmsghdr*>(header.msg_control);
      rights.cmsg_len = CMSG_LEN(sizeof file);
      rights.cmsg_level = SOL_SOCKET;
      rights.cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(&rights), &file, sizeof file);
    }
    return ::sendmsg(socket_.get(), &header, MSG_NOSIGNAL) >= 0;
  }

  /// The packet's real length. The kernel closes any descriptor that a driver sends.
  ::ssize_t receive_packet(FileDescriptor& file) {
    ::iovec piece{packet_.data(), packet_.size()};
    ::msghdr header{};
    header.msg_iov = &piece;
    header.msg_iovlen = 1;
    Control control;
    if (side_ == Side::driver) control.attach(header);
    const ::ssize_t length = ::recvmsg(socket_.get(), &header, MSG_TRUNC | MSG_CMSG_CLOEXEC);
    const ::cmsghdr* rights = length > 0 ? CMSG_FIRSTHDR(&header) : nullptr;
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights), sizeof number);
      file = FileDescriptor(number);
    }
    return length;
  }

  /// Success means that the call should be tried again.
  Status after_failure(Patience& patience) {
    if (errno == EAGAIN || errno == EINTR) return patience.check();
    if (errno == EPIPE || errno == ECONNRESET) return hung_up();
    return Error(ErrorCode::device_failed, system_error("the connection failed").cause());
  }

  Error hung_up() {
    peer_has_left_ = true;
    return Error(ErrorCode::device_failed, "the connection was closed");
  }

  Side side_;
  FileDescriptor socket_;
  Memory shared_;
  MailboxEnd boxes_;
  Bytes packet_ = Bytes(std::size_t{32} << 10U);
  bool peer_has_left_ = false;
};

}  // namespace stepgraph::detail::rpc
