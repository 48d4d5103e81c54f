#include "stepgraph/onnx/tensor_file.hpp"

#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/onnx_files.hpp"

namespace tensor_file_test {

namespace sg = stepgraph;
using sg::onnx::TensorValue;
using support::refused_with;
using namespace std::string_literals;

sg::Result<TensorValue> parse(const std::string& bytes) {
  return sg::onnx::parse_tensor(std::as_bytes(std::span(bytes)));
}

std::string npy(const std::string& type, const std::string& fortran, const std::string& shape,
                const std::string& data) {
  const std::string header =
      "{'descr': '" + type + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

template <class T>
std::vector<T> values(const TensorValue& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

TEST_CASE("a tensor survives both file formats") {
  const support::OnnxFolder folder;
  const std::vector<float> six{1, 2, 3, 4, 5, 6};
  for (const sg::Shape& shape : {sg::Shape{2, 3}, sg::Shape{6}, sg::Shape{}, sg::Shape{2, 0}}) {
    const auto bytes = std::as_bytes(std::span(six).first(shape.elements()));
    const auto tensor = TensorValue::copy(sg::ElementType::f32, shape, bytes).value();
    for (const char* name : {"t.npy", "t.pb"}) {
      sg::onnx::write_tensor(folder / name, tensor).value();
      const TensorValue read = sg::onnx::read_tensor(folder / name).value();
      CHECK(read.element_type() == sg::ElementType::f32);
      CHECK(read.shape() == shape);
      CHECK(values<float>(read) == values<float>(tensor));
    }
  }
  CHECK(refused_with(sg::onnx::read_tensor(folder / "missing.pb"), "missing.pb"));
  CHECK(refused_with(sg::onnx::read_tensor(folder / "."), "not a regular file"));
}

TEST_CASE("a .npy file in Fortran order or big-endian reads as the same array") {
  const auto tensor = parse(npy(">i2", "True", "(2, 3)", "\0\1\0\4\0\2\0\5\0\3\1\6"s)).value();
  CHECK(tensor.shape() == sg::Shape{2, 3});
  CHECK(values<std::int16_t>(tensor) == std::vector<std::int16_t>{1, 2, 3, 4, 5, 262});
}

TEST_CASE("a TensorProto's typed fields are narrowed to its elements") {
  onnx::TensorProto proto;
  proto.set_data_type(onnx::TensorProto::INT8);
  proto.add_dims(2);
  proto.add_int32_data(-3);
  proto.add_int32_data(4);
  CHECK(values<std::int8_t>(parse(proto.SerializeAsString()).value()) ==
        std::vector<std::int8_t>{-3, 4});
  proto.set_dims(0, std::int64_t{1} << 40);
  CHECK(refused_with(parse(proto.SerializeAsString()), "but has 2"));
}

TEST_CASE("a bad tensor file is refused with its cause") {
  CHECK(refused_with(parse(npy("<f4", "False", "(1000000, 1000000)", "")), "but has 0"));
  CHECK(refused_with(parse(npy("<f4", "False", "(4294967296, 4294967296)", "")), "limit"));
  CHECK(refused_with(parse(npy("<f4", "False", "(-1,)", "")), "negative"));
  CHECK(refused_with(parse(npy("|O", "False", "(1,)", "")), "'|O'"));
  CHECK(refused_with(parse(npy("<f4", "False", "(1,", "")), "shape"));
  CHECK(refused_with(parse(""), "neither"));
  CHECK(refused_with(parse("1,2,3\n"), "neither"));
}

TEST_CASE("a damaged tensor file gives an error, or as many bytes as its shape says") {
  std::mt19937 random(1);
  const std::string data(24, 'x');
  const auto proto = sg::detail::make_tensor_proto(sg::ElementType::f32, sg::Shape{2, 3},
                                                   std::as_bytes(std::span(data)));
  for (const std::string& seed : {npy(">f4", "True", "(2, 3)", data), proto.SerializeAsString()}) {
    for (int round = 0; round < 5000; ++round) {
      const auto tensor = parse(support::mutated(seed, random));
      if (!tensor) continue;
      REQUIRE(sg::TensorType::of(tensor->element_type(), tensor->shape()).max_bytes() ==
              tensor->values().size());
    }
  }
}

}  // namespace tensor_file_test
