// Weights in the layouts that oneDNN's kernels want, packed once for all shapes and executions.
#pragma once

#include <bit>
#include <cstddef>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/bounds.hpp"
#include "stepgraph/backends/onednn/program.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/host/pages.hpp"

namespace stepgraph::detail::dnn {

/// A node's weights as the model holds them, with their axes in oneDNN's order.
struct PlainWeights {
  View view;
  int channel_axes;  // A bit for each axis that the node's `scale` runs along.
};

/// Not thread-safe. What it hands out stays valid and unchanged as long as it lives.
class PackedWeights {
 public:
  PackedWeights(dnnl::engine engine, const std::vector<Node>& nodes) : engine_(std::move(engine)) {
    u64 bytes = 0;
    for (const Node& node : nodes) {
      if (has_packed_weights(node)) bytes += round_up(node.inputs[1].values().size(), cache_line);
    }
    block_ = allocate_for_tensors(bytes, cache_line).value();
  }

  /// `make(layout)` gives a primitive descriptor, or an empty one. A layout that is packed already
  /// wins over the preferred one, unless it would need another kernel.
  template <class Make>
  Kernel choose(const Node& node, const PlainWeights& plain, const Descriptor& layout,
                const Make& make) {
    const dnnl::primitive_desc preferred = make(layout);
    require(preferred.get(true) != nullptr, "oneDNN has no kernel for these shapes");
    std::vector<Copy>& copies = copies_[{node.operation.id(), bits_of(node.scale)}];
    for (const Copy& copy : copies) {
      if (copy.layout == preferred.weights_desc(0)) return {preferred, copy.memory.data()};
    }
    for (const Copy& copy : copies) {
      if (copy.layout.get_dims() != plain.view.dims) continue;
      const dnnl::primitive_desc other = make(copy.layout);
      if (other.get(true) != nullptr &&
          std::string_view(other.impl_info_str()) == preferred.impl_info_str()) {
        return {other, copy.memory.data()};
      }
    }
    copies.push_back(pack(node, plain, preferred.weights_desc(0)));
    return {preferred, copies.back().memory.data()};
  }

  /// At least the sum of the magnitudes of any one output's weights, before the node's scale.
  float norm(const Node& node) {
    const auto [found, is_new] = norms_.try_emplace(node.operation.id());
    if (is_new) {
      const auto values = node.inputs[1].values<float>();
      const i64 size = std::ssize(values);
      const bool by_rows = node.op().is("Conv") || node.op().get_int("transB") != 0;
      found->second =
          largest_norm(values.data(), size, by_rows ? size / node.inputs[1].shape()[0] : size);
    }
    return found->second;
  }

  u64 bytes() const { return bytes_; }

 private:
  struct Copy {
    Descriptor layout;
    Memory memory;
  };

  /// Unlike floats, which may be NaN, these have an order.
  static std::vector<u32> bits_of(const std::vector<float>& values) {
    std::vector<u32> bits;
    for (const float value : values) bits.push_back(std::bit_cast<u32>(value));
    return bits;
  }

  /// Side by side, small weights fill huge pages too. Padding and second layouts may not fit.
  Memory allocate(u64 bytes) {
    const Result<Memory> next = block_.region(used_, bytes);
    if (!next) return allocate_for_tensors(bytes, cache_line).value();
    used_ += round_up(bytes, cache_line);
    return *next;
  }

  Copy pack(const Node& node, const PlainWeights& plain, const Descriptor& layout) {
    const auto wrap = [&](const Descriptor& descriptor, const void* data) {
      return dnnl::memory(descriptor, engine_, const_cast<void*>(data));
    };
    Copy copy{layout, allocate(layout.get_size())};
    const dnnl::memory from =
        wrap(describe(plain.view.dims, plain.view.strides), node.inputs[1].values().data());
    const dnnl::memory to = wrap(layout, copy.memory.data());
    std::unordered_map<int, dnnl::memory> arguments{{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
    dnnl::primitive_attr scaling;
    if (!node.scale.empty()) {
      scaling.set_scales_mask(DNNL_ARG_FROM, plain.channel_axes);
      arguments[DNNL_ARG_ATTR_SCALES | DNNL_ARG_FROM] =
          wrap(describe_rows({std::ssize(node.scale)}), node.scale.data());
    }
    dnnl::reorder(from, to, scaling).dnnl::primitive::execute(Team::current()->stream(), arguments);
    release_pages(node.inputs[1].memory());
    bytes_ += copy.memory.size();
    return copy;
  }

  dnnl::engine engine_;
  // By operation and scale, so a strict program shares those that nothing is folded into.
  std::map<std::pair<u32, std::vector<u32>>, std::vector<Copy>> copies_;
  std::unordered_map<u32, float> norms_;
  Memory block_;
  u64 used_ = 0;
  u64 bytes_ = 0;
};

}  // namespace stepgraph::detail::dnn
