// Changes that a node needs to mean in a step what it meant in its whole model.
#pragma once

#include <onnx/onnx_pb.h>

#include <atomic>
#include <functional>
#include <map>
#include <random>
#include <string>

#include "stepgraph/core/tensor_type.hpp"
#include "stepgraph/onnx/attribute_proto.hpp"

namespace stepgraph::detail::ort {

using Renaming = std::map<std::string, std::string>;

/// Renames all that a node's graphs read from `outer`, and gives what they define a `fresh()` name,
/// so that it hides no name of the step's.
inline void rename_within(pb::NodeProto& node, const Renaming& outer,
                          const std::function<std::string()>& fresh) {
  for_each_graph(node, [&](pb::GraphProto& graph) {
    Renaming names;
    const auto define = [&](std::string& name) {
      if (!name.empty()) name = names.emplace(name, fresh()).first->second;
    };
    for (auto& input : *graph.mutable_input()) define(*input.mutable_name());
    for (auto& tensor : *graph.mutable_initializer()) define(*tensor.mutable_name());
    for (auto& tensor : *graph.mutable_sparse_initializer())
      define(*tensor.mutable_values()->mutable_name());
    for (auto& inner : *graph.mutable_node())
      std::ranges::for_each(*inner.mutable_output(), define);
    names.insert(outer.begin(), outer.end());
    const auto rename = [&](std::string& name) {
      if (const auto found = names.find(name); found != names.end()) name = found->second;
    };
    for (auto& output : *graph.mutable_output()) rename(*output.mutable_name());
    for (auto& info : *graph.mutable_value_info()) rename(*info.mutable_name());
    for (pb::NodeProto& inner : *graph.mutable_node()) {
      std::ranges::for_each(*inner.mutable_input(), rename);
      rename_within(inner, names, fresh);
    }
  });
}

/// The kernel for Resize writes out of bounds for an axis that is counted from the end.
inline void count_axes_from_the_front(pb::NodeProto& resize, const TensorType& input) {
  pb::AttributeProto* axes = find_attribute(resize, "axes");
  if (axes == nullptr) return;
  for (i64& axis : *axes->mutable_ints()) {
    if (axis < 0) axis += static_cast<i64>(input.rank());
    if (axis >= 0) continue;
    throw BadResultAccess(
        Error(ErrorCode::unsupported, "Resize needs a known rank for a negative axis"));
  }
}

/// ONNX Runtime seeds a random operator from its position in its session, so those of two steps
/// would draw the same numbers. Thread-safe.
class Seeds {
 public:
  /// Seeds the graph's random operators that have no seed, and says whether there were any.
  bool give(pb::GraphProto& graph) {
    bool any = false;
    for (pb::NodeProto& node : *graph.mutable_node()) {
      for_each_graph(node, [&](pb::GraphProto& inner) { any |= give(inner); });
      const std::string& type = node.op_type();
      const bool draws = type.starts_with("Random") || type == "Multinomial" || type == "Bernoulli";
      if (!draws || !node.domain().empty() || find_attribute(node, "seed") != nullptr) continue;
      *node.add_attribute() = attribute_to_proto({"seed", next()});
      any = true;
    }
    return any;
  }

 private:
  /// A float holds 24 bits exactly. An odd stride visits them all before it repeats, and leaves no
  /// two seeds close, which would make the generator's first numbers alike.
  float next() { return static_cast<float>(1 + (last_.fetch_add(0x9E3779) % (1U << 24U))); }

  std::atomic<u32> last_{std::random_device()()};
};

}  // namespace stepgraph::detail::ort
