// Draws models from the templates in shape_sweep.txt, and compares them with plain ONNX Runtime.
// STEPGRAPH_SWEEP_DRAWS sets how many are drawn from each.
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "support/catch.hpp"
#include "support/plain_runtime.hpp"

#ifdef STEPGRAPH_HAS_ONEDNN
#include "stepgraph/backends/onednn/device.hpp"
#endif

namespace shape_sweep_test {

namespace sg = stepgraph;
using support::Tensors;

/// By title.
std::map<std::string, std::string> read_templates() {
  const char* const path = std::getenv("STEPGRAPH_SHAPE_SWEEP");  // NOLINT(concurrency-mt-unsafe)
  REQUIRE(path != nullptr);
  std::map<std::string, std::string> templates;
  std::ifstream file(path);
  std::string title;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("== ")) title = line.substr(3);
    if (!line.starts_with("== ") && !line.starts_with('#') && !title.empty())
      templates[title] += line + "\n";
  }
  return templates;
}

/// One model from a template, with its inputs.
class Draw {
 public:
  Draw(std::string_view source, unsigned seed) : random_(seed) {
    const std::string graph = expand(source);
    model = support::onnx_proto(R"(<ir_version: 10, opset_import: ["com.microsoft": 1, "": )" +
                                variables_.at('v') + "]>" + graph);
    text = "opset " + variables_.at('v') + graph;
    make_inputs(seed % 4);
    if (seed % 16 >= 8) bounds.clear();
    read_shapes();
  }

  onnx::ModelProto model;
  Tensors inputs;
  std::string text;
  bool all_fixed = true;
  std::map<std::string, sg::Dimension> bounds;

 private:
  /// `source` starts with the bracket of a list of choices, and loses that list.
  std::string choose(std::string_view& source) {
    std::vector<std::string_view> choices;
    std::size_t start = 1;
    for (std::size_t at = 1, depth = 1; depth != 0; ++at) {
      depth += source.at(at) == '(' ? 1U : 0U;
      depth -= source[at] == ')' ? 1U : 0U;
      if (depth != (source[at] == '|' ? 1U : 0U)) continue;
      choices.push_back(source.substr(start, at - start));
      start = at + 1;
    }
    source.remove_prefix(start);
    return expand(choices[random_() % choices.size()]);
  }

  std::string expand(std::string_view source) {
    std::string result;
    for (std::size_t at = 0; (at = source.find('$')) != source.npos;) {
      result += source.substr(0, at);
      source.remove_prefix(at + 1);
      const char name = source[0];
      const bool sets = source.substr(1).starts_with("=(");
      if (name != '(') source.remove_prefix(sets ? 2 : 1);
      if (sets) variables_[name] = choose(source);
      if (!sets) result += name == '(' ? choose(source) : variables_.at(name);
    }
    return result.append(source);
  }

  sg::onnx::TensorValue random_tensor(const onnx::TypeProto::Tensor& type) {
    const sg::ElementType element = sg::detail::element_from_onnx(type.elem_type()).value();
    sg::Shape shape;
    for (const auto& dim : type.shape().dim()) shape.push_back(dim.dim_value());
    const std::size_t width = sg::bits_of(element) / 8;
    std::vector<std::byte> bytes(shape.elements() * width);
    for (std::size_t at = 0; at < bytes.size(); at += width) {
      const float real = static_cast<float>(1 + (random_() % 64)) / 64;
      if (element == sg::ElementType::f32) std::memcpy(&bytes[at], &real, width);
      if (element != sg::ElementType::f32) bytes[at] = static_cast<std::byte>(random_() % 2);
    }
    return sg::onnx::TensorValue::copy(element, shape, bytes).value();
  }

  /// In half of the draws, the model is not told all of its inputs' shapes. Half of those have
  /// bounds.
  void make_inputs(unsigned variant) {
    auto declared = model.graph().input();
    model.mutable_graph()->clear_input();
    std::map<std::string, sg::Dimension> sizes;
    for (onnx::ValueInfoProto& input : declared) {
      onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
      const auto value = random_tensor(type);
      if (input.name().starts_with('w')) {
        auto& weight = *model.mutable_graph()->add_initializer();
        weight = sg::detail::make_tensor_proto(value.element_type(), value.shape(), value.values());
        weight.set_name(input.name());
        continue;
      }
      for (auto& dim : *type.mutable_shape()->mutable_dim()) {
        if (variant < 2 || random_() % 2 == 0) continue;
        const std::int64_t size = dim.dim_value();
        dim.set_dim_param(variant == 2 ? "n" : "n" + std::to_string(random_()));
        sg::Dimension& bound = sizes[dim.dim_param()];
        bound = sg::dynamic.up_to(std::max(size, bound.maximum().value_or(0)));
      }
      if (variant == 3 && random_() % 4 == 0) type.clear_shape();
      for (const auto& dim : type.shape().dim()) {
        if (dim.has_dim_param()) bounds[dim.dim_param()] = sizes[dim.dim_param()];
      }
      all_fixed = variant < 2;
      text += " " + input.name() + ": " +
              (type.has_shape() ? type.shape().ShortDebugString() : "no rank");
      inputs.push_back(value);
      *model.mutable_graph()->add_input() = input;
    }
  }

  /// A wrong claim would be folded into these.
  void read_shapes() {
    onnx::GraphProto& graph = *model.mutable_graph();
    for (int i = 0, outputs = graph.output_size(); i < outputs; ++i) {
      onnx::NodeProto& node = *graph.add_node();
      node.set_op_type("Shape");
      node.add_input(graph.output(i).name());
      node.add_output("shape of " + node.input(0));
      graph.add_output()->set_name(node.output(0));
    }
  }

  std::mt19937 random_;
  std::map<char, std::string> variables_;
};

/// Empty if all is well.
std::string fault_of(const Draw& draw, const Tensors& expected, bool must_be_fixed,
                     const sg::Devices<sg::onnx::Op>& devices, unsigned seed) try {
  const auto model =
      support::load_proto(draw.model, {.dimensions = draw.bounds, .fold_on = devices.back()})
          .value();
  if (must_be_fixed && !model.graph().outputs()[0].type().is_fixed())
    return "its shape is not known";
  for (const sg::Placement placement : {sg::Placement::priority, sg::Placement::random}) {
    const bool alone = placement == sg::Placement::priority && seed % 8 < 4;
    const auto plan =
        sg::compile(model, alone ? sg::Devices<sg::onnx::Op>{devices.back()} : devices,
                    {.schedule = {.placement = placement, .seed = seed}, .fallback = false})
            .value();
    sg::Execution execution = plan.make_execution();
    const std::string found =
        support::difference(support::run_once(execution, plan.graph(), draw.inputs), expected);
    if (!found.empty()) return found + (alone ? " on ONNX Runtime alone" : " when split");
  }
  return {};
} catch (const std::exception& failure) {
  return failure.what();
}

TEST_CASE("the importer claims only the shapes that ONNX Runtime's kernels make") {
  const sg::onnxruntime::Device runtime({.threads = 1});
  sg::Devices<sg::onnx::Op> devices{runtime, runtime};
#ifdef STEPGRAPH_HAS_ONEDNN
  devices[0] = sg::onednn::Device({.threads = 1});
#endif
  const char* const asked = std::getenv("STEPGRAPH_SWEEP_DRAWS");  // NOLINT(concurrency-mt-unsafe)
  const auto draws = static_cast<unsigned>(asked != nullptr ? std::stoul(asked) : 60);
  const auto templates = read_templates();
  REQUIRE(templates.size() > 40);
  for (const auto& [title, source] : templates) {
    INFO(title);
    unsigned compared = 0;
    for (unsigned seed = 0, faults = 0; seed < draws && faults < 3; ++seed) {
      const Draw draw(source, seed);
      const std::optional<Tensors> expected = support::run_plain(draw.model, draw.inputs);
      if (!expected) continue;
      ++compared;
      INFO("seed " << seed << ", " << draw.text);
      const std::string fault =
          fault_of(draw, *expected, draw.all_fixed && title.ends_with("fixed"), devices, seed);
      faults += fault.empty() ? 0U : 1U;
      INFO(fault);
      CHECK(fault.empty());
    }
    CHECK(compared * 8 >= draws);
  }
}

}  // namespace shape_sweep_test
