// Which of a step's operations each node stands for, once ONNX Runtime has optimised its graph.
//
// The optimiser names the nodes that it makes as it likes, but a fused node's result keeps its
// name. So a node stands for all that lies between its results and the values that are left.
#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "stepgraph/backends/onnxruntime/step_writer.hpp"

namespace stepgraph::detail::ort {

/// Those of nested graphs too.
inline void list_nodes(pb::GraphProto& graph, std::vector<pb::NodeProto*>& nodes) {
  for (pb::NodeProto& node : *graph.mutable_node()) {
    nodes.push_back(&node);
    for_each_graph(node, [&](pb::GraphProto& inner) { list_nodes(inner, nodes); });
  }
}

inline std::vector<pb::NodeProto*> all_nodes(pb::GraphProto& graph) {
  std::vector<pb::NodeProto*> nodes;
  list_nodes(graph, nodes);
  return nodes;
}

struct KernelOrigin {
  std::string type{};
  std::vector<u32> operations{};  // Ascending. None for a node that only changes a layout.
};

/// By the names of the optimised nodes.
using KernelOrigins = std::unordered_map<std::string, KernelOrigin>;

class OriginFinder {
  using Node = pb::NodeProto;
  using Names = std::vector<std::string>;

 public:
  /// Each node of `written` has a name of its own.
  explicit OriginFinder(WrittenStep& written) : written_(written) {
    for (const Node* node : all_nodes(*written.model.mutable_graph())) {
      named_[node->name()] = node;
      for (const std::string& output : node->output()) makers_[output] = node;
      for (const std::string& input : node->input()) readers_.emplace(input, node);
    }
    makers_.erase("");
  }

  KernelOrigins find(pb::GraphProto& optimised) && {
    const std::vector<Node*> nodes = all_nodes(optimised);
    for (const Node* node : nodes) {
      if (is_added_layout(*node)) renamed_[node->input(0)] = node->output(0);
    }
    std::vector<Names> results;
    for (const Node* node : nodes) {
      results.push_back(results_of(*node));
      taken_.insert(results.back().begin(), results.back().end());
    }
    KernelOrigins origins;
    for (std::size_t i = 0; i < nodes.size(); ++i)
      origins[nodes[i]->name()] = {nodes[i]->op_type(), operations_behind(results[i])};
    return origins;
  }

 private:
  /// It passes on what the node before it computed in another shape or layout.
  bool is_added_layout(const Node& node) const {
    return (node.op_type() == "Reshape" || node.op_type() == "ReorderOutput") &&
           !named_.contains(node.name()) && !makers_.contains(node.input(0));
  }

  /// By the names that they had when written.
  Names results_of(const Node& node) const {
    Names results;
    if (is_added_layout(node)) return results;
    for (const std::string& output : node.output()) {
      const auto renamed = renamed_.find(output);
      const std::string& name = renamed != renamed_.end() ? renamed->second : output;
      if (makers_.contains(name)) results.push_back(name);
    }
    if (!results.empty()) return results;
    if (const auto same = named_.find(node.name()); same != named_.end())
      return {same->second->output().begin(), same->second->output().end()};
    // A node in the blocked layout is named after the result of the first that it replaced.
    std::string result = node.name().substr(0, node.name().find('_'));
    if (!makers_.contains(result)) return results;
    if (node.op_type() == "Conv" && node.input_size() == 4) result = past(result, {"Add", "Sum"});
    for (const pb::AttributeProto& attribute : node.attribute()) {
      if (attribute.name() == "activation") result = past(result, {attribute.s()});
    }
    return {result};
  }

  /// The result of the value's only reader, if that has one of these types.
  std::string past(const std::string& value, const Names& types) const {
    if (readers_.count(value) != 1) return value;
    const Node& reader = *readers_.find(value)->second;
    return std::ranges::count(types, reader.op_type()) != 0 ? reader.output(0) : value;
  }

  std::vector<u32> operations_behind(Names values) {
    std::vector<u32> operations;
    while (!values.empty()) {
      const auto maker = makers_.find(values.back());
      const auto operation = written_.operations.find(values.back());
      values.pop_back();
      if (maker == makers_.end()) continue;
      if (operation != written_.operations.end()) operations.push_back(operation->second);
      for (const std::string& input : maker->second->input()) {
        if (taken_.insert(input).second) values.push_back(input);
      }
    }
    std::ranges::sort(operations);
    operations.erase(std::ranges::unique(operations).begin(), operations.end());
    return operations;
  }

  const WrittenStep& written_;
  std::unordered_map<std::string, const Node*> named_;
  std::unordered_map<std::string, const Node*> makers_;
  std::unordered_multimap<std::string, const Node*> readers_;
  std::unordered_map<std::string, std::string> renamed_;
  std::unordered_set<std::string> taken_;  // Values that some node accounts for.
};

}  // namespace stepgraph::detail::ort
