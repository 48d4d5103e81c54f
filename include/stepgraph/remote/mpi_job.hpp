// A process's part in an MPI job, without MPI's types.
#pragma once

#include <memory>

#include "stepgraph/core/config.hpp"
#include "stepgraph/remote/channel.hpp"

namespace stepgraph::detail::rpc {

class MpiJob {
 public:
  STEPGRAPH_DECL static Result<std::shared_ptr<MpiJob>> join();

  MpiJob() = default;
  MpiJob(const MpiJob&) = delete;
  MpiJob& operator=(const MpiJob&) = delete;
  virtual ~MpiJob() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// False if that rank has had a channel before.
  virtual bool claim(int peer) = 0;
  virtual bool has_left(int peer) = 0;

  /// After a failure, these leave `bytes` empty.
  virtual Status send(int peer, Bytes& bytes, Patience& patience) = 0;
  virtual Status receive(int peer, Bytes& bytes, Patience& patience) = 0;
};

}  // namespace stepgraph::detail::rpc

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/remote/impl/mpi_job.hpp"  // NOLINT(misc-header-include-cycle)
#endif
