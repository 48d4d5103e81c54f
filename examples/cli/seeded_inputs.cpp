// Made-up inputs that real models accept. docs/cli.md lists the rules.
#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>
#include <map>
#include <random>

#include "console.hpp"
#include "values.hpp"

namespace cli {
namespace {

using enum sg::ElementType;
using Sizes = std::map<std::string, std::int64_t, std::less<>>;

constexpr std::int64_t usual_length = 16;
constexpr std::uint64_t largest_seeded_bytes = std::uint64_t{1} << 32U;

bool mentions(std::string_view name, std::string_view word) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return !std::ranges::search(name, word, {}, lower).empty();
}

/// The named dimensions that the given values settle, and the inputs whose shapes were fixed.
Sizes sizes_of(sg::Graph graph, const Signature& signature, const NamedValues& given) {
  Sizes sizes;
  const auto settle = [&](std::string_view input, sg::ShapeView shape) {
    const std::vector<std::string>& names = signature.dimensions.at(std::string(input));
    for (std::size_t axis = 0; axis < std::min(names.size(), shape.size()); ++axis) {
      if (shape[axis] >= 0) sizes.emplace(names[axis], shape[axis]);
    }
  };
  for (const auto& [name, value] : given) settle(name, value.shape());
  for (const sg::Operand input : graph.inputs()) settle(input.name(), input.shape());
  sizes.erase("");
  return sizes;
}

std::int64_t guess_size(const sg::TensorType& type, std::size_t axis) {
  const std::string_view name = type.dimension(axis).name();
  if (mentions(name, "batch")) return 1;
  if (mentions(name, "past")) return 0;
  if (mentions(name, "len") || mentions(name, "seq")) return usual_length;
  if (axis == 0) return 1;
  const bool image = type.rank() == 4 && (type.shape()[1] == 3 || type.shape()[3] == 3);
  return image ? 224 : usual_length;
}

sg::Shape guess_shape(const sg::TensorType& type, Sizes& sizes) {
  if (!type.has_rank()) return {usual_length};
  sg::Shape shape;
  for (std::size_t axis = 0; axis < type.rank(); ++axis) {
    const sg::Dimension dimension = type.dimension(axis);
    std::int64_t size = dimension.maximum().value_or(guess_size(type, axis));
    if (!dimension.name().empty()) size = sizes.emplace(dimension.name(), size).first->second;
    shape.push_back(size);
  }
  return shape;
}

/// The rows of the smallest table that `input` is looked up in, perhaps after reshaping. 0: none.
std::int64_t table_rows(sg::Graph graph, sg::Operand input) {
  std::vector<bool> carries(graph.operand_count());
  carries[input.id()] = true;
  std::int64_t rows = 0;
  for (std::uint32_t id = 0; id < graph.operation_count(); ++id) {
    const sg::Operation op = graph.operation(id);
    const auto reads = [&](std::size_t at) { return op.input(at) && carries[op.input(at).id()]; };
    for (const char* label : {"Reshape", "Cast", "Squeeze", "Unsqueeze", "Flatten", "Identity"}) {
      if (op.label() == label && reads(0) && op.output(0)) carries[op.output(0).id()] = true;
    }
    if (op.label() != "Gather" || !reads(1) || !op.input(0).is_constant()) continue;
    const sg::ShapeView table = op.input(0).shape();
    if (!table.empty() && (rows == 0 || table[0] < rows)) rows = table[0];
  }
  return rows;
}

/// The bits of each element of one input.
class Filler {
 public:
  Filler(sg::Graph graph, sg::Operand input, const sg::Shape& shape, std::uint64_t seed)
      : type_(input.type().element_type()),
        random_(seed),
        rows_(static_cast<std::uint64_t>(table_rows(graph, input))) {
    const std::string_view name = input.name();
    if (mentions(name, "mask") || mentions(name, "scale")) {
      fixed_ = 1;
    } else if (mentions(name, "position") && shape.size() > 0) {
      period_ = static_cast<std::uint64_t>(shape[shape.size() - 1]);
    } else if (mentions(name, "len") && rows_ == 0 && (type_ == i32 || type_ == i64)) {
      fixed_ = usual_length;
    }
  }

  std::uint64_t operator()(std::uint64_t index) {
    if (type_ == boolean) return 1;
    if (type_ == f64) return std::bit_cast<std::uint64_t>(double{real()});
    if (type_ == f32 || type_ == c64) return std::bit_cast<std::uint32_t>(real());
    if (type_ == bf16) return std::bit_cast<std::uint32_t>(real()) >> 16U;
    if (type_ == f16) return fixed_ ? 0x3C00 : 0x3000 + (random_() % 0xC00);  // 1, or [1/8, 1).
    if (fixed_) return *fixed_;
    if (period_ != 0) return index % period_;
    if (rows_ != 0) return random_() % rows_;
    return type_ == u8 || type_ == i8 ? random_() % 256 : 1;
  }

 private:
  /// In [0, 1), where logarithms and roots are defined too.
  float real() { return fixed_ ? 1 : static_cast<float>(random_() >> 40U) / (1U << 24U); }

  sg::ElementType type_;
  std::mt19937_64 random_;
  std::uint64_t rows_;
  std::optional<std::uint64_t> fixed_;
  std::uint64_t period_ = 0;
};

Tensor make_input(sg::Graph graph, sg::Operand input, const sg::Shape& shape, std::uint64_t seed) {
  const sg::ElementType type = input.type().element_type();
  const std::uint64_t length = sg::TensorType::of(type, shape).nominal_bytes();
  if (type == object || length > largest_seeded_bytes) {
    bad_input("input '", input.name(), "' is ",
              type == object ? "not made of numbers" : "over 4 GiB",
              ", so it gets no seeded values; give it with --input");
  }
  static_assert(std::endian::native == std::endian::little);
  const std::size_t width = std::clamp(sg::bits_of(type) / 8, 1U, 8U);
  std::vector<std::byte> bytes(length);
  Filler fill(graph, input, shape, seed);
  for (std::size_t index = 0; index < bytes.size() / width; ++index) {
    const std::uint64_t bits = fill(index);
    std::memcpy(&bytes[index * width], &bits, width);
  }
  return accepted(Tensor::copy(type, shape, bytes));
}

}  // namespace

std::vector<Tensor> complete_inputs(sg::Graph graph, const Signature& signature,
                                    const NamedValues& given, std::uint64_t seed) {
  Sizes sizes = sizes_of(graph, signature, given);
  std::vector<Tensor> values;
  for (const sg::Operand input : graph.inputs()) {
    if (const auto value = given.find(input.name()); value != given.end()) {
      values.push_back(value->second);
      continue;
    }
    values.push_back(
        make_input(graph, input, guess_shape(input.type(), sizes), seed + values.size()));
    note(text("input '", input.name(), "' was not given, so it has seeded values: ",
              name_of(values.back().element_type()), to_string(values.back().shape())));
  }
  return values;
}

}  // namespace cli
