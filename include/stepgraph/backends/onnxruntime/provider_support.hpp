// Which of a model's operations an execution provider takes, and what they cost there.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "stepgraph/backends/onnxruntime/session.hpp"

namespace stepgraph::detail::ort {

/// Whether ONNX Runtime would move it to the CPU, in a step that has a Shape before it and takes
/// its other operands as inputs. It leaves alone a kernel that reads a shape on the host anyway.
inline bool computes_with_a_shape(OpView op) {
  const bool takes_shapes = op->is_any_of({"Reshape", "Expand", "Tile", "Resize", "Slice", "Pad"});
  for (std::size_t i = 0; i < op.inputs().size(); ++i) {
    if (is(op.producer(i), {"Shape", "Size"}) && (i == 0 || !takes_shapes))
      return !op->is("ConstantOfShape");
  }
  return false;
}

/// Why no provider is asked about the operation. Empty if they are.
inline std::string_view why_not_offered(OpView op) {
  if (op.kind() != OperationKind::ordinary) return "ONNX Runtime runs control flow on the CPU";
  const auto is_object = [](Operand each) { return has_type(each, ElementType::object); };
  if (std::ranges::any_of(op.inputs(), is_object) || std::ranges::any_of(op.outputs(), is_object))
    return "takes only tensors of numbers";
  if (op->domain() == own_onnx_domain || !op->definition().imports.empty())
    return "ONNX Runtime runs it on the CPU";
  if (computes_with_a_shape(op)) return "ONNX Runtime computes with shapes on the CPU";
  if (may_trap_in_division(op) || pad_hazard(op) != Hazard::none ||
      op->definition().defies_inference || has_faulty_kernel(op))
    return "its inputs need a check that runs on the CPU";
  return {};
}

/// A byte for each operation, which is 1 if the provider takes it.
using Taken = std::vector<std::byte>;

/// ONNX Runtime adds to the name of a node that it changes. A node that it replaces altogether
/// counts as taken only if the provider has all the new nodes, and one that it gives another layout
/// only if the provider has the new transposes.
inline void read_assignment(const Engine& engine, OpStep model, WrittenStep& written,
                            Taken& taken) {
  std::unordered_map<std::string, u32> operations;
  for (pb::NodeProto& node : *written.model.mutable_graph()->mutable_node()) {
    const auto output = std::ranges::find_if(node.output(), [&](const std::string& name) {
      return !name.empty() && written.operations.contains(name);
    });
    if (output == node.output().end()) continue;
    node.set_name(std::string(concat("<", written.operations[*output], ">")));
    operations[node.name()] = written.operations[*output];
  }
  const Session session = SessionMaker(engine, model, written).open_to_ask(ORT_DISABLE_ALL);
  std::unordered_map<u32, bool> verdicts;
  std::vector<u32> transposed;
  bool has_new_nodes = true;
  bool has_new_transposes = true;
  for (const auto& part : session.runtime.GetEpGraphAssignmentInfo()) {
    const bool is_its = part.GetEpName() == engine.provider()->choice().full_name();
    for (const auto& node : part.GetNodes()) {
      const std::string name = node.GetName();
      const auto known = operations.find(name.substr(0, name.find('>') + 1));
      if (known == operations.end()) {
        has_new_nodes &= is_its;
        has_new_transposes &= is_its || node.GetOperatorType() != "Transpose";
        continue;
      }
      verdicts.try_emplace(known->second, true).first->second &= is_its;
      if (node.GetDomain() == "com.ms.internal.nhwc") transposed.push_back(known->second);
    }
  }
  for (const u32 id : transposed) verdicts[id] &= has_new_transposes;
  for (const OpView op : model.operations()) {
    // The list may also lack a node that the CPU runs only by casting from half precision.
    const bool has_halves = std::ranges::any_of(
        op.inputs(), [](Operand input) { return has_type(input, ElementType::f16); });
    const bool verdict = verdicts.try_emplace(op.id(), has_new_nodes && !has_halves).first->second;
    taken[op.id()] = verdict ? std::byte{1} : std::byte{0};
  }
}

/// Asks about all the model's graphs at once, side by side in one ONNX graph, since that is how
/// the provider will get their steps.
inline Taken ask_provider(const Engine& engine, const Model<onnx::Op>& model) {
  const auto is_offered = [](OpView op) { return why_not_offered(op).empty(); };
  std::vector<u32> operations;
  std::vector<u32> outputs;
  for (const GraphRecord& graph : model.data().graphs) {
    for (const u32 id : graph.order) {
      const OpView op = model.operation(id);
      if (!is_offered(op)) continue;
      operations.push_back(id);
      for (std::size_t i = 0; i < op.outputs().size(); ++i) {
        const bool stays = op.output(i) && !op.output(i).is_output() && !op.consumers(i).empty() &&
                           std::ranges::all_of(op.consumers(i), is_offered);
        if (op.output(i) && !stays) outputs.push_back(op.output(i).id());
      }
    }
  }
  Taken taken(model.graph().operation_count());
  const auto lock = engine.exclusive();
  for (const Segment& segment : split_by_opset(OpStep(model, operations, {}, outputs))) {
    const OpStep part(model, segment.operations, segment.inputs, segment.outputs);
    WrittenStep written = write_for(engine, part, segment.opsets);
    read_assignment(engine, part, written, taken);
  }
  return taken;
}

/// Guesses, for calibration to correct. An accelerator counts as a small integrated GPU, and any
/// other provider as far slower than ONNX Runtime's own kernels on the same cores.
class ProviderEstimates {
 public:
  ProviderEstimates(const Provider& provider, const Taken& taken)
      : provider_(provider), taken_(taken) {}

  static Cost launch() { return Duration::from_microseconds(100); }

  Support support_for(OpView op) const {
    if (const std::string_view why = why_not_offered(op); !why.empty()) return unsupported(why);
    if (!is_taken(op)) return unsupported("the provider declined it");
    // An NPU has the integer kernel of such a group, and none for its members.
    std::vector<OpView> group;
    if (op->is("DequantizeLinear")) group = quantised_group(op);
    if (group.empty() || !std::ranges::all_of(group, [&](OpView each) { return is_taken(each); }))
      group = {op};
    Cost total;
    for (const OpView member : group) total = total + cost_of(member);
    Support support = costs(total);
    for (const OpView member : group) {
      if (member != op) support.claim(member.index());
    }
    return support;
  }

 private:
  bool is_taken(OpView op) const { return taken_[op.id()] == std::byte{1}; }

  Cost cost_of(OpView op) const {
    const onnx::Throughput rates =
        provider_.is_accelerator()
            ? onnx::Throughput{400'000, 30'000, Duration::from_microseconds(15)}
            : onnx::Throughput{1'000, 500, Duration::from_microseconds(100)};
    return onnx::workload_of(op).time(rates) + (provider_.link() ? Cost() : own_copies(op));
  }

  /// With its tensors on the host, the provider copies what enters and leaves its part of a graph.
  Cost own_copies(OpView op) const {
    const Link link{Duration::from_microseconds(30), 4'000};
    Cost total;
    for (std::size_t i = 0; i < op.inputs().size(); ++i) {
      if (!op.input(i) || op.input(i).is_constant() ||
          (op.producer(i) && is_taken(*op.producer(i))))
        continue;
      total = total + link.copy_cost(op.input(i).type().nominal_bytes());
    }
    for (std::size_t i = 0; i < op.outputs().size(); ++i) {
      if (!op.output(i)) continue;
      const bool stays =
          !op.output(i).is_output() &&
          std::ranges::all_of(op.consumers(i), [&](OpView to) { return is_taken(to); });
      if (!stays) total = total + link.copy_cost(op.output(i).type().nominal_bytes());
    }
    return total;
  }

  const Provider& provider_;
  const Taken& taken_;
};

inline std::vector<Support> provider_support(const Engine& engine, const Model<onnx::Op>& model,
                                             PrepareContext& context) {
  Taken taken(context.cached().begin(), context.cached().end());
  if (taken.size() != model.graph().operation_count()) {
    taken = ask_provider(engine, model);
    if (context.is_caching()) context.save(taken);
  }
  const ProviderEstimates estimates(*engine.provider(), taken);
  std::vector<Support> answers;
  for (u32 id = 0; id < count(taken); ++id)
    answers.push_back(estimates.support_for(model.operation(id)));
  return answers;
}

}  // namespace stepgraph::detail::ort
