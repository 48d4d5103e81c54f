// Matrix products.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "stepgraph/backends/opencl/tasks.hpp"

namespace stepgraph::detail::ocl {

/// CLBlast refuses a dimension of 0, so a sum of no terms is written apart.
inline Launch zeros(const Shape& shape) {
  return {KernelId::unary, shape.elements(), numbers({static_cast<u64>(Unary::zero)}), the_result,
          the_result};
}

/// CLBlast adds all the terms of a sum in one float, so a deep product goes in pieces.
inline void add_product(Lowered& lowered, Product piece) {
  constexpr std::size_t deepest = 4096;
  for (std::size_t done = 0; done < piece.depth; done += deepest) {
    piece.k = (std::min)(deepest, piece.depth - done);
    lowered.tasks.emplace_back(piece);
    piece.a_start += deepest * (piece.transpose_a ? piece.m : 1);
    piece.b_start += deepest * (piece.transpose_b ? 1 : piece.n);
    piece.beta = 1;
  }
}

inline Result<Lowered> lower_gemm(const Node& node) {
  const Shape& a = node.shapes[0];
  const Shape& b = node.shapes[1];
  if (a.size() != 2 || b.size() != 2) return declined("takes two matrices");
  const bool transpose_a = node.op->get_int("transA") != 0;
  const bool transpose_b = node.op->get_int("transB") != 0;
  const i64 depth = a[transpose_a ? 0 : 1];
  if (depth != b[transpose_b ? 1 : 0]) return misfit(a, b);
  Lowered lowered{{a[transpose_a ? 1 : 0], b[transpose_b ? 0 : 1]}};
  const Product product{static_cast<std::size_t>(lowered.shape[0]),
                        static_cast<std::size_t>(lowered.shape[1]),
                        static_cast<std::size_t>(depth),
                        transpose_a,
                        transpose_b,
                        node.op->get_float("alpha", 1)};
  if (depth == 0) lowered.tasks.emplace_back(zeros(lowered.shape));
  add_product(lowered, product);
  if (const float beta = node.op->get_float("beta", 1); node.op.input(2) && beta != 0) {
    // ONNX Runtime leaves beta out here, and the specification does not.
    if (depth == 0 && beta != 1) return declined("takes a beta only with a depth above 0");
    STEPGRAPH_TRY(then_apply(lowered, Binary::add, 2, node.shapes[2], beta));
  }
  return lowered;
}

/// The innermost of the `batch` axes becomes a product's own batch; the others, more products.
inline void add_products(Lowered& lowered, Product product, std::vector<Axis> batch) {
  if (batch.empty()) batch.emplace_back();
  const std::size_t a_size = product.m * product.k;
  const std::size_t b_size = product.k * product.n;
  const std::size_t results = batch[0].size * product.m * product.n;
  if (batch[0].b_stride == 0) {
    product.m *= batch[0].size;  // Matrices that share `b` are one taller matrix.
  } else {
    product.batch = {batch[0].size, batch[0].a_stride * a_size, batch[0].b_stride * b_size};
  }
  for (std::size_t index = 0; index * results < lowered.shape.elements(); ++index) {
    product.result_start = index * results;
    product.a_start = product.b_start = 0;
    std::size_t rest = index;
    for (std::size_t axis = 1; axis < batch.size(); ++axis) {
      product.a_start += rest % batch[axis].size * batch[axis].a_stride * a_size;
      product.b_start += rest % batch[axis].size * batch[axis].b_stride * b_size;
      rest /= batch[axis].size;
    }
    add_product(lowered, product);
  }
}

inline Result<Lowered> lower_matmul(const Node& node) {
  const Shape& a = node.shapes[0];
  const Shape& b = node.shapes[1];
  if (a.size() == 0 || b.size() == 0) return declined("takes no scalar");
  const i64 rows = from_end(a, 1);
  const i64 depth = from_end(a, 0);
  const i64 columns = b.size() == 1 ? 1 : from_end(b, 0);
  const Shape a_batch = part_of(a, 0, std::max<std::size_t>(a.size(), 2) - 2);
  const Shape b_batch = part_of(b, 0, std::max<std::size_t>(b.size(), 2) - 2);
  const Result<Shape> batch = broadcast(a_batch, b_batch);
  if (!batch || depth != b[b_batch.size()]) return misfit(a, b);
  Lowered lowered{*batch};
  if (a.size() > 1) lowered.shape.push_back(rows);
  if (b.size() > 1) lowered.shape.push_back(columns);
  STEPGRAPH_TRY(check_size(lowered.shape));
  if (depth == 0) return Lowered{lowered.shape, {zeros(lowered.shape)}};
  add_products(lowered,
               {static_cast<std::size_t>(rows), static_cast<std::size_t>(columns),
                static_cast<std::size_t>(depth)},
               walk(*batch, a_batch, b_batch));
  return lowered;
}

}  // namespace stepgraph::detail::ocl
