// The opsets that a model imports, and the upgrade of the oldest.
#pragma once

#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>
#include <range/v3/view/reverse.hpp>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "stepgraph/onnx/attribute_proto.hpp"
#include "stepgraph/onnx/import/node_checks.hpp"

namespace stepgraph::detail::onnx_import {

using Opsets = std::map<std::string, i64>;

/// The `doc_string` of a node that the importer adds.
inline constexpr const char* added_mark = "\1";

/// As in ONNX Runtime, the last import of a domain wins, and a function's nodes run in the model's
/// opsets.
inline Opsets opsets_of(const pb::ModelProto& model) {
  Opsets opsets;
  const auto note = [&](const auto& imports) {
    for (const auto& each : imports | ranges::views::reverse) {
      if (each.version() < 1 || each.version() > 1'000'000) {
        reject("it imports version ", each.version(), " of an opset");
      }
      opsets.emplace(each.domain() == "ai.onnx" ? "" : each.domain(), each.version());
    }
  };
  note(model.opset_import());
  for (const auto& function : model.functions()) note(function.opset_import());
  const int newest = pb::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  if (opsets.contains("") && opsets[""] > newest) {
    refuse(ErrorCode::unsupported, "its opset is ", opsets[""], "; the newest known is ", newest);
  }
  return opsets;
}

/// ONNX Runtime 1.24 takes the newest that it knows of a domain that a model does not import.
inline i64 implied_opset(const std::string& domain) {
  if (domain.empty()) return 25;
  if (domain == "ai.onnx.ml") return 5;
  if (domain != "com.microsoft") reject("the model imports no opset for the domain '", domain, "'");
  return 1;
}

/// An old PRelu has a slope for each channel, which the converter would leave to broadcast along
/// the last axis.
inline void align_slopes(pb::GraphProto& graph, const std::map<std::string, int>& ranks) {
  const auto rank = [&](const std::string& name) {
    return ranks.contains(name) ? ranks.at(name) : 0;
  };
  for (int i = graph.node_size(); i-- > 0;) {
    pb::NodeProto& node = *graph.mutable_node(i);
    if (node.op_type() != "PRelu" || node.input_size() != 2 || rank(node.input(1)) != 1) continue;
    std::vector<i64> axes;
    for (i64 axis = 1; axis + 1 < rank(node.input(0)); ++axis) axes.push_back(axis);
    if (axes.empty()) continue;
    pb::NodeProto& aligned = *graph.add_node();
    aligned.set_op_type("Unsqueeze");
    aligned.add_input(node.input(1));
    aligned.add_output(node.input(1) + " aligned for node " + std::to_string(i));
    *aligned.add_attribute() = attribute_to_proto({"axes", axes});
    node.set_input(1, aligned.output(0));
  }
}

/// Before opset 7, broadcasting had other rules, which no device should have to know.
inline void upgrade(pb::ModelProto& model) {
  const Opsets opsets = opsets_of(model);
  if (!opsets.contains("") || opsets.at("") >= 7) return;
  if (!model.functions().empty()) reject("functions need a newer opset than ", opsets.at(""));
  within([&] { return concat("cannot upgrade it from opset ", opsets.at(""), " to 7"); },
         [&] {
           std::set<std::string> results;
           for (const pb::NodeProto& node : model.graph().node()) {
             check_counts(node);
             results.insert(node.output().begin(), node.output().end());
           }
           model.clear_opset_import();
           for (const auto& [domain, version] : opsets) {
             auto& import = *model.add_opset_import();
             import.set_domain(domain);
             import.set_version(version);
           }
           // Before this, the converter knows no initializer that is not also an input.
           model.set_ir_version(std::max<i64>(model.ir_version(), 4));
           pb::shape_inference::InferShapes(model);
           std::map<std::string, int> ranks;
           const pb::GraphProto& graph = model.graph();
           for (const auto* infos : {&graph.input(), &graph.value_info(), &graph.output()}) {
             for (const auto& info : *infos)
               ranks[info.name()] = info.type().tensor_type().shape().dim_size();
           }
           model = pb::version_conversion::ConvertVersion(model, 7);
           align_slopes(*model.mutable_graph(), ranks);
           for (pb::NodeProto& node : *model.mutable_graph()->mutable_node()) {
             if (!node.output().empty() && !results.contains(node.output(0)))
               node.set_doc_string(added_mark);
           }
         });
}

}  // namespace stepgraph::detail::onnx_import
