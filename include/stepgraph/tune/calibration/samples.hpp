// A value for each input of a model: the caller's, or a seeded one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/memory.hpp"
#include "stepgraph/model/graph.hpp"
#include "stepgraph/tune/calibration_options.hpp"

namespace stepgraph::detail::tune {

/// Real numbers are in [0, 1). Integers are 1, which suits an index, a mask, a count and a divisor.
inline void seed_values(ElementType element, const Memory& memory) {
  std::minstd_rand random(1);  // NOLINT(*-msc32-c, *-msc51-cpp, *-random-generator-seed)
  const auto fill = [&]<class T>(T, const auto& next) {
    std::generate_n(reinterpret_cast<T*>(memory.data()), memory.size() / sizeof(T),
                    [&] { return static_cast<T>(next()); });
  };
  const auto real = [&] { return static_cast<double>(random() % 1024) / 1024; };
  const auto one = [] { return 1; };
  using Type = ElementType;
  switch (element) {
    case Type::f32:
    case Type::c64:
      return fill(float{}, real);
    case Type::f64:
    case Type::c128:
      return fill(double{}, real);
    case Type::f16:
    case Type::bf16:
      return fill(std::uint16_t{}, [&] { return 0x3800 + (random() % 1024); });
    case Type::i16:
    case Type::u16:
      return fill(std::uint16_t{}, one);
    case Type::i32:
    case Type::u32:
      return fill(u32{}, one);
    case Type::i64:
    case Type::u64:
      return fill(u64{}, one);
    default:
      return fill(u8{}, one);
  }
}

class Samples {
 public:
  static constexpr u64 most_seeded_bytes = u64{1} << 30U;

  /// `ErrorCode::invalid_argument` if one of `given` is wrong, and `ErrorCode::unsupported` if one
  /// that is missing cannot be made up.
  static Result<Samples> of(Graph graph, std::span<const Sample> given) {
    const Views<Operand> inputs = graph.inputs();
    std::vector<const Sample*> found(inputs.size());
    for (const Sample& sample : given) {
      const Result<u32> position =
          sample.input.find("input", inputs.size(), [&](u32 at) { return inputs[at].name(); });
      STEPGRAPH_TRY(position);
      STEPGRAPH_TRY(check(graph, inputs[*position], sample));
      found[*position] = &sample;
    }
    Samples samples;
    for (u32 position = 0; position < count(found); ++position) {
      if (found[position] != nullptr) {
        samples.all_.push_back({position, found[position]->bytes, found[position]->shape});
      } else {
        STEPGRAPH_TRY(samples.make_up(graph, position));
      }
    }
    return samples;
  }

  std::span<const Sample> all() const { return all_; }

 private:
  static Status check(Graph graph, Operand input, const Sample& sample) {
    const TensorType& type = input.type();
    if (type.allows(sample.shape) &&
        byte_count(type.element_type(), sample.shape.elements()) == sample.bytes.size()) {
      return {};
    }
    return Error(ErrorCode::invalid_argument, "a sample of shape ", sample.shape, " and ",
                 sample.bytes.size(), " bytes does not fit ",
                 graph.data().describe_operand(input.id()), ", which is ", type);
  }

  Status make_up(Graph graph, u32 position) {
    const Operand input = graph.inputs()[position];
    const TensorType& type = input.type();
    const u64 bytes = type.max_bytes().value_or(unlimited);
    if (bytes > most_seeded_bytes || type.element_type() == ElementType::object ||
        type.element_type() == ElementType::opaque) {
      return Error(ErrorCode::unsupported, graph.data().describe_operand(input.id()), " is ", type,
                   ", so it needs a sample");
    }
    Result<Memory> memory = Memory::allocate(bytes);
    STEPGRAPH_TRY(memory);
    seed_values(type.element_type(), *memory);
    all_.push_back({position, {memory->data(), static_cast<std::size_t>(bytes)}, type.maxima()});
    seeded_.push_back(std::move(*memory));
    return {};
  }

  std::vector<Sample> all_;
  std::vector<Memory> seeded_;
};

}  // namespace stepgraph::detail::tune
