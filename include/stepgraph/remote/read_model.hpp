// A model from the bytes of write_model.hpp. It goes through `ModelBuilder`, so it is checked.
#pragma once

#include <bit>
#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/model/model_builder.hpp"
#include "stepgraph/remote/write_model.hpp"

namespace stepgraph::detail::rpc {

/// Gives the next weight, which should have this many bytes.
using NextWeight = std::function<Result<Memory>(u64)>;

inline Error bad_request() {
  return Error(ErrorCode::invalid_argument, "the driver was sent a malformed request");
}

inline TensorType read_type(Reader& in) {
  const auto element = static_cast<ElementType>(in.number(element_facts.size() - 1));
  const bool has_rank = in.flag();
  std::vector<Dimension> dimensions(static_cast<std::size_t>(in.number(limits::rank)));
  for (Dimension& dimension : dimensions) {
    const bool fixed = in.flag();
    const bool bounded = in.flag();
    const i64 size = in.size();
    if (bounded) dimension = fixed ? Dimension(size) : dynamic.up_to(size);
    dimension = dimension.named(in.text());
  }
  const auto word = [&in] { return static_cast<u32>(in.number(none)); };
  std::vector<float> scales(in.count());
  for (float& scale : scales) scale = std::bit_cast<float>(word());
  std::vector<std::int32_t> points(in.count());
  for (std::int32_t& point : points) point = static_cast<std::int32_t>(word());
  const TensorType type = has_rank ? TensorType(element, dimensions) : TensorType(element);
  return type.quantized({scales, points, static_cast<std::int32_t>(word())});
}

/// The operands of one graph.
class OperandReader {
 public:
  struct Declaration {
    bool present = false;
    std::string_view name{};
    TensorType type{ElementType::opaque};
  };

  OperandReader(Reader& in, GraphBuilder& builder, const NextWeight& weights)
      : in_(in), builder_(builder), weights_(weights) {}

  void read_inputs() {
    for (std::size_t left = in_.count(); left != 0 && in_; --left) {
      const Declaration input = declaration();
      known_.push_back(builder_.input(input.name, input.type));
    }
  }

  Status read_references(std::vector<OperandIndex>& operands) {
    operands.resize(in_.count());
    for (OperandIndex& operand : operands) {
      const u64 reference = in_.number(first_known + known_.size() - 1);
      if (reference == left_out) continue;
      if (reference < first_known) STEPGRAPH_TRY(read_constant(reference == next_weight));
      operand = reference < first_known ? known_.back() : known_[to_size(reference - first_known)];
    }
    return in_ ? Status() : bad_request();
  }

  std::vector<Declaration> read_results() {
    std::vector<Declaration> results;
    for (std::size_t left = in_.count(); left != 0 && in_; --left) {
      results.push_back(in_.flag() ? declaration() : Declaration());
    }
    return results;
  }

  std::vector<OperandIndex> declare(std::span<const Declaration> results) {
    std::vector<OperandIndex> made;
    for (const Declaration& result : results) {
      made.push_back(result.present ? builder_.temporary(result.type, result.name) : omitted);
      if (result.present) known_.push_back(made.back());
    }
    return made;
  }

  /// For the results of control flow, whose types the builder works out.
  Status adopt(std::span<const Declaration> results, std::span<const OperandIndex> made) {
    if (results.size() != made.size()) return bad_request();
    for (std::size_t i = 0; i < made.size(); ++i) {
      builder_.set_name(made[i], results[i].name);
      known_.push_back(made[i]);
    }
    return {};
  }

 private:
  Declaration declaration() { return {true, in_.text(), read_type(in_)}; }

  Status read_constant(bool is_weight) {
    const Declaration constant = declaration();
    if (!is_weight) {
      known_.push_back(builder_.constant(constant.type, in_.blob(), constant.name));
      return {};
    }
    const Result<Memory> weight = weights_(constant.type.max_bytes().value_or(0));
    if (!weight) return weight.error();
    known_.push_back(builder_.constant(constant.type, *weight, constant.name));
    return {};
  }

  Reader& in_;
  GraphBuilder& builder_;
  const NextWeight& weights_;
  std::vector<OperandIndex> known_;
};

/// Reads one graph, and those within it.
template <class Op>
class GraphReader {
 public:
  GraphReader(Reader& in, const NextWeight& weights, std::size_t depth = 0)
      : in_(in), weights_(weights), depth_(depth) {}

  Result<Model<Op>> read() && {
    if (depth_ > limits::nesting) return bad_request();
    operands_.read_inputs();
    for (std::size_t left = in_.count(); left != 0; --left) STEPGRAPH_TRY(read_operation());
    std::vector<OperandIndex> outputs;
    STEPGRAPH_TRY(operands_.read_references(outputs));
    for (const OperandIndex output : outputs) builder_.output({}, output);
    return std::move(builder_).finish();
  }

 private:
  Status read_operation() {
    const OperationKind kind = in_.choice(OperationKind::while_loop);
    std::vector<OperandIndex> inputs;
    STEPGRAPH_TRY(operands_.read_references(inputs));
    const auto results = operands_.read_results();
    if (kind != OperationKind::ordinary) {
      const Result<std::vector<OperandIndex>> made = read_control_flow(kind, inputs);
      return made ? operands_.adopt(results, *made) : made.error();
    }
    Result<Op> op = Codec<Op>::read(in_);
    if (!op) return std::move(op).error();
    builder_.add_operation(std::move(*op), inputs, operands_.declare(results));
    return {};
  }

  Result<std::vector<OperandIndex>> read_control_flow(OperationKind kind,
                                                      std::span<const OperandIndex> inputs) {
    const auto carried = static_cast<std::size_t>(in_.number(inputs.size()));
    const WhileOptions options{.expected_trips = in_.number(), .max_trips = in_.number()};
    Result<Model<Op>> first = GraphReader(in_, weights_, depth_ + 1).read();
    if (!first) return std::move(first).error();
    Result<Model<Op>> second = GraphReader(in_, weights_, depth_ + 1).read();
    if (!second) return std::move(second).error();
    if (kind == OperationKind::while_loop) {
      return builder_.add_while(std::move(*first), std::move(*second), inputs.first(carried),
                                inputs.subspan(carried), options);
    }
    if (inputs.empty()) return bad_request();
    return builder_.add_if(inputs[0], std::move(*first), std::move(*second), inputs.subspan(1));
  }

  Reader& in_;
  const NextWeight& weights_;
  std::size_t depth_;
  ModelBuilder<Op> builder_;
  OperandReader operands_{in_, builder_, weights_};
};

}  // namespace stepgraph::detail::rpc
