// From the bytes of a .tflite file to a model.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/tflite/operator_reader.hpp"

namespace stepgraph::detail::tflite_import {

static_assert(std::endian::native == std::endian::little, "stepgraph: .tflite is little-endian");

class Importer {
 public:
  /// The model's constants are regions of `memory`.
  explicit Importer(const Memory& memory)
      : memory_(memory), file_({memory.data(), static_cast<std::size_t>(memory.size())}) {}

  Result<Model<tflite::Op>> run() {
    const Status read = read_model();
    STEPGRAPH_TRY(file_.status());  // Damage is the cause of whatever else went wrong.
    STEPGRAPH_TRY(read);
    builder_.set_origin(Origin::imported);
    return std::move(builder_).finish();
  }

 private:
  Status read_model() {
    if (memory_.size() < 8 ||
        !flatbuffers::BufferHasIdentifier(file_.start(), schema::identifier)) {
      return malformed("it is no TensorFlow Lite model: it lacks the identifier TFL3");
    }
    const FlatTable model = FlatTable::root(file_);
    if (const auto version = model.scalar<u32>(schema::model::version); version != schema::version)
      return Error(ErrorCode::unsupported, "its schema has version ", version, ", and not 3");
    const FlatTable graph = model.table(schema::model::subgraphs, 0);
    if (!graph) return malformed("the model has no subgraph");
    const Result<std::vector<const Builtin*>> kinds = find_builtins(model, graph);
    STEPGRAPH_TRY(kinds);

    TensorReader tensors(memory_, file_, model, graph, builder_);
    for (const std::int32_t input : graph.numbers<std::int32_t>(schema::subgraph::inputs))
      STEPGRAPH_TRY(tensors.add_input(input));
    for (u32 i = 0; i < count(*kinds); ++i) {
      const Builtin& kind = *(*kinds)[i];
      const FlatTable table = graph.table(schema::subgraph::operators, i);
      const Status added = OperatorReader(kind, table, file_, builder_).run(tensors);
      if (added) continue;
      return Error(added.error().code(), "operator ", i, " (", tflite::Op{kind.code}.label(),
                   "): ", added.error().cause());
    }
    const auto outputs = graph.numbers<std::int32_t>(schema::subgraph::outputs);
    if (outputs.empty()) return malformed("the model has no output");
    for (const std::int32_t output : outputs) STEPGRAPH_TRY(tensors.add_output(output));
    return {};
  }

  /// For each operator. The error names all that are lacking, so that one try tells the user.
  Result<std::vector<const Builtin*>> find_builtins(FlatTable model, FlatTable graph) {
    std::vector<const Builtin*> kinds;
    std::set<std::string> lacking;
    const u32 operators = graph.count(schema::subgraph::operators);
    if (!file_.spend(64 * u64{operators})) return file_.status().error();
    for (u32 i = 0; i < operators && lacking.size() < 20; ++i) {
      const auto index =
          graph.table(schema::subgraph::operators, i).scalar<u32>(schema::operation::code_index);
      const FlatTable code = model.table(schema::model::operator_codes, index);
      if (!code) return malformed("operator ", i, " has the code ", index, ", which is not listed");
      // An old file has only the first field, and a new one may have only the second.
      const std::int32_t number =
          std::max<std::int32_t>(code.scalar<std::int8_t>(schema::operator_code::old_code),
                                 code.scalar<std::int32_t>(schema::operator_code::code));
      kinds.push_back(std::ranges::find(builtins, number, &Builtin::number));
      if (kinds.back() != builtins.end()) continue;
      const std::string_view custom = code.text(schema::operator_code::custom_code).substr(0, 100);
      lacking.emplace(number == schema::custom_operator
                          ? concat("the custom operator '", custom, "'")
                          : schema::name_in(schema::operator_names, number));
    }
    if (lacking.empty()) return kinds;
    std::string names;
    for (const std::string& name : lacking) names += (names.empty() ? "" : ", ") + name;
    const bool converts = lacking.contains("QUANTIZE") || lacking.contains("DEQUANTIZE");
    return Error(ErrorCode::unsupported, "the model has operators that are not supported: ", names,
                 converts ? "; convert it with int8 inputs and outputs" : "");
  }

  const Memory& memory_;
  FlatFile file_;
  Builder builder_;
};

}  // namespace stepgraph::detail::tflite_import
