#include "stepgraph/solve/order.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "support/catch.hpp"

namespace order_test {

using namespace stepgraph::detail;
using Ids = Vector<u32>;

constexpr u32 add_value(OrderProblem& problem, u64 bytes) {
  problem.value_bytes.push_back(bytes);
  problem.kept.push_back(0);
  return count(problem.kept) - 1;
}

/// Gives the value that the node writes.
constexpr u32 add_node(OrderProblem& problem, const Ids& reads, u64 bytes) {
  const u32 value = add_value(problem, bytes);
  problem.reads.add(reads);
  problem.writes.push(value);
  problem.writes.close();
  return value;
}

Ids given_order(const OrderProblem& problem) {
  Ids order(problem.reads.size());
  std::iota(order.begin(), order.end(), 0U);
  return order;
}

/// `unlimited` if the order cannot run.
u64 peak(const OrderProblem& problem, const Ids& order) {
  const u32 values = count(problem.kept);
  Ids born(values, none);
  Ids dies(values, 0);
  for (u32 time = 0; time < order.size(); ++time) {
    for (const u32 value : problem.writes[order[time]]) {
      if (dies[value] != 0) return stepgraph::unlimited;
      born[value] = time;
      dies[value] = time + 1;
    }
    for (const u32 value : problem.reads[order[time]]) {
      if (value != none) dies[value] = time + 1;
    }
  }
  std::vector<u64> live(order.size() + 1);
  for (u32 value = 0; value < values; ++value) {
    live[born[value] == none ? 0 : born[value]] += problem.value_bytes[value];
    live[problem.kept[value] != 0 ? order.size() : dies[value]] -= problem.value_bytes[value];
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return std::ranges::max(live);
}

u64 ordered_peak(const OrderProblem& problem) {
  const Ids order = order_for_memory(problem);
  Ids sorted = order;
  std::ranges::sort(sorted);
  REQUIRE(sorted == given_order(problem));
  const u64 result = peak(problem, order);
  REQUIRE((result < peak(problem, sorted) || order == sorted));
  return result;
}

OrderProblem random_problem(u32 nodes, std::mt19937& random) {
  OrderProblem problem;
  add_value(problem, random() % 20);
  add_value(problem, random() % 20);
  for (u32 node = 0; node < nodes; ++node) {
    Ids reads(random() % 4);
    for (u32& value : reads) {
      value = random() % 16 == 0 ? none : static_cast<u32>(random() % problem.kept.size());
    }
    if (random() % 4 == 0) problem.writes.push(add_value(problem, random() % 20));
    add_node(problem, reads, random() % 20);
  }
  for (u8& kept : problem.kept) kept = random() % 8 == 0 ? 1 : 0;
  return problem;
}

/// Each block fans out to branches that swell and shrink, listed a layer at a time.
constexpr OrderProblem branchy(u32 blocks, u32 branches) {
  OrderProblem problem;
  u32 trunk = add_value(problem, 1);
  for (u32 block = 0; block < blocks; ++block) {
    Ids tips(branches, trunk);
    for (u32& tip : tips) tip = add_node(problem, {tip}, 100);
    for (u32& tip : tips) tip = add_node(problem, {tip}, 1);
    trunk = add_node(problem, tips, 1);
  }
  return problem;
}

static_assert(order_for_memory(branchy(1, 2)) == Ids{0, 2, 1, 3, 4});

TEST_CASE("order: an empty graph, and one whose bytes overflow, keep their order") {
  CHECK(order_for_memory({}).empty());
  OrderProblem problem = branchy(1, 2);
  problem.value_bytes[1] = stepgraph::unlimited;
  CHECK(order_for_memory(problem) == given_order(problem));
}

TEST_CASE("order: small graphs get the best of all orders") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 150; ++trial) {
    INFO("trial " << trial);
    const OrderProblem problem = random_problem(6, random);
    Ids order = given_order(problem);
    u64 best = peak(problem, order);
    while (std::ranges::next_permutation(order).found) best = std::min(best, peak(problem, order));
    REQUIRE(ordered_peak(problem) == best);
  }
}

TEST_CASE("order: larger graphs stay runnable, and gain") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 20; ++trial) {
    const OrderProblem problem = random_problem(200, random);
    CHECK(ordered_peak(problem) < peak(problem, given_order(problem)));
  }
}

TEST_CASE("order: branches run one at a time") {
  CHECK(ordered_peak(branchy(500, 8)) == 108);
  CHECK(ordered_peak(branchy(1, 20'000)) == 20'100);
}

TEST_CASE("order: weights are decoded just before their use") {
  OrderProblem problem;
  Ids weights(1000);
  for (u32& weight : weights) weight = add_node(problem, {}, 50);
  u32 trunk = add_value(problem, 10);
  for (const u32 weight : weights) {
    trunk = add_node(problem, {add_node(problem, {weight, trunk}, 10), trunk}, 10);
  }
  CHECK(ordered_peak(problem) == 70);
}

TEST_CASE("order: a value of no bytes still orders its writer first") {
  OrderProblem problem;
  const u32 first = add_node(problem, {}, 100);
  const u32 token = add_value(problem, 0);
  problem.writes.push(token);
  const u32 second = add_node(problem, {}, 100);
  add_node(problem, {first, token}, 1);
  problem.kept[second] = 1;
  CHECK(ordered_peak(problem) == 201);
}

}  // namespace order_test
