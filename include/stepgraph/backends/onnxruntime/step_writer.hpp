// Writes a step as an ONNX model.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "stepgraph/backends/onnxruntime/control_flow_writer.hpp"
#include "stepgraph/backends/onnxruntime/estimates.hpp"

namespace stepgraph::detail::ort {

/// What ONNX Runtime 1.24 accepts.
inline constexpr i64 newest_opset = 25;

class StepWriter : ControlFlowWriter {
 public:
  using ControlFlowWriter::ControlFlowWriter;

  WrittenStep write() && {
    Scope main{*result_.model.mutable_graph()};
    main.graph.set_name("step");
    for (const Operand input : step_.inputs()) {
      names_[input.id()] = add_input(main, input.type(), name_dimensions_);
    }
    for (const OpView op : step_.operations()) add_operation(main, op);
    for (int i = 0; const Operand input : step_.inputs()) {
      pb::ValueInfoProto& info = *main.graph.mutable_input(i++);
      result_.inputs.push_back(port(input, info.name()));
      if (is_object(input.type())) *info.mutable_type() = result_.inputs.back().object;
    }
    for (const Operand output : step_.outputs()) {
      const TensorType element(output.type().element_type());
      result_.outputs.push_back(port(output, add_output(main, name_of(main, output), element)));
    }
    write_versions();
    return std::move(result_);
  }

 private:
  Port port(Operand operand, const std::string& name) {
    if (is_object(operand.type()) && !object_types_.contains(operand.id())) {
      throw BadResultAccess(
          declined("the object '", operand.name(), "' cannot enter or leave a step"));
    }
    return {name, object_types_[operand.id()]};
  }

  /// A model may import a newer opset than ONNX Runtime knows, and use nothing that is new in it.
  void write_versions() {
    i64& standard = opsets_.try_emplace("", newest_opset).first->second;
    standard = (std::min)(standard, (std::max)(newest_opset, needed_opset_));
    result_.model.set_ir_version(11);
    for (const auto& [domain, version] : opsets_) {
      auto& import = *result_.model.add_opset_import();
      import.set_domain(domain);
      import.set_version(version);
    }
  }
};

}  // namespace stepgraph::detail::ort
