// The shapes that ONNX Runtime's kernels make, where libonnx infers others. A plan must give what
// the kernels give, so these rules win. tests/onnx/shape_sweep.txt checks them.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "stepgraph/onnx/import/inference.hpp"

namespace stepgraph::detail::onnx_import {

inline bool may_be_empty(const Value& value) {
  return !value.has_rank() ||
         std::ranges::any_of(value.dims(), [](const Dim& dim) { return dim.dim_value() == 0; });
}

inline bool is_empty(const Value& value) {
  return std::ranges::any_of(value.dims(), [](const Dim& dim) { return is_same(dim, sized(0)); });
}

/// Of those that are not left out.
inline bool any_lacks_rank(const Values& inputs) {
  return std::ranges::any_of(
      inputs, [](const Value* each) { return each != nullptr && !each->has_rank(); });
}

/// Corrects the shape of a node's first output.
class KernelShape {
 public:
  KernelShape(const onnx::Op& op, const Values& inputs, pb::TypeProto::Tensor& output)
      : op_(op), inputs_(inputs), x_(*inputs[0]), output_(output) {}

  void correct() {
    if (op_.is("Concat")) return concatenate();
    if (!x_.has_rank()) return;
    if (op_.is_any_of({"MaxPool", "AveragePool", "LpPool"})) return pool();
    if (op_.is_any_of({"Conv", "ConvInteger", "QLinearConv"})) return convolve();
    if (op_.is("ConvTranspose")) return convolve_transposed();
    if (op_.is_any_of({"Resize", "Upsample"})) return resize();
    if (op_.is("Slice")) return slice();
    if (op_.is_any_of({"Squeeze", "Unsqueeze"})) return squeeze_or_unsqueeze();
    if (op_.type().starts_with("Reduce") || op_.is_any_of({"ArgMax", "ArgMin"})) return reduce();
    if (op_.is("NonZero") && x_.rank() == 0) set(0, sized(1));
    if (op_.is("STFT") && !op_.has("onesided")) set(2, {});
    if (op_.is("Einsum")) broadcast_ones();
  }

 private:
  using Numbers = std::vector<i64>;

  const Value* input(std::size_t position) const {
    return position < inputs_.size() ? inputs_[position] : nullptr;
  }

  /// A list that is an attribute in old opsets and an input in new ones. Empty if it is left out,
  /// and nothing if it is not known.
  std::optional<Numbers> list(std::string_view name, std::size_t position) const {
    const Value* given = input(position);
    if (given == nullptr || is_empty(*given)) return op_.get_ints(name);
    if (!given->constant) return std::nullopt;
    const auto all = [](auto values) { return Numbers(values.begin(), values.end()); };
    return given->element() == pb::TensorProto::INT64
               ? all(given->constant->values<i64>())
               : all(given->constant->values<std::int32_t>());
  }

  i64 item(std::string_view name, int position, i64 otherwise) const {
    const Numbers items = op_.get_ints(name);
    return position < std::ssize(items) ? items[static_cast<std::size_t>(position)] : otherwise;
  }

  /// The axis that a position in `axes` stands for. With none listed, they are all in order.
  int axis_at(const Numbers& axes, std::size_t position) const {
    const i64 axis = position < axes.size() ? axes[position] : static_cast<i64>(position);
    return static_cast<int>(from_the_front(axis, x_.rank()));
  }

  std::optional<i64> size_of(int axis) const {
    const Dim& dim = x_.dims()[axis];
    return dim.has_dim_value() ? std::optional(dim.dim_value()) : std::nullopt;
  }

  void set(int axis, const Dim& dim) {
    if (axis < output_.shape().dim_size()) *output_.mutable_shape()->mutable_dim(axis) = dim;
  }

  static Dim truncated(float size) {
    return size >= 0 && size < 1e15F ? sized(static_cast<i64>(size)) : Dim();
  }

  bool pads_to_same() const { return op_.get_string("auto_pad").starts_with("SAME"); }

  /// The division rounds towards zero, so a window that is a little too large still gives a value.
  /// One that would start in the padding is dropped, in every opset.
  void pool() {
    const int axes = x_.rank() - 2;
    for (int i = 0; i < axes; ++i) {
      const std::optional<i64> size = size_of(i + 2);
      if (!size) continue;
      const i64 stride = item("strides", i, 1);
      const i64 kernel = item("kernel_shape", i, 1);
      const bool is_explicit = op_.get_string("auto_pad", "NOTSET") == "NOTSET";
      i64 before = is_explicit ? item("pads", i, 0) : 0;
      i64 padding = is_explicit ? before + item("pads", axes + i, 0) : 0;
      if (pads_to_same()) {
        padding = ((((*size + stride - 1) / stride) - 1) * stride) + kernel - *size;
        before = (padding + (op_.get_string("auto_pad") == "SAME_LOWER" ? 1 : 0)) / 2;
      }
      const i64 room = *size + padding - (item("dilations", i, 1) * (kernel - 1)) - 1;
      i64 last = room / stride;
      if (op_.get_int("ceil_mode") != 0) {
        if (room % stride > 0) ++last;
        if (last * stride >= *size + before) --last;
      }
      set(i + 2, sized(last + 1));
    }
  }

  /// Only some of the kernels take dilations with automatic padding, and those do not agree.
  void convolve() {
    for (int i = 0; i + 2 < x_.rank() && pads_to_same(); ++i) {
      if (item("dilations", i, 1) > 1) set(i + 2, {});
    }
  }

  void convolve_transposed() {
    const Value& weights = *inputs_[1];
    const int axes = x_.rank() - 2;
    if (axes < 1 || weights.rank() != x_.rank()) return;
    const Numbers stated = op_.get_ints("output_shape");
    if (std::ssize(stated) == x_.rank()) {
      *output_.mutable_shape() = x_.type.tensor_type().shape();
      const Dim& channels = weights.dims()[1];
      set(1,
          channels.has_dim_value() ? sized(channels.dim_value() * op_.get_int("group", 1)) : Dim());
      for (int axis = 2; axis < x_.rank(); ++axis) set(axis, sized(item("output_shape", axis, 0)));
    }
    for (int i = 0; i < axes; ++i) {
      const std::optional<i64> size = size_of(i + 2);
      const i64 kernel = weights.dims()[i + 2].dim_value();
      if (stated.empty() && pads_to_same()) set(i + 2, {});
      if (!size || kernel < 1) continue;
      const i64 stride = item("strides", i, 1);
      const i64 reach = ((kernel - 1) * item("dilations", i, 1)) + 1;
      const i64 last = (*size - 1) * stride;
      if (stated.empty() && pads_to_same()) {
        set(i + 2, sized(last + std::min(stride, reach + item("output_padding", i, 0))));
      }
      // The kernel would read past its input.
      const i64 asked = item("output_shape", std::ssize(stated) == axes ? i : i + 2, 0);
      if (asked >= last + reach + stride) reject("its input is too small for its output_shape");
    }
  }

  /// The kernel multiplies in single precision, where 10 times 0.7 is 7.
  void resize() {
    const Value* scales = input(op_.opset() < 11 || op_.is("Upsample") ? 1 : 2);
    std::vector<float> factors = op_.get_floats("scales");
    if (scales != nullptr && scales->constant) {
      factors.assign(scales->constant->values<float>().begin(),
                     scales->constant->values<float>().end());
    }
    const Numbers axes = op_.get_ints("axes");
    for (std::size_t i = 0; i < factors.size(); ++i) {
      const int axis = axis_at(axes, i);
      if (size_of(axis)) set(axis, truncated(static_cast<float>(*size_of(axis)) * factors[i]));
    }
    keep_aspect_ratio(axes);
  }

  /// One factor for all the axes, again in single precision.
  void keep_aspect_ratio(const Numbers& axes) {
    const std::string_view policy = op_.get_string("keep_aspect_ratio_policy", "stretch");
    const std::optional<Numbers> sizes = list("", 3);
    if (policy == "stretch" || !sizes || sizes->empty()) return;
    std::vector<float> factors;
    for (std::size_t i = 0; i < sizes->size(); ++i) {
      const i64 size = size_of(axis_at(axes, i)).value_or(0);
      if (size != 0) factors.push_back(static_cast<float>((*sizes)[i]) / static_cast<float>(size));
    }
    for (std::size_t i = 0; i < sizes->size(); ++i) {
      const int axis = axis_at(axes, i);
      set(axis, {});
      if (factors.size() != sizes->size()) continue;
      const float factor =
          policy == "not_larger" ? std::ranges::min(factors) : std::ranges::max(factors);
      set(axis, truncated(std::round(factor * static_cast<float>(*size_of(axis)))));
    }
  }

  /// The largest integer means "to the end", even backwards.
  static i64 slice_length(i64 size, i64 start, i64 end, i64 step) {
    if (step == 0) reject("a step is 0");
    if (size == 0) return 0;
    const auto clamped = [&](i64 index, i64 least) {
      return std::clamp(index < 0 ? index + size : index, least, step < 0 ? size - 1 : size);
    };
    const bool to_the_end =
        end == std::numeric_limits<i64>::max() || end == std::numeric_limits<std::int32_t>::max();
    if (step < 0) {
      const i64 span = clamped(start, 0) - (to_the_end ? -1 : clamped(end, -1));
      return span > 0 ? 1 - ((span - 1) / step) : 0;
    }
    const i64 span = (to_the_end ? size : clamped(end, 0)) - clamped(start, 0);
    return span > 0 ? 1 + ((span - 1) / step) : 0;
  }

  /// Whatever its bounds, it keeps the dimensions that it does not name.
  void slice() {
    const auto starts = list("starts", 1);
    const auto ends = list("ends", 2);
    const auto axes = list("axes", 3);
    const auto steps = list("steps", 4);
    if (!axes || (axes->empty() && !starts)) return;
    const pb::TensorShapeProto inferred = output_.shape();
    *output_.mutable_shape() = x_.type.tensor_type().shape();
    for (std::size_t i = 0; i < (axes->empty() ? *starts : *axes).size(); ++i) {
      const int axis = axis_at(*axes, i);
      const std::optional<i64> size = size_of(axis);
      const bool known = starts && ends && steps && i < std::min(starts->size(), ends->size());
      const i64 step = known && i < steps->size() ? (*steps)[i] : 1;
      if (known && size) {
        set(axis, sized(slice_length(*size, (*starts)[i], (*ends)[i], step)));
      } else {
        set(axis, known && step > 0 && axis < inferred.dim_size() ? inferred.dim(axis) : Dim());
      }
    }
  }

  /// The axes may come in any order and count from the end, in every opset. To Squeeze, an empty
  /// list is the same as none.
  void squeeze_or_unsqueeze() {
    const std::optional<Numbers> axes = list("axes", 1);
    if (!axes) return;
    const bool adds = op_.is("Unsqueeze");
    const i64 rank = x_.rank() + (adds ? std::ssize(*axes) : 0);
    std::set<i64> listed;
    for (const i64 axis : *axes) listed.insert(from_the_front(axis, rank));
    if (adds && listed.size() != axes->size()) reject("an axis is repeated");
    output_.clear_shape();
    if (!adds && listed.empty() && !fixed_shape(x_)) return;
    pb::TensorShapeProto& shape = *output_.mutable_shape();
    for (int axis = 0, taken = 0; axis < rank; ++axis) {
      if (adds) {
        *shape.add_dim() = listed.contains(axis) ? sized(1) : x_.dims()[taken++];
      } else if (listed.empty() ? size_of(axis) != 1 : !listed.contains(axis)) {
        *shape.add_dim() = x_.dims()[axis];
      } else if (size_of(axis).value_or(1) != 1) {
        reject("axis ", axis, " is longer than 1");
      }
    }
  }

  /// On an input with no elements, the kernels skip the axes that are counted from the end, and
  /// they ignore `noop_with_empty_axes`.
  void reduce() {
    if (!may_be_empty(x_) || !output_.has_shape()) return;
    const bool keeps = op_.get_int("keepdims", 1) != 0;
    std::optional<Numbers> axes = list("axes", 1);
    if (op_.type().starts_with("Arg")) axes = Numbers{op_.get_int("axis")};
    if (!axes) return output_.clear_shape();
    if (axes->empty() && op_.get_int("noop_with_empty_axes") == 0) return;
    for (i64 axis = -x_.rank(); axis < 0; ++axis) {
      if (!axes->empty() && std::ranges::count(*axes, axis) == 0) continue;
      if (!keeps) return output_.clear_shape();
      const Dim& whole = x_.dims()[static_cast<int>(axis + x_.rank())];
      const Dim one_or_whole = !whole.has_dim_value() ? labelled(label_of(whole))
                               : whole.dim_value() == 1
                                   ? whole
                                   : at_most(std::max<i64>(whole.dim_value(), 1));
      set(static_cast<int>(axis + x_.rank()), one_or_whole);
    }
  }

  /// An input with no elements may have any extents, so only one that surely has some gives them.
  void concatenate() {
    const auto has_rank = [&](const Value* each) {
      return each->has_rank() && each->rank() == x_.rank();
    };
    if (!std::ranges::all_of(inputs_, has_rank)) return output_.clear_shape();
    const auto joined = static_cast<int>(from_the_front(op_.get_int("axis", 1), x_.rank()));
    const auto full =
        std::ranges::find_if(inputs_, [](Value* each) { return !may_be_empty(*each); });
    const auto is_sized = [&](const Value* each) { return each->dims()[joined].has_dim_value(); };
    Dim length = output_.shape().dim_size() == x_.rank() ? output_.shape().dim(joined) : Dim();
    if (std::ranges::all_of(inputs_, is_sized)) {
      u64 sum = 0;
      for (const Value* each : inputs_)
        sum = add(sum, static_cast<u64>(each->dims()[joined].dim_value()));
      length = sized(static_cast<i64>(sum));
    }
    *output_.mutable_shape() = (full != inputs_.end() ? **full : x_).type.tensor_type().shape();
    for (int axis = 0; axis < x_.rank() && full == inputs_.end(); ++axis) {
      for (const Value* each : inputs_)
        set(axis, either(output_.shape().dim(axis), each->dims()[axis]));
    }
    set(joined, length);
  }

  void broadcast_ones() {
    for (int axis = 0; axis < output_.shape().dim_size(); ++axis) {
      if (output_.shape().dim(axis).dim_value() == 1) set(axis, {});
    }
  }

  const onnx::Op& op_;
  const Values& inputs_;
  const Value& x_;
  pb::TypeProto::Tensor& output_;
};

using Types = std::vector<pb::TypeProto>;

/// libonnx computes the lengths and widths of Attention's outputs with 0 for what is unknown.
inline void correct_attention(const Values& inputs, Types& types) {
  const auto is_fixed = [](const Value* each) { return each == nullptr || fixed_shape(*each); };
  if (std::ranges::all_of(inputs, is_fixed)) return;
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (!types[i].tensor_type().has_shape()) continue;
    pb::TypeProto::Tensor& output = *types[i].mutable_tensor_type();
    for (int axis = 0; Dim& dim : *output.mutable_shape()->mutable_dim()) {
      const bool counts_keys = i != 0 && axis++ == (i == 3 ? 3 : 2);
      if (counts_keys || is_same(dim, sized(0))) dim = {};
    }
    if (any_lacks_rank(inputs)) output.clear_shape();
  }
}

/// The first input and the first output are tensors.
inline void correct_shapes(const onnx::Op& op, const Values& inputs, Types& types) {
  if (op.is("Attention")) return correct_attention(inputs, types);
  pb::TypeProto::Tensor& first = *types[0].mutable_tensor_type();
  KernelShape(op, inputs, first).correct();
  if (op.is("MaxPool") && types.size() == 2 && first.has_shape()) {
    *types[1].mutable_tensor_type()->mutable_shape() = first.shape();
  }
}

/// Whether the kernel takes inputs or attributes on which libonnx fails.
inline bool is_lenient(const onnx::Op& op, const Values& inputs) {
  if (op.is("Concat")) {
    return std::ranges::any_of(inputs, [](Value* each) { return is_empty(*each); }) &&
           std::ranges::all_of(inputs,
                               [&](Value* each) { return each->rank() == inputs[0]->rank(); });
  }
  if (op.is("ConvTranspose")) return std::ssize(op.get_ints("output_shape")) == inputs[0]->rank();
  // The kernel also gives one side of a complex signal's spectrum.
  return op.is("DFT") && op.get_int("onesided") != 0;
}

}  // namespace stepgraph::detail::onnx_import
