// Which file of a folder holds which input or output of a model.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "values.hpp"

namespace cli {

using NumberedFiles = std::map<std::uint64_t, std::string>;
/// By the name of an input or a state.
using NamedFiles = std::map<std::string, std::string, std::less<>>;

/// The entries of `folder` that are named PREFIX, a number, SUFFIX.
NumberedFiles numbered(const std::string& folder, std::string_view prefix, std::string_view suffix);

/// The files input_K.pb. One whose value has an input's name goes to that input, and any other to
/// the Kth of those with no initializer.
NamedFiles input_files(const std::string& folder, const Signature& signature);
/// The files output_K.pb in the same way, by position among the signature's outputs.
NumberedFiles output_files(const std::string& folder, const Signature& signature);

/// Loads the model again, if one of `given` is for an input that it holds as a constant.
void open_inputs(Loaded& loaded, const NamedFiles& given, const Settings& settings,
                 const DeviceList& devices);

/// Throws unless each file fits its input or its state.
NamedValues read_inputs(sg::Graph graph, const NamedFiles& files);

}  // namespace cli
