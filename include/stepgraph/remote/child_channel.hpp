// A driver as a child process: starting it, ending it, and making sure that it dies with us.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/host/mapped_memory.hpp"
#include "stepgraph/remote/socket_channel.hpp"

namespace stepgraph::detail::rpc {

/// The child leads a process group, and gets `files` as its descriptors from `driver_socket` on.
inline Result<::pid_t> spawn_process(std::vector<std::string> command, std::array<int, 3> files) {
  constexpr int first_unused = driver_lifeline + 1;
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  // Moved out of the way first, so that placing one does not close another.
  std::vector<FileDescriptor> copies;
  for (const int file : files) {
    copies.emplace_back(::fcntl(file, F_DUPFD_CLOEXEC, first_unused));
    if (!copies.back()) return system_error("cannot start ", command[0]);
  }

  ::posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  int target = driver_socket;
  for (const FileDescriptor& copy : copies) {
    ::posix_spawn_file_actions_adddup2(&actions, copy.get(), target++);
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, first_unused);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::sigset_t unblocked;
  ::sigemptyset(&unblocked);
  ::posix_spawnattr_setsigmask(&attributes, &unblocked);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  ::pid_t child = 0;
  const int failure =
      ::posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), ::environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure == 0) return child;
  errno = failure;
  return system_error("cannot start ", command[0]);
}

/// The child holds the reading end of a pipe, the lifeline, on which the kernel is told to send
/// SIGKILL to its group when the writing end closes. That needs no help from a driver that hangs,
/// and, unlike `PR_SET_PDEATHSIG`, does not fire when the thread that spawned it ends.
class ChildChannel final : public SocketChannel {
 public:
  static Result<std::unique_ptr<ChildChannel>> spawn(const std::vector<std::string>& command) {
    if (command.empty()) return Error(ErrorCode::invalid_argument, "a driver needs a command");
    const Result<Memory> shared = shared_memory(sizeof(Mailboxes));
    if (!shared) return shared.error();
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      return system_error("cannot make a socket for a driver");
    }
    FileDescriptor ours(ends[0]);
    const FileDescriptor theirs(ends[1]);
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return system_error("cannot make a pipe");
    const FileDescriptor watched(ends[0]);
    FileDescriptor held(ends[1]);
    const ::timeval slice{.tv_sec = 0, .tv_usec = 10'000};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
      if (::setsockopt(ours.get(), SOL_SOCKET, option, &slice, sizeof slice) != 0) {
        return system_error("cannot set a socket's timeout");
      }
    }

    auto channel = std::make_unique<ChildChannel>(std::move(ours), *shared, std::move(held));
    const Result<::pid_t> child =
        spawn_process(command, {theirs.get(), shared->file_descriptor(), watched.get()});
    if (!child) return child.error();
    channel->child_ = *child;
    if (::fcntl(watched.get(), F_SETOWN, -*child) != 0 ||
        ::fcntl(watched.get(), F_SETSIG, SIGKILL) != 0 ||
        ::fcntl(watched.get(), F_SETFL, O_ASYNC) != 0) {
      // A child that has left already is reported by the first exchange, with its status.
      if (errno != ESRCH) return system_error("cannot tie a driver's life to ours");
    }
    return channel;
  }

  ChildChannel(FileDescriptor socket, Memory shared, FileDescriptor lifeline)
      : SocketChannel(Side::client, std::move(socket), std::move(shared)),
        lifeline_(std::move(lifeline)) {}

  /// The driver gets a moment to run its destructors. A forked copy only closes its descriptors.
  ~ChildChannel() override {
    if (child_ == 0 || ::getpid() != parent_) return;
    ::shutdown(socket(), SHUT_RDWR);
    wait_for_group(std::chrono::seconds(1));
    kill_and_reap();
  }

  ::pid_t process_id() const { return child_; }

  Text cut_off() override {
    if (peer_has_left()) wait_for_group(std::chrono::milliseconds(50));
    const ::siginfo_t end = kill_and_reap();
    if (!peer_has_left() || end.si_pid == 0) return Text("; the driver was killed");
    if (end.si_code == CLD_EXITED) return concat("; the driver exited with status ", end.si_status);
    return concat("; the driver died of signal ", end.si_status);
  }

 private:
  /// Until no process holds the lifeline. A process loses its memory before its descriptors.
  void wait_for_group(std::chrono::milliseconds longest) const {
    ::pollfd entry{lifeline_.get(), 0, 0};
    const Deadline deadline(longest);
    while (::poll(&entry, 1, 10) <= 0 && !deadline.passed()) {
    }
  }

  /// `si_pid` is 0 if the application reaped the child itself.
  ::siginfo_t kill_and_reap() {
    const ::pid_t child = std::exchange(child_, 0);
    const auto id = static_cast<::id_t>(child);
    ::siginfo_t end{};
    // Once it has been reaped, its number may be another process's.
    if (::waitid(P_PID, id, &end, WEXITED | WNOHANG | WNOWAIT) != 0) return {};
    ::kill(-child, SIGKILL);
    ::kill(child, SIGKILL);  // It may have left its group.
    while (::waitid(P_PID, id, &end, WEXITED) != 0 && errno == EINTR) {
    }
    wait_for_group(std::chrono::seconds(1));
    return end;
  }

  FileDescriptor lifeline_;
  ::pid_t parent_ = ::getpid();
  ::pid_t child_ = 0;
};

}  // namespace stepgraph::detail::rpc
