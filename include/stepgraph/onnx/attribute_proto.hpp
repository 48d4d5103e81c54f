// Between ONNX's AttributeProto and an operation's attributes.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "stepgraph/onnx/op.hpp"
#include "stepgraph/onnx/tensor_proto.hpp"

namespace stepgraph::detail {

inline onnx::Attribute attribute_from_proto(const pb::AttributeProto& proto) {
  switch (proto.type()) {
    case pb::AttributeProto::INT:
      return {proto.name(), proto.i()};
    case pb::AttributeProto::FLOAT:
      return {proto.name(), proto.f()};
    case pb::AttributeProto::STRING:
      return {proto.name(), proto.s()};
    case pb::AttributeProto::INTS:
      return {proto.name(), std::vector<i64>(proto.ints().begin(), proto.ints().end())};
    case pb::AttributeProto::FLOATS:
      return {proto.name(), std::vector<float>(proto.floats().begin(), proto.floats().end())};
    default:
      return {proto.name(), onnx::Attribute::Serialized{proto.SerializeAsString()}};
  }
}

/// Bytes that do not parse give an attribute of no type, which every checker refuses.
inline pb::AttributeProto attribute_to_proto(const onnx::Attribute& attribute) {
  pb::AttributeProto proto;
  if (const auto* integer = std::get_if<i64>(&attribute.value)) {
    proto.set_type(pb::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&attribute.value)) {
    proto.set_type(pb::AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    proto.set_type(pb::AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<std::vector<i64>>(&attribute.value)) {
    proto.set_type(pb::AttributeProto::INTS);
    proto.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<std::vector<float>>(&attribute.value)) {
    proto.set_type(pb::AttributeProto::FLOATS);
    proto.mutable_floats()->Add(reals->begin(), reals->end());
  } else if (!proto.ParseFromString(std::get<onnx::Attribute::Serialized>(attribute.value).bytes)) {
    proto.Clear();
  }
  proto.set_name(attribute.name);
  return proto;
}

/// Calls `function(graph)` for each graph in the node's attributes.
template <class Function>
void for_each_graph(pb::NodeProto& node, const Function& function) {
  for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) function(*attribute.mutable_g());
    for (pb::GraphProto& graph : *attribute.mutable_graphs()) function(graph);
  }
}

inline pb::AttributeProto* find_attribute(pb::NodeProto& node, std::string_view name) {
  for (pb::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

}  // namespace stepgraph::detail
