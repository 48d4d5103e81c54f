// Equal weights, in one file and in two.
#include <sys/stat.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"
#include "support/catch.hpp"
#include "support/onnx_files.hpp"
#include "support/onnx_model.hpp"

namespace shared_weights_test {

namespace sg = stepgraph;
using Model = sg::Model<sg::onnx::Op>;

constexpr int side = 512;

/// Operation K reads a weight that is all zeros but for `marks[K]` near its end. The last one reads
/// a transposed weight.
std::string file_with(const std::vector<float>& marks) {
  onnx::ModelProto proto = support::onnx_proto(R"(g (float[1,512] x) => (float[1,512] y) {
      a = MatMul(x, w0)  b = MatMul(a, w1)  t = Transpose(w2)  y = MatMul(b, t) })");
  for (int k = 0; const float mark : marks) {
    std::vector<float> values(side * side);
    values[values.size() - 7] = mark;
    auto& weight = *proto.mutable_graph()->add_initializer() = sg::detail::make_tensor_proto(
        sg::ElementType::f32, sg::Shape{side, side}, std::as_bytes(std::span(values)));
    weight.set_name("w" + std::to_string(k++));
  }
  return proto.SerializeAsString();
}

sg::Operand weight(const Model& model, std::uint32_t k) { return model.operation(k).input(1); }
const void* address(const Model& model, std::uint32_t k) {
  return weight(model, k).values().data();
}

/// In weights.
long scratch_size(sg::Operand mapped) {
  struct ::stat facts{};
  REQUIRE(::fstat(mapped.memory().file_descriptor(), &facts) == 0);
  return facts.st_size / (side * side * 4L);
}

TEST_CASE("equal weights of one file are one operand") {
  const support::OnnxFolder folder;
  for (const bool paged : {true, false}) {
    const Model model =
        sg::onnx::load(folder.write("a.onnx", file_with({1, 1, 2})), {.page_weights = paged})
            .value();
    CHECK(weight(model, 0).id() == weight(model, 1).id());
    CHECK(model.operation(2).input(0).values<float>()[(side * side) - 7] == 2);
    if (paged) CHECK(scratch_size(weight(model, 0)) == 2);
  }
}

TEST_CASE("equal weights of two files are held once, folded ones too") {
  const support::OnnxFolder folder;
  const auto a = folder.write("a.onnx", file_with({1, 2, 3}));
  const auto b = folder.write("b.onnx", file_with({4, 1, 3}));
  for (const bool paged : {true, false}) {
    std::optional<sg::onnx::SharedWeights> shared(std::in_place);
    const sg::onnx::LoadOptions options{.fold_on = sg::onnxruntime::Device({.threads = 2}),
                                        .page_weights = paged,
                                        .shared_weights = &*shared};
    std::optional<Model> first = sg::onnx::load(a, options).value();
    const Model second = sg::onnx::load(b, options).value();
    CHECK(address(second, 1) == address(*first, 0));
    CHECK(address(second, 2) == address(*first, 2));
    CHECK(address(sg::onnx::load(b).value(), 1) != address(*first, 0));
    if (paged) CHECK(scratch_size(weight(second, 0)) == 2);

    shared.reset();
    first.reset();
    CHECK(weight(second, 0).values<float>()[(side * side) - 7] == 4);
    CHECK(weight(second, 1).values<float>()[(side * side) - 7] == 1);
    CHECK(weight(second, 2).values<float>()[((side - 7) * side) + side - 1] == 3);
  }
}

}  // namespace shared_weights_test
