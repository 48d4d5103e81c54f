// The vocabulary types.
#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/core/source_operand_map.hpp"
#include "stepgraph/core/tensor_type.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

namespace core_test {

namespace sg = stepgraph;

TEST_CASE("a result holds a value or an error, and value() throws the error") {
  sg::Result<std::unique_ptr<int>> result = std::make_unique<int>(4);
  CHECK(*result.value() == 4);
  result = sg::Error(sg::ErrorCode::io, "shape ", sg::Shape{2, -3}, " of ", sg::f32({1}));
  CHECK(result.error().message() == "shape [2, -3] of f32[1]");
  CHECK_THROWS_AS(result.value(), sg::BadResultAccess);
}

TEST_CASE("a long cause is kept whole") {
  const std::string half(150, 'x');
  CHECK(sg::Error(sg::ErrorCode::io, half, half).with_note("!").message() == half + half + "!");
}

TEST_CASE("STEPGRAPH_TRY leaves an lvalue whole, and moves from an rvalue") {
  const std::string cause(200, 'x');
  sg::Status kept = sg::Error(sg::ErrorCode::io, cause);
  const auto pass_on = []<class Given>(Given&& status) -> sg::Status {
    STEPGRAPH_TRY(std::forward<Given>(status));
    return {};
  };
  CHECK(pass_on(kept).error().cause() == cause);
  REQUIRE(kept.error().cause() == cause);
  const void* const text = kept.error().cause().data();
  const sg::Status moved = pass_on(std::move(kept));
  CHECK(static_cast<const void*>(moved.error().cause().data()) == text);
}

TEST_CASE("a tensor type knows its sizes and the shapes that it allows") {
  const sg::TensorType type = sg::f32({sg::dynamic.named("batch").up_to(8), std::size_t{3}});
  CHECK(sg::to_string(type) == "f32[batch<=8, 3]");
  CHECK(type.max_bytes() == 96U);
  CHECK(type.allows(sg::Shape{0, 3}));
  CHECK(!type.allows(sg::Shape{9, 3}));
  CHECK(!type.allows(sg::Shape{3}));
  CHECK(!sg::f32({sg::dynamic}).max_bytes());
  CHECK(sg::TensorType(sg::ElementType::i4, {3}).max_bytes() == 2U);
  CHECK(!sg::TensorType(sg::ElementType::f32).allows(sg::Shape(std::vector<int>(40, 1))));
}

TEST_CASE("costs saturate") {
  const sg::Cost huge = sg::Cost(std::chrono::hours(1)) * 1'000'000;
  CHECK((huge + huge).time() == sg::Duration::forever());
  const sg::Link link{.latency = std::chrono::microseconds(20), .bytes_per_microsecond = 4000};
  CHECK(link.copy_cost(8000).time() == sg::Duration(std::chrono::microseconds(22)));
}

template <class Storage>
constexpr bool maps_operands() {
  const sg::SourceOperandIndex outer{sg::SourceModelIndex(0), sg::OperandIndex(3)};
  const sg::SourceOperandIndex inner{sg::SourceModelIndex(2), sg::OperandIndex(3)};
  sg::SourceOperandMap<int, Storage> map;
  map[inner] = 7;
  const bool absent = map.find(outer) == nullptr;
  map[outer] += 1;
  return absent && map.size() == 2 && *map.find(inner) == 7 && *map.find(outer) == 1;
}

TEST_CASE("a source operand map tells graphs apart") {
  static_assert(maps_operands<sg::DenseStorage>());
  CHECK(maps_operands<sg::SparseStorage>());
}

TEST_CASE("a dense source operand map keeps its values as its graphs grow in turn") {
  const auto key = [](std::uint32_t graph, std::uint32_t operand) {
    return sg::SourceOperandIndex{sg::SourceModelIndex(graph), sg::OperandIndex(operand)};
  };
  sg::SourceOperandMap<std::unique_ptr<std::uint32_t>> map;
  for (std::uint32_t operand = 0; operand < 40; operand += 2) {
    for (const std::uint32_t graph : {3U, 0U, 1U}) {
      map[key(graph, operand)] = std::make_unique<std::uint32_t>((100 * graph) + operand);
    }
  }
  CHECK(map.size() == 60);
  for (std::uint32_t graph = 0; graph < 5; ++graph) {
    for (std::uint32_t operand = 0; operand < 100; ++operand) {
      const auto* found = map.find(key(graph, operand));
      REQUIRE((found != nullptr) == (graph != 2 && graph != 4 && operand < 40 && operand % 2 == 0));
      if (found != nullptr) CHECK(**found == (100 * graph) + operand);
    }
  }
}

TEST_CASE("regions are checked, and listeners hear when the last one goes") {
  int released = 0;
  sg::Memory region;
  {
    const sg::Memory whole = sg::Memory::allocate(100).value();
    whole.on_release([&] { ++released; });
    region = whole.region(10, 90).value().region(5, 5).value();
    CHECK(region.data() == whole.data() + 15);
    CHECK_ERROR(whole.region(10, 91), invalid_argument, "outside a memory of 100 bytes");
    CHECK_ERROR(whole.region(sg::unlimited, 2), invalid_argument, "outside");
  }
  CHECK(released == 0);
  region = {};
  CHECK(released == 1);
  CHECK_ERROR(sg::Memory::allocate(sg::unlimited), out_of_memory, "cannot allocate");
}

}  // namespace core_test
