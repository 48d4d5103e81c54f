// A session has one version of each domain, and a step of a composed model may need several. It is
// then cut into segments, with a session each.
#pragma once

#include <onnx/defs/schema.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stepgraph/backends/operations.hpp"
#include "stepgraph/onnx/tensor_proto.hpp"

namespace stepgraph::detail::ort {

/// The versions under which some operations all mean what they did in their own models.
class Opsets {
 public:
  /// Adds the operation and all within it; or gives false, and changes nothing.
  bool admit(OpView op) {
    if (op.kind() == OperationKind::ordinary) return admit(op->definition());
    const bool branches = op.kind() == OperationKind::if_then_else;
    Opsets wider = *this;
    for (const OpStep graph :
         {branches ? op.then_branch() : op.condition(), branches ? op.else_branch() : op.body()}) {
      if (!std::ranges::all_of(graph.operations(),
                               [&](OpView inner) { return wider.admit(inner); }))
        return false;
    }
    *this = std::move(wider);
    return true;
  }

  const std::map<std::string, i64>& versions() const { return versions_; }

 private:
  bool admit(const OnnxDefinition& op) {
    if (op.domain == own_onnx_domain) return true;
    for (const auto& [domain, version] : op.imports) {
      if (versions_.contains(domain) && versions_[domain] != version) return false;
    }
    const i64 version = versions_.emplace(op.domain, op.opset).first->second;
    if (version != op.opset &&
        (schema(op, version) == nullptr || schema(op, version) != schema(op, op.opset)))
      return false;
    versions_.insert(op.imports.begin(), op.imports.end());
    return true;
  }

  static const pb::OpSchema* schema(const OnnxDefinition& op, i64 version) {
    return pb::OpSchemaRegistry::Schema(op.type, static_cast<int>(version), op.domain);
  }

  std::map<std::string, i64> versions_;
};

/// Operations and operands by their ids, as in a `StepModel`.
struct Segment {
  Opsets opsets{};
  std::vector<u32> operations{};
  std::vector<u32> inputs{};
  std::vector<u32> outputs{};
};

/// In running order. Each operation joins the first segment that its inputs and its opset allow.
inline std::vector<Segment> split_by_opset(OpStep step) {
  std::vector<Segment> segments;
  std::unordered_map<u32, std::size_t> made_in;
  std::set<u32> leaving(step.outputs().ids().begin(), step.outputs().ids().end());
  std::set<std::pair<std::size_t, u32>> entering;
  for (const OpView op : step.operations()) {
    std::size_t index = 0;
    for (const u32 id : op.inputs().ids())
      index = (std::max)(index, made_in.contains(id) ? made_in[id] : 0);
    while (index < segments.size() && !segments[index].opsets.admit(op)) ++index;
    if (index == segments.size()) segments.emplace_back().opsets.admit(op);
    segments[index].operations.push_back(op.id());
    for (const Operand input : op.inputs()) {
      const auto source = made_in.find(input.id());
      if (!input || input.is_constant() || (source != made_in.end() && source->second == index))
        continue;
      if (source != made_in.end()) leaving.insert(input.id());
      if (entering.emplace(index, input.id()).second) segments[index].inputs.push_back(input.id());
    }
    for (const Operand output : op.outputs()) {
      if (output) made_in[output.id()] = index;
    }
  }
  for (const u32 id : leaving) segments[made_in.at(id)].outputs.push_back(id);
  return segments;
}

}  // namespace stepgraph::detail::ort
