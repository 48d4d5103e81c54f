// Normalisation, softmax and means.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/lower_views.hpp"
#include "stepgraph/backends/onednn/lower_windows.hpp"

namespace stepgraph::detail::dnn {

/// A tensor as a dense matrix, in which each row spans the axes from `first` up to `end`.
struct Rows {
  Rows(Builder& builder, const View& given, std::size_t first, std::size_t end)
      : order(order_of(given)), length(product(ShapeView(given.dims).subspan(first, end - first))) {
    std::erase_if(order, [&](std::size_t axis) { return axis >= first && axis < end; });
    for (std::size_t axis = first; axis < end; ++axis) order.push_back(axis);
    view = builder.dense(given, order);
    layout = describe_rows({view.size() / length, length});
  }

  /// Calls `loop(row, result)` for each row.
  template <class Body>
  void emit_loop(Builder& builder, const View& target, Body loop) const {
    builder.emit_loop(view, target, unbounded,
                      [loop, size = view.size(), row = length](const float* x, float* y) {
                        parallel_for(size / row, size,
                                     [&](i64 i) { loop(x + (i * row), y + (i * row)); });
                      });
  }

  Order order;
  i64 length;
  View view;
  Descriptor layout;
};

inline Argument vector_argument(Builder& builder, int role, const std::vector<float>& values) {
  return {role, builder.refer_to(values.data()), describe_rows({std::ssize(values)})};
}

inline void lower_softmax(Builder& builder, const Node& node) {
  const View given = builder.view(node.inputs[0]);
  if (define_if_empty(builder, node, given.dims)) return;
  const bool flattens = node.op().opset() < 13;
  const std::size_t axis = axis_of(node.op().get_int("axis", flattens ? 1 : -1), given.rank());
  const Rows rows(builder, given, axis, flattens ? given.rank() : axis + 1);
  const View target = builder.in_place_of(rows.view, rows.order);
  builder.define(node.outputs[0], target);
  const bool logarithm = node.op().is("LogSoftmax");
  const bool finite = is_safe(builder.bound(rows.view));
  const i64 length = rows.length;
  if (length > longest_row || (!finite && builder.mode() == Mode::strict)) {
    return rows.emit_loop(builder, target,
                          [=](const float* x, float* y) { softmax_row(x, y, length, logarithm); });
  }
  if (!finite) {
    builder.guard(rows.view, [length, size = given.size()](const float* x) {
      return has_finite_maxima(x, size, length);
    });
  }
  const Algorithm algorithm = logarithm ? Algorithm::softmax_log : Algorithm::softmax_accurate;
  builder.emit(dnnl::softmax_forward::primitive_desc(builder.engine(), inference, algorithm,
                                                     rows.layout, rows.layout, 1, attributes()),
               {{DNNL_ARG_SRC, rows.view, rows.layout}, {DNNL_ARG_DST, target, rows.layout}},
               logarithm ? unbounded : 1);
}

inline void lower_layer_norm(Builder& builder, const Node& node) {
  const View given = builder.view(node.inputs[0]);
  if (define_if_empty(builder, node, given.dims)) return;
  const Rows rows(builder, given, axis_of(node.op().get_int("axis", -1), given.rank()),
                  given.rank());
  const View target = builder.in_place_of(rows.view, rows.order);
  builder.define(node.outputs[0], target);
  std::vector<Argument> arguments{{DNNL_ARG_SRC, rows.view, rows.layout}};
  auto flags = dnnl::normalization_flags::none;
  const auto use = [&](const std::vector<float>& values, int role, dnnl::normalization_flags flag) {
    if (values.empty()) return;
    require(std::ssize(values) == rows.length, "the scale does not fit ", Shape(given.dims));
    arguments.push_back(vector_argument(builder, role, values));
    flags |= flag;
  };
  use(node.scale, DNNL_ARG_SCALE, dnnl::normalization_flags::use_scale);
  use(node.shift, DNNL_ARG_SHIFT, dnnl::normalization_flags::use_shift);
  if (rows.length > longest_row) {
    return rows.emit_loop(builder, target, [&node, length = rows.length](const float* x, float* y) {
      normalise_row(x, y, length, node);
    });
  }
  // No element is further from the mean than the root of the length times the deviation.
  const auto length = static_cast<float>(rows.length);
  const bool finite = is_safe(builder.bound(rows.view) * length) && node.function.alpha >= 1e-30F;
  const float bound = bound_after(linear(gain_of(node), bound_of(node.shift)),
                                  finite ? std::sqrt(length) : unbounded);
  arguments.emplace_back(DNNL_ARG_DST, target, rows.layout);
  builder.emit(dnnl::layer_normalization_forward::primitive_desc(
                   builder.engine(), inference, rows.layout, rows.layout, node.function.alpha,
                   flags, attributes()),
               std::move(arguments), bound);
}

/// The statistics are already part of the node's scale and shift.
inline void lower_batch_norm(Builder& builder, const Node& node) {
  const Dims dims = builder.view(node.inputs[0]).dims;
  const i64 channels = std::ssize(node.scale);
  require(dims.size() >= 2 && dims[1] == channels, "the statistics do not fit ", Shape(dims));
  if (define_if_empty(builder, node, dims)) return;
  const Order order = channels_last(dims.size());
  const View source = builder.convert(node.inputs[0], order);
  const Descriptor layout = describe_image({1, channels, source.size() / channels, 1});
  Epilogue epilogue(builder, node, dims, order, Epilogue::Fuses::relu, source, growth_of(node, 1));
  using enum dnnl::normalization_flags;
  const dnnl::batch_normalization_forward::primitive_desc primitive(
      builder.engine(), inference, layout, layout, 0, use_global_stats | use_scale | use_shift,
      epilogue.attributes_for(layout));
  const auto filled = [&](int role, float value) {
    const View values = builder.constant(std::vector(node.scale.size(), value), {channels});
    return Argument(role, values, describe_rows({channels}));
  };
  epilogue.emit(primitive,
                {{DNNL_ARG_SRC, source, layout},
                 filled(DNNL_ARG_MEAN, 0),
                 filled(DNNL_ARG_VARIANCE, 1),
                 vector_argument(builder, DNNL_ARG_SCALE, node.scale),
                 vector_argument(builder, DNNL_ARG_SHIFT, node.shift)},
                builder.is_spare(source) ? &source : nullptr);
}

/// For a tensor with no elements, ONNX Runtime ignores negative axes and `noop_with_empty_axes`.
inline std::vector<bool> reduced_axes(Builder& builder, const Node& node, const View& given) {
  const std::size_t rank = given.rank();
  const bool empty = given.size() == 0;
  if (Dims axes = list_of(builder, node, "axes", 1); !axes.empty()) {
    std::erase_if(axes, [&](i64 axis) { return empty && axis < 0; });
    return marked(axes, rank);
  }
  std::vector<bool> marks(rank, empty || node.op().get_int("noop_with_empty_axes") == 0);
  if (node.op().is("GlobalAveragePool")) marks[axis_of(0, rank)] = marks[axis_of(1, rank)] = false;
  return marks;
}

/// Averages a dense [outer, length, inner] along its middle axis.
inline void emit_mean(Builder& builder, const View& source, const View& target, i64 length,
                      i64 inner) {
  const i64 outer = target.size() / inner;
  const float bound = bound_of_mean(builder.bound(source), length);
  if (length > longest_sum) {
    return builder.emit_loop(source, target, bound, [=](const float* x, float* y) {
      average(x, y, outer, length, inner);
    });
  }
  dnnl::primitive_desc primitive;
  if (inner == 1) {
    primitive = dnnl::reduction::primitive_desc(builder.engine(), Algorithm::reduction_mean,
                                                describe_rows({outer, length}),
                                                describe_rows({outer, 1}), 0, 0, attributes());
  } else {
    primitive = dnnl::pooling_forward::primitive_desc(
        builder.engine(), inference, Algorithm::pooling_avg_include_padding,
        describe_image({outer, inner, length, 1}), describe_image({outer, inner, 1, 1}), {1, 1},
        {length, 1}, {0, 0}, {0, 0}, {0, 0}, attributes());
  }
  builder.emit(primitive,
               {{DNNL_ARG_SRC, source, primitive.src_desc(0)},
                {DNNL_ARG_DST, target, primitive.dst_desc(0)}},
               bound);
}

inline void lower_mean(Builder& builder, const Node& node) {
  const View given = builder.view(node.inputs[0]);
  const std::vector<bool> reduced = reduced_axes(builder, node, given);
  Dims kept = given.dims;
  for (std::size_t axis = 0; axis < kept.size(); ++axis)
    kept[axis] = reduced[axis] ? 1 : kept[axis];

  View result = given;
  if (given.size() == 0) {
    result = builder.zeros(kept);
  } else if (kept != given.dims) {
    // The reduced axes move next to the first of them, where they usually are already.
    const auto shrinks = [&](std::size_t axis) { return kept[axis] != given.dims[axis]; };
    Order order = order_of(given);
    auto rest = std::stable_partition(std::ranges::find_if(order, shrinks), order.end(), shrinks);
    i64 inner = 1;
    for (; rest != order.end(); ++rest) inner *= kept[*rest];
    result = builder.allocate(kept, order);
    emit_mean(builder, builder.dense(given, order), result, given.size() / result.size(), inner);
  }
  for (std::size_t axis = kept.size(); axis-- > 0 && node.op().get_int("keepdims", 1) == 0;) {
    if (reduced[axis]) result = without_axis(result, axis);
  }
  builder.define(node.outputs[0], result);
}

}  // namespace stepgraph::detail::dnn
