// Tells oneDNN how many threads OpenMP will grant it.
#pragma once

#include <omp.h>

#include <algorithm>

namespace stepgraph::detail::dnn {

/// oneDNN reads the calling thread's OpenMP settings, both to make a primitive and to run it. A
/// primitive divides its work by the count at its making, and leaves undone the share of a thread
/// that it does not get. So while this lives, the count is one that a parallel region gets in full.
class ThreadCount {
 public:
  explicit ThreadCount(int wanted)
      : granted_(may_fork() ? std::min(wanted, omp_get_thread_limit()) : 1) {
    omp_set_dynamic(0);
    omp_set_num_threads(granted_);
  }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() {
    omp_set_num_threads(count_before_);
    omp_set_dynamic(dynamic_before_);
  }

  int granted() const { return granted_; }

 private:
  /// oneDNN opens no region inside another, even where OpenMP would allow it.
  static bool may_fork() { return omp_in_parallel() == 0 && omp_get_max_active_levels() > 0; }

  int granted_;
  int count_before_ = omp_get_max_threads();
  int dynamic_before_ = omp_get_dynamic();
};

}  // namespace stepgraph::detail::dnn
