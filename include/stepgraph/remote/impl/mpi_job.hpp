// The calls to MPI.
#pragma once

#include <mpi.h>
#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <new>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/remote/mpi_job.hpp"  // NOLINT(misc-header-include-cycle)

namespace stepgraph::detail::rpc {

/// Every call to MPI returns at once and is made under one lock, so
/// `MPI_THREAD_SERIALIZED` is enough, and a wait neither burns a core nor lasts for ever.
class JoinedMpiJob final : public MpiJob {
 public:
  /// A message with no bytes says goodbye.
  static constexpr int tag = 0;

  static Result<std::shared_ptr<MpiJob>> start() {
    auto job = std::make_shared<JoinedMpiJob>();
    int started = 0;
    int threads = 0;
    STEPGRAPH_TRY(checked(MPI_Initialized(&started)));
    STEPGRAPH_TRY(
        checked(started != 0 ? MPI_Query_thread(&threads)
                             : MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threads)));
    job->finalizes_ = started == 0;
    if (threads < MPI_THREAD_SERIALIZED) {
      return Error(ErrorCode::unsupported,
                   "MPI must be started with MPI_THREAD_SERIALIZED or more");
    }
    STEPGRAPH_TRY(checked(MPI_Comm_dup(MPI_COMM_WORLD, &job->ranks_)));
    STEPGRAPH_TRY(checked(MPI_Comm_set_errhandler(job->ranks_, MPI_ERRORS_RETURN)));
    STEPGRAPH_TRY(checked(MPI_Comm_rank(job->ranks_, &job->rank_)));
    STEPGRAPH_TRY(checked(MPI_Comm_size(job->ranks_, &job->size_)));
    job->peers_.resize(static_cast<std::size_t>(job->size_));
    return std::shared_ptr<MpiJob>(std::move(job));
  }

  /// Finalising would wait for a rank that hangs. Leaving without it makes `mpiexec` end them all.
  ~JoinedMpiJob() override {
    bool all_left = true;
    for (int peer = 1; rank_ == 0 && peer < size_; ++peer) all_left = dismiss(peer) && all_left;
    if (rank_ != 0) all_left = dismiss(0);
    // MPI may still use the buffers of unfinished transfers, so those are never freed.
    if (!unfinished_.empty()) new (std::nothrow) std::list<Bytes>(std::move(unfinished_));
    if (!all_left) return;
    if (ranks_ != MPI_COMM_NULL) MPI_Comm_free(&ranks_);
    if (finalizes_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  bool claim(int peer) override {
    const std::scoped_lock lock(mutex_);
    return (std::exchange(peer_state(peer), peer_state(peer) | has_channel) & has_channel) == 0;
  }
  bool has_left(int peer) override {
    const std::scoped_lock lock(mutex_);
    return (peer_state(peer) & said_goodbye) != 0;
  }

  Status send(int peer, Bytes& bytes, Patience& patience) override {
    MPI_Request transfer = MPI_REQUEST_NULL;
    STEPGRAPH_TRY(call(MPI_Isend, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, tag,
                       ranks_, &transfer));
    return finish(transfer, bytes, patience);
  }

  Status receive(int peer, Bytes& bytes, Patience& patience) override {
    MPI_Message arrival = MPI_MESSAGE_NULL;
    MPI_Status facts;
    STEPGRAPH_TRY(wait(patience, [&](int* done) {
      return MPI_Improbe(peer, tag, ranks_, done, &arrival, &facts);
    }));
    int length = 0;
    STEPGRAPH_TRY(call(MPI_Get_count, &facts, MPI_BYTE, &length));
    bytes.resize(static_cast<std::size_t>((std::max)(length, 0)));
    MPI_Request transfer = MPI_REQUEST_NULL;
    STEPGRAPH_TRY(call(MPI_Imrecv, bytes.data(), length, MPI_BYTE, &arrival, &transfer));
    const Status finished = finish(transfer, bytes, patience);
    if (!finished) return Error(ErrorCode::device_failed, finished.error().cause());
    if (length != 0) return {};
    const std::scoped_lock lock(mutex_);
    peer_state(peer) |= said_goodbye;
    return Error(ErrorCode::device_failed, "rank ", peer, " has left");
  }

 private:
  static constexpr unsigned has_channel = 1;
  static constexpr unsigned said_goodbye = 2;

  unsigned& peer_state(int peer) { return peers_[static_cast<std::size_t>(peer)]; }

  static Status checked(int code) {
    if (code == MPI_SUCCESS) return {};
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(code, text.data(), &length);
    return Error(ErrorCode::device_failed, "MPI failed: ", std::string_view(text.data()));
  }

  template <class Function, class... Arguments>
  Status call(const Function& function, Arguments... arguments) {
    const std::scoped_lock lock(mutex_);
    return checked(function(arguments...));
  }

  /// Spins briefly, then sleeps for a sixteenth of the time waited so far, up to a millisecond.
  template <class Poll>
  Status wait(Patience& patience, const Poll& poll) {
    using std::chrono::microseconds;
    const Clock::time_point start = Clock::now();
    for (int done = 0;;) {
      STEPGRAPH_TRY(call(poll, &done));
      if (done != 0) return {};
      STEPGRAPH_TRY(patience.check());
      const Clock::duration waited = Clock::now() - start;
      if (waited < microseconds(200)) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, microseconds(1000)));
      }
    }
  }

  Status finish(MPI_Request transfer, Bytes& bytes, Patience& patience) {
    Status status =
        wait(patience, [&](int* done) { return MPI_Test(&transfer, done, MPI_STATUS_IGNORE); });
    const std::scoped_lock lock(mutex_);
    if (!status) unfinished_.push_back(std::exchange(bytes, {}));
    return status;
  }

  /// Says goodbye, and discards messages until the peer has done so too. A further rank waits for
  /// as long as rank 0 runs.
  bool dismiss(int peer) {
    Patience patience(rank_ == 0 ? Duration(std::chrono::seconds(10)) : Duration::forever());
    Bytes bytes;
    if (!send(peer, bytes, patience)) return false;
    while (!has_left(peer) && receive(peer, bytes, patience)) {
    }
    return has_left(peer);
  }

  std::mutex mutex_;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  bool finalizes_ = false;
  std::vector<unsigned> peers_;
  std::list<Bytes> unfinished_;
};

STEPGRAPH_DECL Result<std::shared_ptr<MpiJob>> MpiJob::join() { return JoinedMpiJob::start(); }

}  // namespace stepgraph::detail::rpc
