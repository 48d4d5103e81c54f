// Which file of a folder holds which input or output of a model.
#include "data_sets.hpp"

#include <algorithm>
#include <filesystem>

#include "console.hpp"

namespace cli {
namespace {

using Names = std::vector<std::string>;

/// By position among `names`, of which only the first `counted` can be meant by a number.
NumberedFiles match(const std::string& folder, const std::string& kind, const Names& names,
                    std::size_t counted) {
  std::map<std::string_view, std::uint64_t> positions;
  for (std::size_t i = names.size(); i-- > 0;) positions[names[i]] = i;
  NumberedFiles matched;
  for (const auto& [number, path] : numbered(folder, kind + "_", ".pb")) {
    const std::string name = stored_name(path);
    const bool by_name = positions.contains(name) && (number >= counted || names[number] != name);
    if (!by_name && number >= counted) {
      bad_input(path, " is one too many: the model has ", counted, " ", kind, "(s)");
    }
    const auto [entry, is_new] = matched.emplace(by_name ? positions[name] : number, path);
    if (!is_new)
      bad_input(entry->second, " and ", path, " are both for the ", kind, " '", names[entry->first],
                "'");
  }
  return matched;
}

std::map<std::string_view, sg::Operand> inputs_and_states(sg::Graph graph) {
  std::map<std::string_view, sg::Operand> operands;
  for (const sg::Operand input : graph.inputs()) operands.emplace(input.name(), input);
  for (std::size_t i = 0; i < graph.state_count(); ++i)
    operands.emplace(graph.state(i).name(), graph.state(i));
  return operands;
}

}  // namespace

NumberedFiles numbered(const std::string& folder, std::string_view prefix,
                       std::string_view suffix) {
  NumberedFiles found;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(prefix) || !name.ends_with(suffix)) continue;
    const std::size_t digits = name.size() - prefix.size() - suffix.size();
    const auto number = to_number(name.substr(prefix.size(), digits));
    if (number && !found.emplace(*number, entry.path()).second) {
      bad_input(found[*number], " and ", entry.path().string(), " have the same number");
    }
  }
  return found;
}

NamedFiles input_files(const std::string& folder, const Signature& signature) {
  Names names = signature.inputs;
  names.insert(names.end(), signature.initialized.begin(), signature.initialized.end());
  NamedFiles files;
  for (const auto& [position, path] : match(folder, "input", names, signature.inputs.size())) {
    files[names[position]] = path;
  }
  return files;
}

NumberedFiles output_files(const std::string& folder, const Signature& signature) {
  return match(folder, "output", signature.outputs, signature.outputs.size());
}

void open_inputs(Loaded& loaded, const NamedFiles& given, const Settings& settings,
                 const DeviceList& devices) {
  const auto present = inputs_and_states(loaded.model.graph());
  Names names;
  for (const auto& [name, path] : given) names.push_back(name);
  if (std::ranges::all_of(names, [&](const std::string& name) { return present.contains(name); }))
    return;
  loaded = load_model(loaded.signature.files.back(), settings, devices, names);
}

NamedValues read_inputs(sg::Graph graph, const NamedFiles& files) {
  const auto operands = inputs_and_states(graph);
  NamedValues values;
  for (const auto& [name, path] : files) {
    const sg::TensorType& type = operands.at(name).type();
    const Tensor& value = values.emplace(name, read_value(path, type.element_type())).first->second;
    if (type.element_type() == value.element_type() && type.allows(value.shape())) continue;
    bad_input("input '", name, "' is ", to_string(type), ", but is given ",
              name_of(value.element_type()), to_string(value.shape()), " in ", path);
  }
  return values;
}

}  // namespace cli
