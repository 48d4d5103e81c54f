// The definitions of the importer's entry points.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/onnx/import/importer.hpp"
#include "stepgraph/onnx/import/model_file.hpp"
#include "stepgraph/onnx/load.hpp"  // NOLINT(misc-header-include-cycle)

namespace stepgraph::detail::onnx_import {

inline Signature signature_of(const pb::GraphProto& graph) {
  std::set<std::string> initializers;
  for (const auto& tensor : graph.initializer()) initializers.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) initializers.insert(tensor.values().name());
  Signature signature;
  for (const pb::ValueInfoProto& input : graph.input()) {
    if (initializers.contains(input.name())) {
      signature.initialized.insert(input.name());
    } else {
      signature.inputs.push_back(input.name());
    }
    std::vector<std::string>& names = signature.dimensions[input.name()];
    for (const auto& dim : input.type().tensor_type().shape().dim())
      names.push_back(dim.dim_param());
  }
  for (const pb::ValueInfoProto& output : graph.output())
    signature.outputs.push_back(output.name());
  return signature;
}

STEPGRAPH_DECL Result<Model<onnx::Op>> load_file(const std::filesystem::path& path,
                                                 const onnx::LoadOptions& options,
                                                 Signature& signature) {
  Result<Memory> file = map_regular_file(path, max_message_bytes);
  if (!file) {
    const bool too_large = file.error().code() == ErrorCode::limit_exceeded;
    return file.error().with_note(too_large ? "; a larger model needs external data" : "");
  }
  auto model = guarded(ErrorCode::invalid_model, [&]() -> Result<Model<onnx::Op>> {
    ExternalData files(std::filesystem::absolute(path).parent_path(),
                       os::real_path(path).parent_path());
    pb::ModelProto proto = ModelFile(std::move(*file), options, files).parse();
    Model<onnx::Op> imported = import_model(proto, options, files);
    signature = signature_of(proto.graph());
    for (const os::Path& each : files.paths()) signature.files.push_back(os::to_utf8(each));
    signature.files.push_back(os::to_utf8(path));
    return imported;
  });
  if (!model) return concerning(model.error(), os::to_utf8(path));
  return model;
}

}  // namespace stepgraph::detail::onnx_import

namespace stepgraph::onnx {

STEPGRAPH_DECL Result<Model<Op>> load(std::span<const std::byte> bytes,
                                      const LoadOptions& options) {
  namespace work = detail::onnx_import;
  return detail::guarded(ErrorCode::invalid_model, [&]() -> Result<Model<Op>> {
    detail::pb::ModelProto proto;
    work::check_parsed(detail::parse_message(proto, bytes), proto);
    work::ExternalData files(options.folder, options.folder);
    return work::import_model(proto, options, files);
  });
}

}  // namespace stepgraph::onnx
