// From the bytes of a .tflite file to a model.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/tflite/operator_reader.hpp"

namespace stepgraph::detail::tflite_import {

static_assert(std::endian::native == std::endian::little, "stepgraph: .tflite is little-endian");

/// For a file with no identifier: what it is instead, if it is what often passes for a model.
inline std::string_view not_a_model(std::string_view file) {
  const auto mentions = [&](std::string_view part) {
    return file.substr(0, 4096).find(part) != file.npos;
  };
  if (file.empty()) return "it is empty";
  if (file.starts_with("\x1f\x8b")) return "it is compressed with gzip; unpack it";
  if (file.starts_with("PK\3\4"))
    return "it is a zip archive or a Keras model; unpack or convert it";
  if (file.starts_with("\x89HDF")) return "it is a Keras model in HDF5; convert it";
  if (file.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; run `git lfs pull`";
  if (mentions("<html")) return "it is a web page; download the raw file";
  if (mentions("0x54, 0x46, 0x4c, 0x33"))
    return "it is a C array; give the file that it was made from";
  return "it lacks the identifier TFL3";
}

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
    const std::string_view file(reinterpret_cast<const char*>(memory_.data()),
                                static_cast<std::size_t>(memory_.size()));
    if (file.size() < 8 || file.substr(4, 4) != schema::identifier)
      return malformed("it is no TensorFlow Lite model: ", not_a_model(file));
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
