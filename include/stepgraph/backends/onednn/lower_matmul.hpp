// Matrix products: by packed weights, or of two tensors as attention leaves them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/lower_views.hpp"
#include "stepgraph/backends/onednn/tail.hpp"

namespace stepgraph::detail::dnn {

inline void lower_packed_matmul(Builder& builder, const Node& node) {
  View matrix = dense_view(none, dims_of(node.inputs[1]), row_major(2));
  if (node.op().get_int("transB") != 0) matrix = transposed(matrix);
  View source = builder.view(node.inputs[0]);
  if (node.op().is("Gemm") && source.rank() == 1)
    source = with_rank(source, 2);  // As ONNX Runtime does.
  require(node.op().is("MatMul") || source.rank() == 2, "the input must be a matrix");
  if (node.op().get_int("transA") != 0) source = transposed(source);
  require(source.rank() > 0 && source.dims.back() == matrix.dims[0], "cannot multiply ",
          Shape(source.dims), " by ", Shape(matrix.dims));
  Dims dims = source.dims;
  dims.back() = matrix.dims[1];
  if (define_if_empty(builder, node, dims)) return;

  const i64 rows = source.size() / matrix.dims[0];
  const Order order = row_major(dims.size());
  source = builder.dense(source, order);
  const Descriptor left = describe_rows({rows, matrix.dims[0]});
  const Descriptor bias = node.shift.empty() ? Descriptor() : describe_rows({1, matrix.dims[1]});
  const Descriptor target = describe_rows({rows, matrix.dims[1]});
  Tail tail(builder, node, dims, order, Tail::Fuses::tensors, source,
            growth_of(node, builder.weights().norm(node)));
  const dnnl::primitive_attr extras = tail.attributes_for(target);
  const auto [primitive, weights] =
      builder.weights().choose(node, {matrix, 0b10}, [&](const Descriptor& layout) {
        return dnnl::matmul::primitive_desc(builder.engine(), left, layout, bias, target, extras,
                                            true);
      });
  std::vector<Argument> arguments{
      {DNNL_ARG_SRC, source, left},
      {DNNL_ARG_WEIGHTS, builder.refer_to(weights), primitive.weights_desc(0)}};
  if (!node.shift.empty()) {
    arguments.emplace_back(DNNL_ARG_BIAS, builder.refer_to(node.shift.data()), bias);
  }
  tail.emit(primitive, std::move(arguments));
}

/// [batch, head, position, feature], stored with the heads of one position together.
inline Order interleaved_heads() { return {0, 2, 1, 3}; }

/// A factor in one of the layouts that the kernels read directly, which replaces `view`.
inline Argument factor_of(Builder& builder, int role, View& view) {
  std::vector<Order> orders{row_major(view.rank())};
  if (view.rank() == 4) orders.push_back(interleaved_heads());
  if (role == DNNL_ARG_WEIGHTS) {
    orders.push_back(orders[0]);
    std::swap(orders.back().back(), orders.back()[view.rank() - 2]);
    if (view.rank() == 4) orders.push_back({0, 3, 1, 2});
  }
  const auto fits = [&](const Order& order) { return is_dense(view, order); };
  auto order = std::ranges::find_if(orders, fits);
  if (order == orders.end()) {
    const bool by_columns = role == DNNL_ARG_WEIGHTS && view.strides[view.rank() - 2] == 1;
    order = by_columns ? orders.end() - 1 : orders.begin();
  }
  view = builder.dense(view, *order);
  return {role, view, describe_dense(view.dims, *order)};
}

/// Interleaves the heads if that makes the transposition that follows free.
inline Order product_order(const Builder& builder, const Node& node, const Dims& dims) {
  const Node* next = builder.recipe().sole_reader(node.outputs[0]);
  if (dims.size() == 4 && next != nullptr && next->op().is("Transpose")) {
    const View wanted = dense_view(none, dims, permutation_of(next->op(), 4));
    if (is_dense(wanted, interleaved_heads()) && !is_dense(wanted, row_major(4))) {
      return interleaved_heads();
    }
  }
  return row_major(dims.size());
}

inline void lower_batched_matmul(Builder& builder, const Node& node) {
  View a = builder.view(node.inputs[0]);
  View b = builder.view(node.inputs[1]);
  require(a.rank() > 0 && b.rank() > 0, "cannot multiply a scalar");
  const bool has_rows = a.rank() > 1;
  const bool has_columns = b.rank() > 1;
  const std::size_t rank = std::max({a.rank(), b.rank(), std::size_t{2}});
  a = with_rank(a, rank);
  b = with_rank(has_columns ? b : transposed(with_rank(b, 2)), rank);
  require(a.dims.back() == b.dims[rank - 2], "cannot multiply ", Shape(a.dims), " by ",
          Shape(b.dims));
  const Dims batch =
      broadcast_dims({a.dims.begin(), a.dims.end() - 2}, {b.dims.begin(), b.dims.end() - 2});
  const auto batched = [&](Dims last) {
    last.insert(last.begin(), batch.begin(), batch.end());
    return last;
  };
  const Dims full = batched({a.dims[rank - 2], b.dims.back()});
  Dims dims = batch;
  if (has_rows) dims.push_back(full[rank - 2]);
  if (has_columns) dims.push_back(full.back());
  if (define_if_empty(builder, node, dims)) return;
  if (a.size() == 0) return builder.define(node.outputs[0], builder.zeros(dims));

  const Order order = dims == full ? product_order(builder, node, dims) : row_major(dims.size());
  const Descriptor target = dims == full ? describe_dense(dims, order) : describe_rows(full);
  const Argument left = factor_of(builder, DNNL_ARG_SRC, a);
  const Argument right = factor_of(builder, DNNL_ARG_WEIGHTS, b);
  Tail tail(builder, node, dims, order, Tail::Fuses::activations, a,
            {{{Algorithm::binary_mul}, b}, {linear(static_cast<float>(a.dims.back()))}});
  tail.emit(dnnl::matmul::primitive_desc(builder.engine(), left.descriptor, right.descriptor,
                                         target, tail.attributes_for(target)),
            {left, right});
}

inline void lower_matmul(Builder& builder, const Node& node) {
  has_packed_matrix(node) ? lower_packed_matmul(builder, node)
                          : lower_batched_matmul(builder, node);
}

}  // namespace stepgraph::detail::dnn
