// The pool that shares out a loop's tasks.
#include "stepgraph/host/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/fork.hpp"

namespace thread_pool_test {

using stepgraph::detail::ThreadPool;

bool runs_each_once(ThreadPool& pool, int count) {
  std::vector<int> calls(static_cast<std::size_t>(count));
  pool.run(count, [&](int i) { ++calls[static_cast<std::size_t>(i)]; });
  return std::ranges::count(calls, 1) == count;
}

TEST_CASE("a pool runs each task once, whether its workers poll or sleep") {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    int wrong = 0;
    for (int loop = 0; loop < 500; ++loop) {
      if (loop % 3 == 0) pool.rest();
      if (!runs_each_once(pool, loop % 13)) ++wrong;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("the others take the share of a thread that is held up") {
  // The first task of each share waits for all that follow it.
  for (const int held : {0, 4}) {
    ThreadPool pool(2);
    std::atomic<int> done = 0;
    pool.run(8, [&](int i) {
      while (i == held && done < 7) std::this_thread::yield();
      ++done;
    });
    CHECK(done == 8);
  }
}

TEST_CASE("a loop within a task runs on that task's thread") {
  ThreadPool pool(3);
  std::atomic<int> in_place = 0;
  pool.run(6, [&](int /*outer*/) {
    pool.run(4, [&, own = std::this_thread::get_id()](int /*inner*/) {
      if (std::this_thread::get_id() == own) ++in_place;
    });
  });
  CHECK(in_place == 24);
}

TEST_CASE("a pool works, and ends, in a forked child that has none of its workers") {
  if (!support::can_fork) SKIP("this system has no fork()");
  auto pool = std::make_unique<ThreadPool>(3);
  REQUIRE(runs_each_once(*pool, 9));
  CHECK(support::holds_in_child([&] {
    const bool ran = runs_each_once(*pool, 9);
    pool.reset();
    return ran;
  }));
}

}  // namespace thread_pool_test
