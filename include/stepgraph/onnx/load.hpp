// Imports an ONNX model. docs/onnx.md says what becomes of each of its parts.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "stepgraph/onnx/import/importer.hpp"
#include "stepgraph/onnx/import/model_file.hpp"
#include "stepgraph/onnx/load_options.hpp"

namespace stepgraph::detail::onnx_import {

/// `inspect(graph, files)` sees the main graph, less its weights, and the external data that it
/// read.
template <class Inspect>
Result<Model<onnx::Op>> load_file(const std::filesystem::path& path,
                                  const onnx::LoadOptions& options, const Inspect& inspect) {
  Result<Memory> file = map_regular_file(path, max_message_bytes);
  if (!file) {
    const bool too_large = file.error().code() == ErrorCode::limit_exceeded;
    return file.error().with_note(too_large ? "; a larger model needs external data" : "");
  }
  auto model = guarded(ErrorCode::invalid_model, [&]() -> Result<Model<onnx::Op>> {
    ExternalData files(std::filesystem::absolute(path).parent_path(),
                       std::filesystem::canonical(path).parent_path());
    pb::ModelProto proto = ModelFile(std::move(*file), options.page_weights).parse(files);
    Model<onnx::Op> imported = import_model(proto, options, files);
    inspect(proto.graph(), files.paths());
    return imported;
  });
  if (!model) return concerning(model.error(), path.string());
  return model;
}

}  // namespace stepgraph::detail::onnx_import

namespace stepgraph::onnx {

/// External data is mapped, so those files must not change while the model or a plan of it lives.
inline Result<Model<Op>> load(const std::filesystem::path& path, const LoadOptions& options = {}) {
  return detail::onnx_import::load_file(path, options, [](const auto&, const auto&) {});
}

/// The model does not refer to `bytes`.
inline Result<Model<Op>> load(std::span<const std::byte> bytes, const LoadOptions& options = {}) {
  namespace work = detail::onnx_import;
  return detail::guarded(ErrorCode::invalid_model, [&]() -> Result<Model<Op>> {
    detail::pb::ModelProto proto;
    work::check_parsed(detail::parse_message(proto, bytes), proto);
    work::ExternalData files(options.folder, options.folder);
    return work::import_model(proto, options, files);
  });
}

}  // namespace stepgraph::onnx
