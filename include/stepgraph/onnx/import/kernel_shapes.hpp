// The shapes that ONNX Runtime's kernels make, where libonnx infers others. A plan must give what
// the kernels give, so these rules win. tests/onnx/shape_sweep.txt checks them.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "stepgraph/onnx/import/inference.hpp"
#include "stepgraph/onnx/window_axis.hpp"

namespace stepgraph::detail::onnx_import {

inline bool is_empty(const Value& value) {
  return std::ranges::any_of(value.dims(), [](const Dim& dim) { return is_same(dim, sized(0)); });
}

/// Corrects the shape of a node's first output.
class KernelShape : NodeInputs {
 public:
  KernelShape(const NodeInputs& node, pb::TypeProto::Tensor& output)
      : NodeInputs(node), x_(*inputs[0]), output_(output) {}

  void correct() {
    if (op.is("Concat")) return concatenate();
    if (!x_.has_rank()) return;
    if (op.is_any_of({"MaxPool", "AveragePool", "LpPool"})) return pool();
    if (op.is_any_of({"Conv", "ConvInteger", "QLinearConv"})) return convolve();
    if (op.is("ConvTranspose")) return convolve_transposed();
    if (op.is_any_of({"Resize", "Upsample"})) return resize();
    if (op.is_any_of({"Squeeze", "Unsqueeze"})) return squeeze_or_unsqueeze();
    if (op.type().starts_with("Reduce") || op.is_any_of({"ArgMax", "ArgMin"})) return reduce();
    if (op.is("NonZero") && x_.rank() == 0) set(0, sized(1));
    if (op.is("STFT") && !op.has("onesided")) set(2, {});
  }

 private:
  bool may_be_empty(const Value& value) const {
    return !value.has_rank() || std::ranges::any_of(value.dims(), [&](const Dim& dim) {
      return symbols.size(dim).range().least < 1;
    });
  }

  i64 item(std::string_view name, int position, i64 otherwise) const {
    const Numbers items = op.get_ints(name);
    return position < std::ssize(items) ? items[static_cast<std::size_t>(position)] : otherwise;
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

  bool pads_to_same() const { return op.get_string("auto_pad").starts_with("SAME"); }

  void pool() {
    for (int axis = 2; axis < x_.rank(); ++axis) {
      if (const std::optional<i64> size = size_of(axis))
        set(axis, sized(pooled_size(op, static_cast<std::size_t>(axis - 2), *size)));
    }
  }

  /// Only some of the kernels take dilations with automatic padding, and those do not agree.
  void convolve() {
    for (int i = 0; i + 2 < x_.rank() && pads_to_same(); ++i) {
      if (item("dilations", i, 1) > 1) set(i + 2, {});
    }
  }

  void convolve_transposed() {
    const Value& weights = *inputs[1];
    const int axes = x_.rank() - 2;
    if (axes < 1 || weights.rank() != x_.rank()) return;
    const Numbers stated = op.get_ints("output_shape");
    if (std::ssize(stated) == x_.rank()) {
      *output_.mutable_shape() = x_.type.tensor_type().shape();
      const Dim& channels = weights.dims()[1];
      set(1,
          channels.has_dim_value() ? sized(channels.dim_value() * op.get_int("group", 1)) : Dim());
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
        set(i + 2, sized(last + (std::min)(stride, reach + item("output_padding", i, 0))));
      }
      // The kernel would read past its input.
      const i64 asked = item("output_shape", std::ssize(stated) == axes ? i : i + 2, 0);
      if (asked >= last + reach + stride) reject("its input is too small for its output_shape");
    }
  }

  /// The kernel multiplies in single precision, where 10 times 0.7 is 7.
  void resize() {
    const Value* scales = input(op.opset() < 11 || op.is("Upsample") ? 1 : 2);
    std::vector<float> factors = op.get_floats("scales");
    if (scales != nullptr && scales->constant) {
      factors.assign(scales->constant->values<float>().begin(),
                     scales->constant->values<float>().end());
    }
    const Numbers axes = op.get_ints("axes");
    for (std::size_t i = 0; i < factors.size(); ++i) {
      const int axis = axis_at(axes, i);
      const Size size = symbols.size(x_.dims()[axis]);
      const double factor = factors[i];
      if (size_of(axis)) {
        set(axis, truncated(static_cast<float>(*size_of(axis)) * factors[i]));
      } else if (factor >= 1 && factor == std::trunc(factor) &&
                 (std::max)(size.range().most, 1.0) * factor <= exact_in_float) {
        set(axis, symbols.dim(size * static_cast<i64>(factor)));
      }
    }
    keep_aspect_ratio(axes);
  }

  /// One factor for all the axes, again in single precision.
  void keep_aspect_ratio(const Numbers& axes) {
    const std::string_view policy = op.get_string("keep_aspect_ratio_policy", "stretch");
    const std::optional<Numbers> sizes = numbers("", 3);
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
          policy == "not_larger" ? (std::ranges::min)(factors) : (std::ranges::max)(factors);
      set(axis, truncated(std::round(factor * static_cast<float>(*size_of(axis)))));
    }
  }

  /// The axes may come in any order and count from the end, in every opset. To Squeeze, an empty
  /// list is the same as none.
  void squeeze_or_unsqueeze() {
    const std::optional<Numbers> axes = numbers("axes", 1);
    if (!axes) return;
    const bool adds = op.is("Unsqueeze");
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
    const bool keeps = op.get_int("keepdims", 1) != 0;
    std::optional<Numbers> axes = numbers("axes", 1);
    if (op.type().starts_with("Arg")) axes = Numbers{op.get_int("axis")};
    if (!axes) return output_.clear_shape();
    if (axes->empty() && op.get_int("noop_with_empty_axes") == 0) return;
    for (i64 axis = -x_.rank(); axis < 0; ++axis) {
      if (!axes->empty() && std::ranges::count(*axes, axis) == 0) continue;
      if (!keeps) return output_.clear_shape();
      const auto kept = static_cast<int>(axis + x_.rank());
      const Size whole = symbols.size(x_.dims()[kept]);
      set(kept, symbols.dim(whole == 1 ? whole : symbols.one_or(whole)));
    }
  }

  /// An input with no elements may have any extents, so only one that surely has some gives them.
  void concatenate() {
    const auto has_rank = [&](const Value* each) {
      return each->has_rank() && each->rank() == x_.rank();
    };
    if (!std::ranges::all_of(inputs, has_rank)) return output_.clear_shape();
    const int joined = from_the_front(op.get_int("axis", 1), x_.rank());
    const auto full =
        std::ranges::find_if(inputs, [&](Value* each) { return !may_be_empty(*each); });
    Sizes sizes = shape(full != inputs.end() ? static_cast<std::size_t>(full - inputs.begin()) : 0);
    Size length = 0;
    for (const Value* each : inputs) {
      length = symbols.sum(length, symbols.size(each->dims()[joined]));
      for (int axis = 0; axis < x_.rank() && full == inputs.end(); ++axis) {
        Size& size = sizes[static_cast<std::size_t>(axis)];
        if (axis != joined) size = symbols.either(size, symbols.size(each->dims()[axis]));
      }
    }
    sizes[static_cast<std::size_t>(joined)] = length;
    output_.mutable_shape()->clear_dim();
    for (const Size& size : sizes) *output_.mutable_shape()->add_dim() = symbols.dim(size);
  }

  const Value& x_;
  pb::TypeProto::Tensor& output_;
};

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
inline void correct_shapes(const NodeInputs& node, Types& types) {
  if (node.op.is("Attention")) return correct_attention(node.inputs, types);
  pb::TypeProto::Tensor& first = *types[0].mutable_tensor_type();
  KernelShape(node, first).correct();
  if (node.op.is("MaxPool") && types.size() == 2 && first.has_shape()) {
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
