// Makes an operand of each of a file's tensors, when it is first used.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/model/model_builder.hpp"
#include "stepgraph/tflite/op.hpp"
#include "stepgraph/tflite/schema.hpp"

namespace stepgraph::detail::tflite_import {

/// The limit of a file, of a tensor, and of a window's reach. So the kernels can count in 32 bits.
inline constexpr std::int32_t most_bytes = 1 << 30;

using Builder = ModelBuilder<tflite::Op>;

class TensorReader {
 public:
  TensorReader(const Memory& memory, FlatFile& file, FlatTable model, FlatTable graph,
               Builder& builder)
      : memory_(memory),
        file_(file),
        model_(model),
        graph_(graph),
        builder_(builder),
        operands_(graph.count(schema::subgraph::tensors)) {}

  Status add_input(std::int32_t index) {
    if (is_made(index)) return malformed("tensor ", index, " is an input twice");
    const Result<TensorType> type = type_of(index, ElementType::i8);
    STEPGRAPH_TRY(type);
    operand_at(index) = builder_.input(distinct_name(index, input_names_), *type);
    return {};
  }

  Status add_output(std::int32_t index) {
    const Result<OperandIndex> made = operand(index, ElementType::i8);
    STEPGRAPH_TRY(made);
    builder_.output(distinct_name(index, output_names_), *made);
    return {};
  }

  /// `element` is `i8` or `i32`. An `i8` tensor has at least one scale.
  Result<OperandIndex> operand(std::int32_t index, ElementType element) {
    if (is_made(index) && builder_.type_of(operand_at(index)).element_type() == element)
      return operand_at(index);
    const Result<TensorType> type = type_of(index, element);
    STEPGRAPH_TRY(type);
    const std::string_view name = tensor(index).text(schema::tensor::name);
    const Result<Memory> data = data_of(index);
    STEPGRAPH_TRY(data);
    if (data->size() == 0) return operand_at(index) = builder_.temporary(*type, name);
    if (data->size() != type->max_bytes()) {
      return malformed(describe(index), " is ", *type, ", of ", type->nominal_bytes(),
                       " bytes, but its buffer has ", data->size());
    }
    if (data->offset() % natural_alignment(element) == 0)
      return operand_at(index) = builder_.constant(*type, *data, name);
    if (!file_.spend(data->size())) return file_.status().error();
    const auto size = static_cast<std::size_t>(data->size());  // It lies within the file.
    return operand_at(index) = builder_.constant(*type, std::span(data->data(), size), name);
  }

 private:
  bool exists(std::int32_t index) const { return static_cast<u32>(index) < operands_.size(); }
  bool is_made(std::int32_t index) { return exists(index) && operand_at(index) != omitted; }
  OperandIndex& operand_at(std::int32_t index) { return operands_[static_cast<u32>(index)]; }
  FlatTable tensor(std::int32_t index) const {
    return graph_.table(schema::subgraph::tensors, static_cast<u32>(index));
  }

  Text describe(std::int32_t index) const {
    return concat("tensor ", index, " '", tensor(index).text(schema::tensor::name).substr(0, 200),
                  "'");
  }

  /// A file's names need not differ. One that is taken gets "#" and a number after it.
  std::string distinct_name(std::int32_t index, std::set<std::string>& taken) const {
    std::string name(tensor(index).text(schema::tensor::name));
    while (!name.empty() && !taken.insert(name).second) name += concat("#", taken.size()).view();
    return name;
  }

  Result<TensorType> type_of(std::int32_t index, ElementType element) const {
    if (!exists(index))
      return malformed("there is no tensor ", index, " among the ", operands_.size());
    const FlatTable table = tensor(index);
    const auto lacking = [&](const auto&... what) {
      return Error(ErrorCode::unsupported, describe(index), " is ", what...);
    };
    const auto stated = table.scalar<std::int8_t>(schema::tensor::type);
    const std::int8_t wanted = element == ElementType::i8 ? schema::int8 : schema::int32;
    if (stated != wanted) {
      return lacking("of type ", schema::name_in(schema::type_names, stated), "; only ",
                     schema::name_in(schema::type_names, wanted), " is supported there",
                     "; quantise the whole model to int8, with int8 inputs and outputs");
    }
    if (table.scalar<u8>(schema::tensor::is_variable) != 0)
      return lacking("a variable, which is not supported");
    if (table.table(schema::tensor::sparsity)) return lacking("sparse, which is not supported");
    if (table.scalar<u32>(schema::tensor::external_buffer) != 0)
      return lacking("in another file, which is not supported");
    const auto sizes = table.numbers<std::int32_t>(schema::tensor::shape);
    if (sizes.size() > limits::rank)
      return lacking("of rank ", sizes.size(), ", over ", limits::rank);
    const Shape shape(sizes);
    if (std::ranges::any_of(sizes, [](std::int32_t size) { return size < 1; }))
      return lacking("of shape ", shape, "; every dimension must be at least 1");
    if (byte_count(element, shape.elements()) > most_bytes) {
      return Error(ErrorCode::limit_exceeded, describe(index), " is of shape ", shape,
                   ", over the limit of ", most_bytes, " bytes");
    }
    return quantized(index, TensorType::of(element, shape));
  }

  /// Zero points that are all 0 are left out, unless there is only one.
  Result<TensorType> quantized(std::int32_t index, const TensorType& type) const {
    namespace field = schema::quantization;
    const FlatTable table = tensor(index).table(schema::tensor::quantization);
    const auto scales = table.numbers<float>(field::scale);
    const auto points = table.numbers<i64>(field::zero_point);
    const bool is_bias = type.element_type() == ElementType::i32;
    if (table.scalar<u8>(field::details_type) != 0 || (scales.empty() && !is_bias)) {
      return Error(ErrorCode::unsupported, describe(index),
                   " is not quantised by a scale for the tensor or for each channel");
    }
    // Converters leave the filter's axis on a bias, which has one axis of its own.
    const std::int32_t axis =
        scales.size() < 2 || type.rank() == 1 ? 0 : table.scalar<std::int32_t>(field::axis);
    if (scales.size() > 1 && (static_cast<u32>(axis) >= type.rank() ||
                              type.shape()[static_cast<u32>(axis)] != std::ssize(scales))) {
      return malformed(describe(index), " is ", type, ", but has ", scales.size(),
                       " scales along axis ", axis);
    }
    // No kernel reads the scales of a bias.
    if (!is_bias &&
        !std::ranges::all_of(scales, [](float s) { return std::isfinite(s) && s >= 0; }))
      return malformed(describe(index), " has a scale that is negative or not finite");
    std::vector<std::int32_t> zero_points;
    for (const i64 point : points) {
      if (point < -128 || point > 127)
        return malformed(describe(index), " has the zero point ", point, ", outside INT8");
      zero_points.push_back(static_cast<std::int32_t>(point));
    }
    if (points.size() > 1 || scales.size() != 1) {
      if (std::ranges::count(points, 0) != std::ssize(points)) {
        return Error(ErrorCode::unsupported, describe(index),
                     " is quantised by channel, so its zero points must be 0");
      }
      zero_points.clear();
    }
    return type.quantized({scales, zero_points, axis});
  }

  /// Empty unless the tensor is a constant.
  Result<Memory> data_of(std::int32_t index) const {
    const auto number = tensor(index).scalar<u32>(schema::tensor::buffer);
    const FlatTable buffer = model_.table(schema::model::buffers, number);
    if (!buffer && number != 0)
      return malformed(describe(index), " is in buffer ", number, ", which does not exist");
    const std::span<const u8> inside = buffer.bytes(schema::buffer::data);
    if (!inside.empty())
      return memory_.region(static_cast<u64>(inside.data() - file_.start()), inside.size());
    // The data may follow the FlatBuffer. Offsets 0 and 1 say that there is none.
    const auto offset = buffer.scalar<u64>(schema::buffer::offset);
    if (offset <= 1) return Memory();
    Result<Memory> after = memory_.region(offset, buffer.scalar<u64>(schema::buffer::size));
    if (after) return after;
    return malformed("the file is damaged or cut short: the data of ", describe(index),
                     " ends beyond it");
  }

  const Memory& memory_;
  FlatFile& file_;
  FlatTable model_;
  FlatTable graph_;
  Builder& builder_;
  std::vector<OperandIndex> operands_;  // For each tensor.
  std::set<std::string> input_names_;
  std::set<std::string> output_names_;
};

}  // namespace stepgraph::detail::tflite_import
