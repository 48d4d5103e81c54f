// The command `bake`: from a .tflite file to a header for firmware.
#include <string>
#include <vector>

#include "console.hpp"
#include "files.hpp"
#include "settings.hpp"

#ifdef STEPGRAPH_HAS_TFLITE
#include "stepgraph/tflite/int8_device.hpp"
#include "stepgraph/tflite/load.hpp"

namespace cli {
namespace {

sg::BakeOptions bake_options(const Settings& settings) {
  sg::BakeOptions options;
  if (settings.baked_name) options.name = *settings.baked_name;
  options.schedule.arena_limit = settings.arena_limit.value_or(sg::unlimited);
  options.schedule.banks = settings.baked_banks;
  if (settings.external_arena || !settings.baked_banks.empty())
    options.schedule.banks.push_back(sg::unlimited);
  options.schedule.arguments = settings.overwrite_input
                                   ? sg::ArgumentMemory::arena_overwriting_inputs
                                   : sg::ArgumentMemory::arena;
  return options;
}

std::string joined(const std::vector<std::uint64_t>& numbers) {
  std::string list;
  for (const std::uint64_t number : numbers) list += text(list.empty() ? "" : ", ", number);
  return list;
}

std::string sizes_of(sg::Views<sg::Operand> operands) {
  std::vector<std::uint64_t> sizes;
  for (const sg::Operand operand : operands) sizes.push_back(operand.type().nominal_bytes());
  return joined(sizes);
}

void report(sg::Graph graph, const sg::BakedHeader& header, const Settings& settings) {
  if (settings.json) {
    return print(text(R"({"arena_bytes": )", header.arena_bytes, R"(, "arena_lower_bound_bytes": )",
                      header.arena_lower_bound_bytes, R"(, "bank_bytes": [)",
                      joined(header.bank_bytes), R"(], "constant_bytes": )", header.constant_bytes,
                      R"(, "input_bytes": [)", sizes_of(graph.inputs()), R"(], "output_bytes": [)",
                      sizes_of(graph.outputs()), "]}\n"));
  }
  std::vector<std::vector<std::string>> rows{
      {"arena", text(header.arena_bytes, " bytes of RAM, with the inputs and the outputs")}};
  if (header.bank_bytes.size() > 1) rows.push_back({"banks", joined(header.bank_bytes)});
  rows.push_back({"constants", text(header.constant_bytes, " bytes of flash")});
  const auto add_row = [&](std::string label, std::string_view name, const sg::TensorType& type) {
    const sg::Quantization by = type.quantization();
    rows.push_back(
        {std::move(label), text(name, ": ", to_string(type), ", scale ", by.scales[0],
                                ", zero point ", by.zero_points.empty() ? 0 : by.zero_points[0])});
  };
  for (std::size_t i = 0; i < graph.inputs().size(); ++i)
    add_row(text("input ", i), graph.inputs()[i].name(), graph.inputs()[i].type());
  for (std::size_t i = 0; i < graph.outputs().size(); ++i)
    add_row(text("output ", i), graph.output_name(i), graph.outputs()[i].type());
  print_table(rows);
}

}  // namespace

int bake_command(const Settings& settings) {
  refuse_overwriting({settings.output}, {settings.file});
  progress("loading the model");
  const auto model = accepted(sg::tflite::load(settings.file), settings.file);
  progress("planning");
  const sg::Result<sg::BakedHeader> header = sg::bake(
      model, sg::DeviceSet{sg::tflite::Int8Device{}}, sg::tflite::syntax(), bake_options(settings));
  if (!header) {
    const bool misused = header.error().code() == sg::ErrorCode::invalid_argument;
    throw Failure(misused ? exit_bad_input : exit_failed, header.error().message());
  }
  write_file(settings.output, header->text);
  report(model.graph(), *header, settings);
  return 0;
}

}  // namespace cli
#else
int cli::bake_command(const Settings& /*settings*/) {
  bad_input("this program was built without FlatBuffers, and cannot read a .tflite file");
}
#endif
