// Devices on the further ranks of an MPI job. It needs the `mpi` part. See docs/remote.md.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "stepgraph/host/memory_space.hpp"
#include "stepgraph/remote/client.hpp"
#include "stepgraph/remote/mpi_channel.hpp"
#include "stepgraph/remote/server.hpp"

namespace stepgraph {
namespace detail::rpc {

/// The median time to write `bytes` to a pool and read them back.
inline Result<Duration> time_echo(Session& session, u64 pool, u64 bytes) {
  Bytes payload(bytes);
  std::array<Duration, 7> times;
  for (Duration& time : times) {
    const Clock::time_point start = Clock::now();
    STEPGRAPH_TRY(write_pool(session, {pool, 0, bytes}, payload.data()));
    STEPGRAPH_TRY(read_pool(session, {pool, 0, bytes}, payload.data()));
    time = Clock::now() - start;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

inline Result<Link> measure_link(Session& session) {
  const Result<Session::Turn> turn = session.take_turn();
  if (!turn) return turn.error();
  const Result<Handle> pool = allocate_pool(session, chunk_bytes);
  if (!pool) return pool.error();
  const Result<Duration> least = time_echo(session, pool->id(), 1);
  if (!least) return least.error();
  const Result<Duration> large = time_echo(session, pool->id(), chunk_bytes);
  if (!large) return large.error();
  const double microseconds = (std::max)(large->microseconds() - least->microseconds(), 1.0) / 2;
  return Link{.latency = Duration::from_picoseconds(least->picoseconds() / 2),
              .bytes_per_microsecond = static_cast<double>(chunk_bytes) / microseconds};
}

}  // namespace detail::rpc

namespace remote {

/// This process's place in the job. Rank 0 makes plans, and each further rank serves one device.
/// Copies share it. When the last copy and the last `MpiDevice` on rank 0 have gone, the further
/// ranks return from `serve()`.
class MpiWorld {
 public:
  /// Every rank calls this. Unless the application has started MPI, this does, and finalises it.
  static Result<MpiWorld> join() {
    Result<std::shared_ptr<detail::rpc::MpiJob>> job = detail::rpc::MpiJob::join();
    if (!job) return std::move(job).error();
    return MpiWorld(std::move(*job));
  }

  int rank() const { return job_->rank(); }
  int size() const { return job_->size(); }

  /// For the library.
  const std::shared_ptr<detail::rpc::MpiJob>& job() const { return job_; }

 private:
  explicit MpiWorld(std::shared_ptr<detail::rpc::MpiJob> job) : job_(std::move(job)) {}

  std::shared_ptr<detail::rpc::MpiJob> job_;
};

struct RankOptions {
  /// The bytes of weights that one plan may place on this rank, if its device states no fewer.
  std::uint64_t weight_capacity = unlimited;
};

/// Serves `device` to rank 0, on the calling thread, until rank 0 leaves.
template <Encodable Op>
Status serve(const MpiWorld& world, const std::type_identity_t<AnyDevice<Op>>& device,
             RankOptions options = {}) {
  if (world.rank() == 0) return Error(ErrorCode::invalid_argument, "rank 0 serves no device");
  detail::rpc::MpiChannel channel(world.job(), 0);
  const Status status = detail::rpc::Server(device, options.weight_capacity).serve(channel);
  return world.job()->has_left(0) ? Status() : status;
}

struct ConnectOptions {
  /// For the rank to answer, to prepare a step or to run one. Past it, the device is lost for good.
  Duration timeout = Duration::from_microseconds(60e6);
};

/// The device that a further rank serves. Tensors stay in that rank's memory between its steps.
/// Copies share it. Thread-safe: the rank serves executions in turn.
template <Encodable Op>
class MpiDevice : public detail::rpc::Client<Op> {
 public:
  /// On rank 0, once for each further rank. It measures the link.
  static Result<MpiDevice> connect(const MpiWorld& world, int rank, ConnectOptions options = {}) {
    namespace rpc = detail::rpc;
    if (world.rank() != 0 || rank < 1 || rank >= world.size() || !world.job()->claim(rank)) {
      return Error(ErrorCode::invalid_argument, "cannot connect rank ", world.rank(), " to rank ",
                   rank, " of ", world.size(), ": rank 0 connects to each further rank, once");
    }
    const auto open = [job = world.job(), rank]() -> Result<std::unique_ptr<rpc::Channel>> {
      return std::make_unique<rpc::MpiChannel>(job, rank);
    };
    const auto session = rpc::Session::open({.connect = open, .timeout = options.timeout});
    if (!session) return session.error();
    const Result<Link> link = rpc::measure_link(**session);
    if (!link) return link.error();
    return MpiDevice(*session, rank, *link);
  }

  Link link() const { return link_; }
  const MemorySpace& memory_space() const { return space_; }

  Result<Memory> allocate(std::uint64_t bytes) const {
    const auto turn = this->session().take_turn();
    if (!turn) return turn.error();
    Result<detail::rpc::Handle> pool = detail::rpc::allocate_pool(this->session(), bytes);
    if (!pool) return std::move(pool).error();
    return space_.adopt(std::make_shared<detail::rpc::Handle>(std::move(*pool)), bytes);
  }

  Status upload(Request& request) const {
    const auto turn = this->session().take_turn(&request);
    if (!turn) return turn.error();
    const ConstTensor from = request.input(0);
    const detail::rpc::Place to = detail::rpc::far_place(request.output(0), from.length());
    return detail::rpc::write_pool(this->session(), to, from.data());
  }

  Status download(Request& request) const {
    const auto turn = this->session().take_turn(&request);
    if (!turn) return turn.error();
    const Tensor to = request.output(0);
    const detail::rpc::Place from = detail::rpc::far_place(request.input(0), to.length());
    return detail::rpc::read_pool(this->session(), from, to.data());
  }

 private:
  MpiDevice(const std::shared_ptr<detail::rpc::Session>& session, int rank, Link link)
      : detail::rpc::Client<Op>(session, detail::concat("mpi:", session->profile().name, "@", rank),
                                link.latency),
        link_(link) {}

  Link link_;
  MemorySpace space_;
};

}  // namespace remote
}  // namespace stepgraph
