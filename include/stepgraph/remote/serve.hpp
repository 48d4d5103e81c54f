// The body of a driver program, which `IsolatedDevice::spawn()` starts. See docs/remote.md.
#pragma once

#if !defined(__linux__) || defined(__ANDROID__)
#error "stepgraph: isolated devices need Linux, and not Android. See docs/systems.md."
#endif

#include <fcntl.h>
#include <sys/socket.h>

#include <type_traits>
#include <utility>

#include "stepgraph/remote/server.hpp"
#include "stepgraph/remote/socket_channel.hpp"

namespace stepgraph {
namespace detail::rpc {

inline Status serve_parent(Server& server) {
  int type = 0;
  ::socklen_t length = sizeof type;
  if (::getsockopt(driver_socket, SOL_SOCKET, SO_TYPE, &type, &length) != 0 ||
      type != SOCK_SEQPACKET) {
    return Error(ErrorCode::invalid_argument,
                 "a driver is started by IsolatedDevice::spawn(), and not by hand");
  }
  // A program that the device starts must not keep the connection open after we have died.
  ::fcntl(driver_socket, F_SETFD, FD_CLOEXEC);
  const Result<Memory> shared =
      map(FileDescriptor(driver_mailboxes).get(), {.length = sizeof(Mailboxes), .writable = true});
  if (!shared) return shared.error();
  SocketChannel channel(SocketChannel::Side::driver, FileDescriptor(driver_socket), *shared);
  const Status status = server.serve(channel);
  return channel.peer_has_left() ? Status() : status;
}

}  // namespace detail::rpc

namespace remote {

/// Serves `device` to the process that spawned this one, on the calling thread, until it leaves.
template <Encodable Op>
Status serve(const std::type_identity_t<AnyDevice<Op>>& device) {
  detail::rpc::Server server(device);
  return detail::rpc::serve_parent(server);
}

}  // namespace remote
}  // namespace stepgraph
