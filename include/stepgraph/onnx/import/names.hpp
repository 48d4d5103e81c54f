// What the names in a graph refer to, and the order that they give its nodes.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stepgraph/onnx/attribute_proto.hpp"
#include "stepgraph/onnx/import/graph.hpp"

namespace stepgraph::detail::onnx_import {

using NodeProtos = google::protobuf::RepeatedPtrField<pb::NodeProto>;
using ValueInfos = google::protobuf::RepeatedPtrField<pb::ValueInfoProto>;

inline Text describe(const pb::NodeProto& node) {
  if (!node.name().empty()) return concat("node '", node.name(), "' (", node.op_type(), ")");
  if (node.output().empty()) return concat("a ", node.op_type(), " node");
  return concat("the ", node.op_type(), " node that makes '", node.output(0), "'");
}

/// The outer names that the node's graphs read.
inline std::set<std::string> captured_names(pb::NodeProto& node) {
  std::set<std::string> all;
  for_each_graph(node, [&](pb::GraphProto& graph) {
    std::set<std::string> read;
    for (const auto& output : graph.output()) read.insert(output.name());
    for (pb::NodeProto& inner : *graph.mutable_node()) {
      read.insert(inner.input().begin(), inner.input().end());
      read.merge(captured_names(inner));
    }
    for (const auto& input : graph.input()) read.erase(input.name());
    for (const auto& tensor : graph.initializer()) read.erase(tensor.name());
    for (const auto& tensor : graph.sparse_initializer()) read.erase(tensor.values().name());
    for (const pb::NodeProto& inner : graph.node()) {
      for (const std::string& output : inner.output()) read.erase(output);
    }
    all.merge(read);
  });
  all.erase("");
  return all;
}

/// The file's own order, if that is runnable. Files in use are not always sorted.
inline std::vector<pb::NodeProto*> runnable_order(NodeProtos& nodes) {
  enum Mark : u8 { unseen, open, done };
  std::unordered_map<std::string_view, u32> producers;
  for (u32 index = 0; const pb::NodeProto& node : nodes) {
    for (const std::string& output : node.output()) producers.emplace(output, index);
    ++index;
  }
  producers.erase("");
  std::vector<pb::NodeProto*> order;
  std::vector<Mark> marks(count(nodes), unseen);
  std::vector<u32> pending;
  for (u32 index = count(nodes); index-- > 0;) pending.push_back(index);
  while (!pending.empty()) {
    const u32 index = pending.back();
    pb::NodeProto& node = nodes[static_cast<int>(index)];
    if (marks[index] != unseen) {
      if (std::exchange(marks[index], done) == open) order.push_back(&node);
      pending.pop_back();
      continue;
    }
    marks[index] = open;
    const auto wait_for = [&](const std::string& name) {
      const auto producer = producers.find(name);
      if (producer == producers.end() || marks[producer->second] == done) return;
      if (marks[producer->second] == open) {
        reject("a cycle: ", describe(node), " reads '", name, "', which depends on its own result");
      }
      pending.push_back(producer->second);
    };
    for (const std::string& name : node.input()) wait_for(name);
    for (const std::string& name : captured_names(node)) wait_for(name);
  }
  return order;
}

class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}

  /// Null for the empty name.
  Value* find(const std::string& name) const {
    if (name.empty()) return nullptr;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      const auto found = scope->values_.find(name);
      if (found == scope->values_.end()) continue;
      if (found->second != nullptr) found->second->named_by_a_node = true;
      return found->second;
    }
    reject("nothing makes '", name, "'");
  }
  bool defines(const std::string& name) const { return values_.contains(name); }

  void define(const std::string& name, Value* value) {
    if (name.empty()) return;
    if (!values_.emplace(name, value).second) reject("'", name, "' is defined twice");
    if (value != nullptr && value->name.empty()) value->name = name;
  }

  void declare(const ValueInfos& infos) {
    for (const auto& info : infos) declared_[info.name()] = &info.type();
  }
  /// Files often state shapes that hold only for the example that was traced, so those are dropped.
  pb::TypeProto declared_type(const std::string& name) const {
    const auto found = declared_.find(name);
    return found == declared_.end() ? pb::TypeProto() : without_shapes(*found->second);
  }

 private:
  const Scope* outer_;
  std::unordered_map<std::string, Value*> values_;
  std::unordered_map<std::string_view, const pb::TypeProto*> declared_;
};

}  // namespace stepgraph::detail::onnx_import
