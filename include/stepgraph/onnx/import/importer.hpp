// A parsed ONNX model to a `Model`: the inputs, outputs and states of its main graph.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/onnx/import/emitter.hpp"
#include "stepgraph/onnx/import/equal_weights.hpp"
#include "stepgraph/onnx/import/reader.hpp"

namespace stepgraph::detail::onnx_import {

class Importer {
 public:
  Importer(pb::ModelProto& model, const onnx::LoadOptions& options, ExternalData& files)
      : proto_(*model.mutable_graph()),
        options_(options),
        maker_(opsets_of(model), options),
        reader_(model, maker_, files) {}

  Model<onnx::Op> run() && {
    check_options();
    const auto graph = maker_.make_graph([&](Graph& main) {
      Scope scope(nullptr);
      read_inputs(main, scope);
      const auto of_a_state = [&](const std::string& name) { return is_state(name); };
      for (const auto& [name, value] : reader_.initializers(proto_, of_a_state))
        initial_[name] = value;
      main.outputs = reader_.read(proto_, scope);
      for (int i = 0; Value*& output : main.outputs) output = as_output(output, proto_.output(i++));
    });
    drop_dead_nodes(*graph);
    EqualWeights(options_.shared_weights).merge(*graph, initial_);
    return emit(*graph);
  }

 private:
  template <class... Parts>
  [[noreturn]] static void wrong_option(const Parts&... parts) {
    refuse(ErrorCode::invalid_argument, parts...);
  }

  static void require(const std::set<std::string>& names, const std::string& name,
                      std::string_view what) {
    if (names.contains(name)) return;
    Text known;
    for (const std::string& each : names) known.append(concat(known.empty() ? "" : ", ", each));
    wrong_option("the model has no ", what, " '", name, "'; it has ",
                 known.empty() ? "none" : known.view().substr(0, 400));
  }

  void check_options() const {
    std::set<std::string> inputs;
    std::set<std::string> outputs;
    std::set<std::string> dimensions;
    for (const auto& output : proto_.output()) outputs.insert(output.name());
    for (const auto& input : proto_.input()) {
      inputs.insert(input.name());
      for (const Dim& dim : input.type().tensor_type().shape().dim())
        dimensions.insert(dim.dim_param());
    }
    dimensions.erase("");
    for (const auto& [name, dimension] : options_.dimensions) {
      require(dimensions, name, "dimension");
      if (dimension.maximum().value_or(0) < 0) wrong_option("dimension '", name, "' is negative");
    }
    for (const std::string& name : options_.inputs) require(inputs, name, "input");
    for (const auto& [name, shape] : options_.shapes) require(inputs, name, "input");
    for (const onnx::StatePair& state : options_.states) {
      require(inputs, state.input, "input");
      require(outputs, state.output, "output");
    }
  }

  bool is_state(const std::string& input) const {
    return std::ranges::count(options_.states, input, &onnx::StatePair::input) != 0;
  }

  void read_inputs(Graph& main, Scope& scope) {
    std::set<std::string> defaults;
    for (const auto& tensor : proto_.initializer()) defaults.insert(tensor.name());
    for (const auto& tensor : proto_.sparse_initializer()) defaults.insert(tensor.values().name());
    for (const std::string& name : options_.inputs) defaults.erase(name);
    for (const pb::ValueInfoProto& input : proto_.input()) {
      if (defaults.contains(input.name()) && !is_state(input.name())) {
        if (!options_.shapes.contains(input.name())) continue;
        wrong_option("input '", input.name(), "' has an initializer, which gives its shape");
      }
      pb::TypeProto type = with_shape(input.name(), with_dimensions(input.type()));
      Value* value = within([&] { return concat("input '", input.name(), "'"); },
                            [&] { return maker_.variable(std::move(type)); });
      if (!value->is_typed()) reject("input '", input.name(), "' has no type");
      scope.define(input.name(), value);
      main.inputs.push_back(value->is_object() ? maker_.variable({}) : value);
      main.inputs.back()->name = input.name();
      if (value->is_object()) convert("Parse", input.type(), main.inputs.back(), value);
    }
  }

  pb::TypeProto with_dimensions(const pb::TypeProto& declared) {
    if (!declared.tensor_type().has_shape()) return without_shapes(declared);
    pb::TypeProto type = declared;
    for (int axis = 0; const Dim& dim : declared.tensor_type().shape().dim()) {
      Dim& result = *type.mutable_tensor_type()->mutable_shape()->mutable_dim(axis++);
      if (dim.has_dim_value()) continue;
      const auto given = options_.dimensions.find(dim.dim_param());
      const Dimension asked =
          given != options_.dimensions.end() ? given->second : sum_named(dim.dim_param());
      const double most = asked.maximum() ? static_cast<double>(*asked.maximum()) : infinity;
      result = asked.size()
                   ? sized(*asked.size())
                   : maker_.symbols().dim(maker_.symbols().unknown({0, most}, dim.dim_param()));
    }
    return type;
  }

  /// Exporters name a mask's length `past + length`. If the caller bounds a term and leaves none
  /// open, the sum bounds that input too. Runs check it, and nothing is taken to be equal.
  Dimension sum_named(const std::string& name) const {
    u64 sum = 0;
    bool is_bound = false;
    std::istringstream terms(name);
    for (std::string term; std::getline(terms >> std::ws, term, '+');) {
      term.erase(term.find_last_not_of(' ') + 1);
      u64 most = unlimited;
      if (const auto given = options_.dimensions.find(term); given != options_.dimensions.end()) {
        most = static_cast<u64>(given->second.maximum().value_or(-1));
        is_bound = is_bound || !given->second.size();
      } else if (term.find_first_not_of("0123456789") == std::string::npos) {
        std::from_chars(term.data(), term.data() + term.size(), most);
      }
      sum = add(sum, most);
    }
    return is_bound && sum <= limits::tensor_bytes ? dynamic.up_to(sum) : dynamic;
  }

  pb::TypeProto with_shape(const std::string& input, pb::TypeProto type) const {
    const auto given = options_.shapes.find(input);
    if (given == options_.shapes.end()) return type;
    for (int axis = 0; axis < type.tensor_type().shape().dim_size(); ++axis) {
      Dim& dim = *type.mutable_tensor_type()->mutable_shape()->mutable_dim(axis);
      if (dim.dim_value() < 0) dim.clear_value();
    }
    const TensorType declared = Emitter(maker_.symbols()).type({.type = type});
    const Shape& shape = given->second;
    if (declared.element_type() == ElementType::object || !declared.allows(shape) ||
        element_count(shape) == unlimited) {
      wrong_option("input '", input, "' is ", declared, ", and cannot have the shape ", shape);
    }
    return tensor_type_proto(type.tensor_type().elem_type(), shape);
  }

  Value* as_output(Value* value, const pb::ValueInfoProto& declared) {
    const int element = declared.type().tensor_type().elem_type();
    if (!value->is_typed()) reject("nothing gives the type of output '", declared.name(), "'");
    if (element != 0 && element != value->element()) {
      reject("output '", declared.name(), "' is declared as ",
             pb::TensorProto::DataType_Name(element), ", but is ",
             pb::TensorProto::DataType_Name(value->element()));
    }
    if (!value->is_object()) return value;
    Value* bytes = maker_.variable({});
    convert("Serialize", declared.has_type() ? declared.type() : value->type, value, bytes);
    return bytes;
  }

  /// Between an object and its bytes.
  void convert(const char* type, const pb::TypeProto& object, Value* from, Value* to) {
    pb::AttributeProto attribute;
    attribute.set_name("type");
    attribute.set_type(pb::AttributeProto::TYPE_PROTO);
    *attribute.mutable_tp() = without_shapes(object);
    const onnx::Op op(OnnxDefinition{.type = type,
                                     .domain = own_onnx_domain,
                                     .opset = 1,
                                     .attributes = {attribute_from_proto(attribute)},
                                     .is_added = true});
    maker_.append({.op = op, .inputs = {from}, .outputs = {to}});
  }

  Model<onnx::Op> emit(const Graph& graph) const {
    Emitter emitter(maker_.symbols());
    ModelBuilder<onnx::Op>& builder = emitter.builder();
    const TensorType bytes(ElementType::object, {dynamic});
    std::map<std::string, OperandIndex> states;
    for (const Value* input : graph.inputs) {
      const TensorType type = input->is_object() ? bytes : emitter.type(*input);
      const auto initial = initial_.find(input->name);
      const OperandIndex start =
          initial != initial_.end() ? emitter.operand(initial->second) : omitted;
      emitter.bind(input, is_state(input->name)
                              ? states[input->name] = builder.state(input->name, type, start)
                              : builder.input(input->name, type));
    }
    for (const Value* output : graph.outputs) {
      if (output->is_object()) emitter.bind(output, builder.temporary(bytes));
    }
    emitter.add_nodes(graph);
    builder.set_origin(maker_.depends_on_inference() ? Origin::inferred : Origin::imported);
    std::set<std::string> named;
    for (int i = 0; const Value* output : graph.outputs) {
      const std::string& name = proto_.output(i++).name();
      bool is_kept = false;
      for (const onnx::StatePair& state : options_.states) {
        if (state.output != name) continue;
        builder.update(states.at(state.input), emitter.operand(output));
        is_kept = true;
      }
      // ONNX may list an output twice. The name then finds the first.
      if (!is_kept) builder.output(named.insert(name).second ? name : "", emitter.operand(output));
    }
    return std::move(builder).finish().value();
  }

  pb::GraphProto& proto_;
  const onnx::LoadOptions& options_;
  GraphMaker maker_;
  Reader reader_;
  std::map<std::string, Value*> initial_;  // Of the states that have an initializer.
};

inline Model<onnx::Op> import_model(pb::ModelProto& model, const onnx::LoadOptions& options,
                                    ExternalData& files) {
  upgrade(model);
  return Importer(model, options, files).run();
}

}  // namespace stepgraph::detail::onnx_import
