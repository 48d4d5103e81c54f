// With every input bounded, a decoder's memory is all planned.
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "support/allocations.hpp"
#include "support/catch.hpp"
#include "support/onnx_model.hpp"

namespace decoder_allocation_test {

namespace sg = stepgraph;

const char* const decoder = R"(
  g (float[1,2] x, float[past,2] keys) => (y, present)
    <int64 zero = {0}, int64 one = {1}, float low = {-1000}, float[2,2] w = {1,2,3,4}> {
    shape = Shape(keys)
    n = Gather(shape, zero)
    total = Add(n, one)
    position = Range(n, total, one)
    all = Range(zero, total, one)
    mask = LessOrEqual(all, position)
    key = MatMul(x, w)
    present = Concat<axis = 0>(keys, key)
    across = Transpose(present)
    scores = MatMul(x, across)
    masked = Where(mask, scores, low)
    weights = Softmax(masked)
    y = MatMul(weights, present)
  })";

/// Gives each output its shape, and computes nothing: a kernel's allocations are not the library's.
struct Sizer {
  const sg::Model<sg::onnx::Op>* model;
  const std::int64_t* length;

  static std::string_view name() { return "sizer"; }
  static sg::Support supports(sg::OperationView<sg::onnx::Op> /*op*/) {
    return sg::costs(sg::Duration::from_microseconds(1));
  }
  sg::Status run(const sg::onnx::Op& op, sg::Request& request) const {
    std::uint32_t id = 0;
    while (&model->operation(id)->definition() != &op.definition()) ++id;
    sg::Shape shape;
    for (const std::int64_t size : model->operation(id).output(0).shape())
      shape.push_back(size < 0 ? *length : size);
    STEPGRAPH_TRY(request.resize_output(0, shape));
    return {};
  }
};

/// Over the second to the 64th token.
std::uint64_t allocations_with(sg::Dimension past) {
  const auto model = support::onnx_model(decoder, {.dimensions = {{"past", past}}});
  std::int64_t length = 1;
  sg::Execution execution =
      sg::compile(model, sg::DeviceSet{Sizer{&model, &length}}).value().make_execution();
  const std::vector<float> zeros(128);
  const auto next_token = [&] {
    execution.set_input("x", std::span(zeros).first(2)).value();
    execution.set_input("keys", std::span(zeros).first(2 * static_cast<std::size_t>(length - 1)))
        .value();
    execution.compute().value();
  };
  next_token();
  const std::uint64_t count = support::allocations_in([&] {
    while (++length <= 64) next_token();
  });
  CHECK(execution.output_shape("present").value() == sg::Shape{64, 2});
  if (past.maximum()) {
    CHECK(execution.set_input("keys", zeros).error().message() ==
          "input 'keys' is [?<=63, 2], but is given the shape [64, 2]");
  }
  return count;
}

TEST_CASE("a decoder allocates nothing as its cache grows to its bound, and refuses more") {
  CHECK(allocations_with(sg::dynamic.up_to(63)) == 0);
  CHECK(allocations_with(sg::dynamic) > 0);
}

}  // namespace decoder_allocation_test
