// A device in a child process, so that its crash does not take the application down.
// serve.hpp is the other end. See docs/remote.md.
#pragma once

#if !defined(__linux__) || defined(__ANDROID__)
#error "stepgraph: isolated devices need Linux, and not Android. See docs/systems.md."
#endif

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/remote/child_channel.hpp"
#include "stepgraph/remote/client.hpp"

namespace stepgraph::remote {

struct SpawnOptions {
  /// For the driver to start, to prepare a step or to run one. Past it, the driver is killed.
  Duration timeout = Duration::from_microseconds(60e6);
  /// How often, in all, a driver that has failed is started again.
  std::uint64_t restarts = 3;
};

/// Copies share the driver, which ends with the last of them and of their plans. Thread-safe: the
/// driver serves executions in turn. It serves only the process that spawned it.
template <Encodable Op>
class IsolatedDevice : public detail::rpc::Client<Op> {
 public:
  /// Starts a program that calls `serve()`: `command` is its path, or a name on `PATH`, and its
  /// arguments. It has our environment, working folder, standard output and standard error.
  static Result<IsolatedDevice> spawn(std::vector<std::string> command, SpawnOptions options = {}) {
    namespace rpc = detail::rpc;
    const auto process = std::make_shared<std::atomic<int>>();
    const auto connect = [command = std::move(command),
                          process]() -> Result<std::unique_ptr<rpc::Channel>> {
      Result<std::unique_ptr<rpc::ChildChannel>> child = rpc::ChildChannel::spawn(command);
      if (!child) return std::move(child).error();
      *process = (*child)->process_id();
      return std::move(*child);
    };
    const auto session = rpc::Session::open({connect, options.timeout, options.restarts, true});
    if (!session) return session.error();
    return IsolatedDevice(*session, process);
  }

  /// The driver runs on this machine, so it competes for its cores.
  std::uint32_t host_cores() const { return this->session().profile().host_cores; }

  /// Of the driver that was started last. It may have ended since.
  int process_id() const { return *process_; }

 private:
  /// A round trip outside a burst. It is not measured, so that plans stay the same from run to run.
  static constexpr Cost round_trip = Duration::from_microseconds(60);

  IsolatedDevice(const std::shared_ptr<detail::rpc::Session>& session,
                 std::shared_ptr<const std::atomic<int>> process)
      : detail::rpc::Client<Op>(session, detail::concat("isolated:", session->profile().name),
                                round_trip),
        process_(std::move(process)) {}

  std::shared_ptr<const std::atomic<int>> process_;
};

}  // namespace stepgraph::remote
