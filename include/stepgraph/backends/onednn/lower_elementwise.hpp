// Activations, arithmetic and concatenation, in whatever layout their inputs have.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/epilogue.hpp"
#include "stepgraph/backends/onednn/loops.hpp"

namespace stepgraph::detail::dnn {

inline void lower_function(Builder& builder, const Node& node, Operand input, Function function) {
  const View given = builder.view(input);
  if (define_if_empty(builder, node, given.dims)) return;
  const Order order = order_of(given);
  const View source = builder.dense(given, order);
  const View target = builder.in_place_of(source, order);
  const i64 size = source.size();
  if (!has_usable_kernel(function) ||
      (needs_finite(function) && !is_safe(builder.ensure_finite(source)))) {
    builder.emit_loop(source, target, unbounded, [=](const float* x, float* y) {
      parallel_for(size, size, [&](i64 i) { y[i] = activate(function, x[i]); });
    });
  } else {
    const float bound = bound_after(function, builder.bound(source));
    const Descriptor flat = describe_rows({size});
    for (const View* from = &source; const auto& [algorithm, alpha, beta] : stages_of(function)) {
      builder.emit(
          dnnl::eltwise_forward::primitive_desc(builder.engine(), inference, algorithm, flat, flat,
                                                alpha, beta, attributes()),
          {{DNNL_ARG_SRC, *std::exchange(from, &target), flat}, {DNNL_ARG_DST, target, flat}},
          bound);
    }
  }
  builder.define(node.outputs[0], target);
}

/// The shapes that oneDNN is shown for `whole` and `part`, which are dense in `order`: as few axes
/// as the broadcast allows, in the order of memory.
inline std::pair<Dims, Dims> simplest_broadcast(View whole, View part, const Order& order) {
  part = permuted(broadcast(part, whole.dims), order);
  whole = permuted(whole, order);
  collapse({&whole, &part});
  for (std::size_t axis = 0; axis < part.rank(); ++axis) {
    if (part.strides[axis] == 0) part.dims[axis] = 1;
  }
  // The kernel is fastest with a value for each row as a channel's, and a row as an image's.
  const std::size_t rank = whole.rank() != 2 ? whole.rank() : part.dims[1] == 1 ? 3 : 4;
  return {with_rank(whole, rank).dims, with_rank(part, rank).dims};
}

/// Max or Min of any values, in views that are dense in `order` and have one shape.
inline void lower_extremum(Builder& builder, const Node& node, const View& a, const View& b,
                           const Order& order) {
  const View target = builder.in_place_of(a, order);
  const auto pick = node.function.algorithm == Algorithm::binary_max ? maximum : minimum;
  builder.emit_loop({a, b, target}, unbounded, [pick, size = a.size()](float* const* at) {
    parallel_for(size, size, [&](i64 i) { at[2][i] = pick(at[0][i], at[1][i]); });
  });
  builder.define(node.outputs[0], target);
}

inline void lower_binary(Builder& builder, const Node& node) {
  for (const Operand input : node.inputs) {
    const std::optional<Function> function = function_of(node, input, builder.view(input).rank());
    if (function) return lower_function(builder, node, input, *function);
  }
  View a = builder.view(node.inputs[0]);
  View b = builder.view(node.inputs[1]);
  const Dims dims = broadcast_dims(a.dims, b.dims);
  if (define_if_empty(builder, node, dims)) return;
  const Algorithm algorithm = node.function.algorithm;
  const bool commutes = algorithm != Algorithm::binary_sub && algorithm != Algorithm::binary_div;
  if (commutes && b.size() == product(dims) && (a.size() < b.size() || builder.is_spare(b))) {
    std::swap(a, b);
  }
  a = broadcast(a, dims);
  const Order order = order_of(a);
  a = builder.dense(a, order);
  b = builder.dense(with_rank(b, dims.size()), order);
  if (needs_finite(node.function) &&
      !(is_safe(builder.ensure_finite(a)) && is_safe(builder.ensure_finite(b)))) {
    return lower_extremum(builder, node, a, builder.dense(broadcast(b, dims), order), order);
  }

  Epilogue epilogue(builder, node, dims, order, Epilogue::Fuses::activations, a,
                    {{node.function, b}});
  const auto make = [&] {
    const auto [whole, part] = simplest_broadcast(a, b, order);
    const Descriptor layout = describe_rows(whole);
    return dnnl::binary::primitive_desc(builder.engine(), algorithm, layout, describe_rows(part),
                                        layout, epilogue.attributes_for(layout));
  };
  dnnl::binary::primitive_desc primitive = make();
  if (!is_vectorised(primitive)) {
    b = builder.dense(broadcast(b, dims), order);
    primitive = make();
  }
  epilogue.emit(
      primitive,
      {{DNNL_ARG_SRC_0, a, primitive.src0_desc()}, {DNNL_ARG_SRC_1, b, primitive.src1_desc()}},
      builder.is_spare(a) ? &a : nullptr);
}

/// As in ONNX Runtime, a part with no elements may have any extents. Its length on the axis still
/// counts, and comes last: zeros here.
inline void lower_concat(Builder& builder, const Node& node) {
  std::vector<View> parts;
  for (const Operand input : node.inputs) parts.push_back(builder.view(input));
  const View largest = (std::ranges::max)(parts, {}, &View::size);
  const std::size_t axis = axis_of(node.op().get_int("axis", 1), largest.rank());
  Dims dims = largest.dims;
  Dims missing = largest.dims;
  dims[axis] = missing[axis] = 0;
  for (const View& part : parts) {
    require(
        part.rank() == dims.size() &&
            (part.size() == 0 || without_axis(part, axis).dims == without_axis(largest, axis).dims),
        "cannot join ", Shape(part.dims), " to ", Shape(largest.dims));
    dims[axis] += part.dims[axis];
    if (part.size() == 0) missing[axis] += part.dims[axis];
  }
  if (define_if_empty(builder, node, dims)) return;
  if (missing[axis] != 0) parts.push_back(builder.zeros(missing));
  std::erase_if(parts, [](const View& part) { return part.size() == 0; });
  if (parts.size() == 1) return builder.define(node.outputs[0], parts[0]);

  const Order order = order_of(largest);
  const View target = builder.allocate(dims, order);
  builder.define(node.outputs[0], target);
  // The names of more arguments than this would run into those of the results.
  if (parts.size() > DNNL_ARG_MULTIPLE_DST - DNNL_ARG_MULTIPLE_SRC) {
    for (i64 first = 0; const View& part : parts) {
      builder.copy(part, sliced(target, axis, first, part.dims[axis]));
      first += part.dims[axis];
    }
    return;
  }
  i64 rows = 1;
  for (std::size_t i = 0; order[i] != axis; ++i) rows *= dims[order[i]];
  float bound = 0;
  std::vector<Descriptor> layouts;
  std::vector<Argument> arguments;
  for (int name = DNNL_ARG_MULTIPLE_SRC; const View& part : parts) {
    layouts.push_back(describe_rows({rows, part.size() / rows}));
    arguments.emplace_back(name++, builder.dense(part, order), layouts.back());
    bound = (std::max)(bound, builder.bound(part));
  }
  const Descriptor joined = describe_rows({rows, target.size() / rows});
  arguments.emplace_back(DNNL_ARG_DST, target, joined);
  builder.emit(dnnl::concat::primitive_desc(builder.engine(), joined, 1, layouts, attributes()),
               std::move(arguments), bound);
}

}  // namespace stepgraph::detail::dnn
