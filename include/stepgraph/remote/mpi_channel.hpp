// A channel between rank 0 and one further rank.
#pragma once

#include <memory>
#include <utility>

#include "stepgraph/remote/mpi_job.hpp"

namespace stepgraph::detail::rpc {

class MpiChannel final : public Channel {
 public:
  MpiChannel(std::shared_ptr<MpiJob> job, int peer) : job_(std::move(job)), peer_(peer) {}

  /// From a copy, which MPI can keep if we give up.
  Status send(ByteView bytes, int /*file*/, Patience& patience) override {
    outgoing_.assign(bytes.begin(), bytes.end());
    return job_->send(peer_, outgoing_, patience);
  }

  Status receive(Message& message, Patience& patience) override {
    for (; abandoned_ != 0; --abandoned_) {
      STEPGRAPH_TRY(job_->receive(peer_, message.bytes, patience));
    }
    return job_->receive(peer_, message.bytes, patience);
  }

  bool abandon_reply() override {
    ++abandoned_;
    return true;
  }

 private:
  std::shared_ptr<MpiJob> job_;
  int peer_;
  Bytes outgoing_;
  u64 abandoned_ = 0;
};

}  // namespace stepgraph::detail::rpc
