// A plan's graph for Graphviz: a box around each step, in its device's colour.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "stepgraph/report/usage.hpp"

namespace stepgraph {
namespace detail::report {

/// Within quotes, Graphviz still reads backslash escapes and HTML entities.
inline std::string dot_text(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
    if (c == '&') escaped += "amp;";
  }
  return escaped;
}

inline std::string dot_step(const PlanView& plan, u32 index) {
  constexpr std::array<std::string_view, 6> colours{"#b5d0f2", "#f8cfa4", "#b2e0c6",
                                                    "#e0c4ec", "#f3b9c0", "#e8e2a6"};
  const Step step = plan.schedule().step(index);
  if (step.operations().empty()) return {};
  std::string text = words("  subgraph cluster_", index, " {\n    label=\"step ", index, ": ",
                           dot_text(plan.device_name(step.device())), ", ",
                           price_words(plan, plan.price(step.cost())), "\";\n");
  for (const u32 id : step.operations()) {
    text += words("    op", id, " [label=\"", dot_text(plan.graph().operation(id).label()),
                  "\", fillcolor=\"",
                  step.device() ? colours[*step.device() % colours.size()] : "#dddddd", "\"];\n");
  }
  return text + "  }\n";
}

/// An arrow from where an operand comes from. A nested graph's inputs come from its operation.
inline std::string dot_edge(const GraphData& data, Operand operand, std::string_view to) {
  if (!operand || operand.is_constant()) return {};
  const OperandRecord& record = data.operands[operand.id()];
  const u32 from = record.producer != none ? record.producer : data.graphs[record.graph].parent;
  return words("  ", from != none ? words("op", from) : words("in", operand.id()), " -> ", to,
               " [label=\"", dot_text(to_string(record.type)), "\"",
               record.producer == none && from != none ? ", style=dashed" : "", "];\n");
}

inline std::string dot_port(std::string_view node, std::string_view name) {
  return words("  ", node, " [label=\"", dot_text(name), "\", shape=ellipse, fillcolor=white];\n");
}

}  // namespace detail::report

inline std::string plan_dot(const PlanView& plan) {
  namespace report = detail::report;
  using report::words;
  const Graph graph = plan.graph();
  std::string text =
      "digraph plan {\n  graph [fontname=Helvetica, style=rounded, color=gray];\n"
      "  node [fontname=Helvetica, shape=box, style=filled];\n"
      "  edge [fontname=Helvetica, fontsize=9];\n";
  for (const Operand input : graph.inputs()) {
    text += report::dot_port(words("in", input.id()), input.name());
  }
  for (std::size_t i = 0; i < graph.state_count(); ++i) {
    text += report::dot_port(words("in", graph.state(i).id()), graph.state(i).name());
  }
  std::string edges;
  for (std::uint32_t index = 0; index < plan.schedule().step_count(); ++index) {
    text += report::dot_step(plan, index);
    const Step step = plan.schedule().step(index);
    for (const std::uint32_t id : step.operations()) {
      for (const Operand input : graph.operation(id).inputs()) {
        edges += report::dot_edge(graph.data(), input, words("op", id));
      }
    }
  }
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    text += report::dot_port(words("out", i), graph.output_name(i));
    edges += report::dot_edge(graph.data(), graph.outputs()[i], words("out", i));
  }
  return text + edges + "}\n";
}

}  // namespace stepgraph
