// A model's local functions, which are inlined where they are called.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "stepgraph/onnx/import/names.hpp"

namespace stepgraph::detail::onnx_import {

[[noreturn]] inline void refuse_nesting() {
  refuse(ErrorCode::limit_exceeded, "functions and control flow are nested more than ",
         limits::nesting, " deep, or a function calls itself");
}

class Functions {
 public:
  explicit Functions(pb::ModelProto& model) {
    for (pb::FunctionProto& each : *model.mutable_functions()) {
      by_name_[{each.domain(), each.name(), each.overload()}] = &each;
    }
  }

  pb::FunctionProto* called_by(const pb::NodeProto& node) const {
    const auto found = by_name_.find({node.domain(), node.op_type(), node.overload()});
    return found == by_name_.end() ? nullptr : found->second;
  }

  /// How many nodes there would be with every call inlined. It inlines nothing.
  u64 inlined_size(NodeProtos& nodes, std::size_t depth = 0) {
    if (depth > limits::nesting) refuse_nesting();
    u64 size = count(nodes);
    for (pb::NodeProto& node : nodes) {
      for_each_graph(node, [&](pb::GraphProto& graph) {
        size = add(size, inlined_size(*graph.mutable_node(), depth + 1));
      });
      pb::FunctionProto* function = called_by(node);
      if (function == nullptr) continue;
      if (!sizes_.contains(function)) {
        sizes_[function] = inlined_size(*function->mutable_node(), depth + 1);
      }
      size = add(size, sizes_[function]);
    }
    return size;
  }

  /// The function's nodes, with the call's attributes in them. They last as long as this.
  NodeProtos& instantiate(const pb::FunctionProto& function, const pb::NodeProto& call) {
    Arguments arguments;
    for (const auto& attribute : function.attribute_proto())
      arguments[attribute.name()] = &attribute;
    for (const auto& attribute : call.attribute()) arguments[attribute.name()] = &attribute;
    charge(function.ByteSizeLong());
    NodeProtos& nodes = instances_.emplace_back(function.node());
    bind(nodes, arguments);
    return nodes;
  }

  /// It lasts as long as this.
  pb::NodeProto& keep_copy(const pb::NodeProto& node) {
    charge(node.ByteSizeLong());
    return *instances_.emplace_back().Add() = node;
  }

 private:
  using Arguments = std::map<std::string, const pb::AttributeProto*>;

  void bind(NodeProtos& nodes, const Arguments& arguments) {
    for (pb::NodeProto& node : nodes) {
      for_each_graph(node, [&](pb::GraphProto& graph) { bind(*graph.mutable_node(), arguments); });
      for (int index = node.attribute_size(); index-- > 0;) {
        pb::AttributeProto& attribute = *node.mutable_attribute(index);
        if (attribute.ref_attr_name().empty()) continue;
        const auto argument = arguments.find(attribute.ref_attr_name());
        if (argument == arguments.end()) {
          node.mutable_attribute()->DeleteSubrange(index, 1);
          continue;
        }
        charge(argument->second->ByteSizeLong());
        std::string name = attribute.name();
        attribute = *argument->second;
        attribute.set_name(std::move(name));
      }
    }
  }

  void charge(u64 bytes) {
    copied_ += bytes;
    if (copied_ > u64{256} << 20U) {
      refuse(ErrorCode::limit_exceeded, "its functions come to more than 256 MiB when inlined");
    }
  }

  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, pb::FunctionProto*>
      by_name_;
  std::map<const pb::FunctionProto*, u64> sizes_;
  std::deque<NodeProtos> instances_;
  u64 copied_ = 0;
};

}  // namespace stepgraph::detail::onnx_import
