// The threads that oneDNN's primitives and the device's own loops run on.
#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <mutex>
#include <utility>

#include <oneapi/dnnl/dnnl.hpp>

#if DNNL_CPU_RUNTIME != DNNL_RUNTIME_THREADPOOL
#error "stepgraph needs oneDNN built with ONEDNN_CPU_RUNTIME=THREADPOOL: see docs/onednn.md"
#endif

#include <oneapi/dnnl/dnnl_threadpool.hpp>

#include "stepgraph/host/thread_pool.hpp"

namespace stepgraph::detail::dnn {

/// A pool as oneDNN sees it: with two tasks for each thread, so that a slow one can be relieved.
class Team final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  Team(const dnnl::engine& engine, int threads)
      : tasks_(threads == 1 ? 1 : threads * 2),
        pool_(threads),
        stream_(dnnl::threadpool_interop::make_stream(engine, this)) {}

  int get_num_threads() const override { return tasks_; }
  bool get_in_parallel() const override { return pool_.is_within_task(); }
  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    pool_.run(count, [&](int i) { task(i, count); });
  }
  u64 get_flags() const override { return 0; }
  void wait() override {}

  ThreadPool& pool() { return pool_; }
  dnnl::stream& stream() { return stream_; }

  /// The calling thread's, while a `TeamLease` lives.
  static Team*& current() {
    thread_local Team* team = nullptr;
    return team;
  }

 private:
  int tasks_;
  ThreadPool pool_;
  dnnl::stream stream_;
};

/// A device's teams that are not in use. It gets as many as it has had calls at once.
struct IdleTeams {
  std::mutex mutex;
  std::list<Team> teams;
};

/// Gives the calling thread a team. oneDNN divides a primitive's work when it makes it, by a count
/// that it keeps for each thread, so this sets that too.
class TeamLease {
 public:
  TeamLease(IdleTeams& idle, const dnnl::engine& engine, int threads, bool rests = true)
      : idle_(idle), rests_(rests) {
    {
      const std::scoped_lock lock(idle_.mutex);
      if (idle_.teams.empty()) idle_.teams.emplace_back(engine, threads);
      held_.splice(held_.end(), idle_.teams, idle_.teams.begin());
    }
    Team::current() = &held_.front();
    dnnl_threadpool_interop_get_max_concurrency(&count_before_);
    dnnl_threadpool_interop_set_max_concurrency(held_.front().get_num_threads());
  }
  TeamLease(const TeamLease&) = delete;
  TeamLease& operator=(const TeamLease&) = delete;
  ~TeamLease() {
    dnnl_threadpool_interop_set_max_concurrency(count_before_);
    Team::current() = nullptr;
    if (rests_) held_.front().pool().rest();
    const std::scoped_lock lock(idle_.mutex);
    idle_.teams.splice(idle_.teams.begin(), held_);
  }

 private:
  IdleTeams& idle_;
  bool rests_;
  std::list<Team> held_;
  int count_before_ = 1;
};

/// Calls `body(first, end)` for ranges that cover those below `count`. Together the calls read
/// `elements` values, and few are not worth another thread.
template <class Body>
void parallel_ranges(i64 count, i64 elements, const Body& body) {
  if (elements < 16'384) return body(0, count);
  Team& team = *Team::current();
  const i64 tasks = std::min<i64>(count, team.get_num_threads());
  team.pool().run(static_cast<int>(tasks),
                  [&](i64 task) { body(count * task / tasks, count * (task + 1) / tasks); });
}

/// The same with `body(i)` for each.
template <class Body>
void parallel_for(i64 count, i64 elements, const Body& body) {
  parallel_ranges(count, elements, [&](i64 first, i64 end) {
    for (i64 i = first; i < end; ++i) body(i);
  });
}

}  // namespace stepgraph::detail::dnn
