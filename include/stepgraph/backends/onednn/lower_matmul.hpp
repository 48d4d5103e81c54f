// Matrix products: by packed weights, or of two tensors as attention leaves them.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/epilogue.hpp"
#include "stepgraph/backends/onednn/lower_views.hpp"

namespace stepgraph::detail::dnn {

/// As inputs by outputs.
inline View matrix_of(const Node& node) {
  const View stored = dense_view(none, dims_of(node.inputs[1]), row_major(2));
  return node.op().get_int("transB") != 0 ? transposed(stored) : stored;
}

/// With few registers, strips of 32 columns are an eighth faster than oneDNN's own choice of 64.
inline Descriptor preferred_layout(const Dims& matrix) {
  if (!has_few_registers() || matrix[1] < 32) return describe_any(matrix);
  return {matrix, dnnl::memory::data_type::f32, dnnl::memory::format_tag::BA16a32b};
}

/// Empty if oneDNN has no kernel.
inline dnnl::primitive_desc packed_product(const dnnl::engine& engine, const Node& node, i64 rows,
                                           const Descriptor& weights,
                                           const dnnl::primitive_attr& extras) {
  const Dims matrix = matrix_of(node).dims;
  return dnnl::matmul::primitive_desc(
      engine, describe_rows({rows, matrix[0]}), weights,
      node.shift.empty() ? Descriptor() : describe_rows({1, matrix[1]}),
      describe_rows({rows, matrix[1]}), extras, true);
}

inline bool has_vectorised_product(const dnnl::engine& engine, const Node& node) {
  const Dims matrix = matrix_of(node).dims;
  return product(matrix) == 0 ||
         is_vectorised(packed_product(engine, node, 6, preferred_layout(matrix), attributes()));
}

/// The rows to take next, of `left`, when shapes vary. A few sizes add up to every length, and
/// from 6 on they fill the kernels' tiles.
inline i64 block_of(i64 left) {
  return left < 3 ? left : 3 * static_cast<i64>(std::bit_floor(static_cast<u64>(left / 3)));
}

inline void lower_packed_matmul(Builder& builder, const Node& node) {
  const View matrix = matrix_of(node);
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

  const Order order = row_major(dims.size());
  source = builder.dense(source, order);
  Epilogue epilogue(builder, node, dims, order, Epilogue::Fuses::tensors, source,
                    growth_of(node, builder.weights().norm(node)));
  for (i64 left = source.size() / matrix.dims[0]; left > 0;) {
    const i64 rows = builder.shapes_vary() ? block_of(left) : left;
    std::vector<i64> key = epilogue.key();
    key.push_back(rows);
    const Kernel kernel = builder.shared_kernel(node, std::move(key), [&] {
      const dnnl::primitive_attr extras =
          epilogue.attributes_for(describe_rows({rows, dims.back()}));
      return builder.weights().choose(
          node, {matrix, 0b10}, preferred_layout(matrix.dims), [&](const Descriptor& layout) {
            return packed_product(builder.engine(), node, rows, layout, extras);
          });
    });
    epilogue.emit(kernel, weighted_arguments(builder, node, kernel, source));
    source.offset += rows * matrix.dims[0];
    left -= rows;
  }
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
  const Node* next = builder.graph().sole_reader(node.outputs[0]);
  if (dims.size() == 4 && next != nullptr && next->op().is("Transpose")) {
    const View wanted = dense_view(none, dims, permutation_of(next->op(), 4));
    if (is_dense(wanted, interleaved_heads()) && !is_dense(wanted, row_major(4))) {
      return interleaved_heads();
    }
  }
  return row_major(dims.size());
}

/// One product for each matrix of `result`, by a routine that takes any size. The views have one
/// batch, and each has a stride of 1 along an axis of its matrices; for `result`, the last.
inline void multiply_matrices(const std::array<View, 3>& views, float factor, float* const* at) {
  const auto& [a, b, result] = views;
  const std::size_t row = result.rank() - 2;
  const auto stride = [&](const View& view) {
    const bool by_rows = view.strides[row + 1] == 1 || view.dims[row + 1] == 1;
    const std::size_t outer = by_rows ? row : row + 1;
    const i64 length = view.dims[by_rows ? row + 1 : row];
    return std::pair(by_rows ? 'N' : 'T', view.dims[outer] == 1 ? length : view.strides[outer]);
  };
  std::atomic<bool> failed = false;
  const i64 batch = result.size() / (result.dims[row] * result.dims[row + 1]);
  const auto multiply = [&](i64 index, Team* team) {
    std::array<float*, 3> first{at[0], at[1], at[2]};
    for (std::size_t axis = row; axis-- > 0; index /= result.dims[axis]) {
      for (std::size_t i = 0; i < 3; ++i)
        first[i] += index % result.dims[axis] * views[i].strides[axis];
    }
    if (dnnl::threadpool_interop::sgemm(stride(a).first, stride(b).first, result.dims[row],
                                        result.dims[row + 1], a.dims[row + 1], factor, first[0],
                                        stride(a).second, first[1], stride(b).second, 0, first[2],
                                        stride(result).second, team) != dnnl::status::success) {
      failed = true;
    }
  };
  if (batch < Team::current()->get_num_threads()) {
    for (i64 index = 0; index < batch; ++index) multiply(index, Team::current());
  } else {
    parallel_for(batch, a.size() + result.size(), [&](i64 index) { multiply(index, nullptr); });
  }
  if (failed) throw BadResultAccess(Error(ErrorCode::device_failed, "oneDNN could not multiply"));
}

inline void lower_batched_matmul(Builder& builder, const Node& node) {
  View a = builder.view(node.inputs[0]);
  View b = builder.view(node.inputs[1]);
  require(a.rank() > 0 && b.rank() > 0, "cannot multiply a scalar");
  const bool has_rows = a.rank() > 1;
  const bool has_columns = b.rank() > 1;
  const std::size_t rank = (std::max)({a.rank(), b.rank(), std::size_t{2}});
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
  Epilogue epilogue(builder, node, dims, order, Epilogue::Fuses::nothing, a,
                    {{{Algorithm::binary_mul}, b}, {linear(static_cast<float>(a.dims.back()))}});
  const auto make = [&] {
    return dnnl::matmul::primitive_desc(builder.engine(), left.descriptor, right.descriptor, target,
                                        epilogue.attributes_for(target), true);
  };
  const auto primitive = builder.shapes_vary() ? dnnl::matmul::primitive_desc() : make();
  if (is_vectorised(primitive))
    return epilogue.emit(epilogue.absorb(Epilogue::Fuses::activations) ? make() : primitive,
                         {left, right});
  const std::array views{broadcast(a, batched({a.dims[rank - 2], a.dims.back()})),
                         broadcast(b, batched({b.dims[rank - 2], b.dims.back()})),
                         dense_view(none, full, dims == full ? order : row_major(rank))};
  epilogue.emit_loop({a, b}, [views, factor = node.factor](float* const* at) {
    multiply_matrices(views, factor, at);
  });
}

inline void lower_matmul(Builder& builder, const Node& node) {
  has_packed_matrix(node) ? lower_packed_matmul(builder, node)
                          : lower_batched_matmul(builder, node);
}

}  // namespace stepgraph::detail::dnn
