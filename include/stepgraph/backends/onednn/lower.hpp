// Builds the program of a step for one set of input shapes.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/lower_elementwise.hpp"
#include "stepgraph/backends/onednn/lower_matmul.hpp"
#include "stepgraph/backends/onednn/lower_resizing.hpp"
#include "stepgraph/backends/onednn/lower_statistics.hpp"
#include "stepgraph/backends/onednn/lower_views.hpp"
#include "stepgraph/backends/onednn/lower_windows.hpp"

namespace stepgraph::detail::dnn {

/// For each input, a key holds its rank, its dimensions, and, if it is int64 and so part of a
/// shape, its elements.
inline void write_key(Key& key, ShapeView shape, std::span<const i64> integers = {}) {
  key.push_back(std::ssize(shape));
  key.insert(key.end(), shape.begin(), shape.end());
  key.insert(key.end(), integers.begin(), integers.end());
}

inline void define_inputs(Builder& builder, const Key& key) {
  auto next = key.begin();
  const auto take = [&](i64 length) {
    const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(length));
    return Dims(first, next);
  };
  for (std::size_t position = 0; const Operand input : builder.graph().inputs()) {
    const Dims dims = take(*next++);
    const Region region{.place = Region::Place::input,
                        .bytes = bytes_of(dims),
                        .position = position++,
                        .bound = unbounded};
    if (has_type(input, ElementType::i64)) {
      builder.define(input, dims, take(product(dims)));
    } else {
      builder.define(input, builder.add_region(region, dims, row_major(dims.size())));
    }
  }
}

inline void lower(Builder& builder, const Node& node) {
  switch (node.kind) {
    case Kind::convolution:
      return lower_convolution(builder, node);
    case Kind::matmul:
      return lower_matmul(builder, node);
    case Kind::pooling:
      return lower_pooling(builder, node);
    case Kind::mean:
      return lower_mean(builder, node);
    case Kind::batch_norm:
      return lower_batch_norm(builder, node);
    case Kind::layer_norm:
      return lower_layer_norm(builder, node);
    case Kind::softmax:
      return lower_softmax(builder, node);
    case Kind::activation:
      return lower_function(builder, node, node.inputs[0], node.function);
    case Kind::binary:
      return lower_binary(builder, node);
    case Kind::concat:
      return lower_concat(builder, node);
    case Kind::pad:
      return lower_pad(builder, node);
    case Kind::resize:
      return lower_resize(builder, node);
    case Kind::view:
      return lower_view(builder, node);
    case Kind::integers:
      return lower_integers(builder, node);
  }
}

inline Result<Program> build_program(const FusedGraph& graph, Mode mode, Shared& shared,
                                     const Key& key) {
  Builder builder(graph, mode, shared);
  define_inputs(builder, key);
  for (const Node& node : graph.nodes()) {
    const Status lowered = guarded(ErrorCode::device_failed, [&] {
      if (!builder.is_absorbed(node)) lower(builder, node);
      builder.attribute_calls(node);
      return Status();
    });
    if (!lowered) {
      return Error(lowered.error().code(), node.op().type(), " (operation ",
                   node.operation.index().value(), "): ", lowered.error().cause());
    }
    for (const Operand input : node.inputs) builder.release(input);
  }
  Program program = std::move(builder).finish();
  program.key = key;
  return program;
}

}  // namespace stepgraph::detail::dnn
