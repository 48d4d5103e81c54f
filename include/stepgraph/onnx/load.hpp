// Imports an ONNX model. docs/onnx.md says what becomes of each of its parts.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "stepgraph/onnx/import/importer.hpp"
#include "stepgraph/onnx/import/model_file.hpp"
#include "stepgraph/onnx/load_options.hpp"

namespace stepgraph::onnx {

/// External data is mapped, so those files must not change while the model or a plan of it lives.
inline Result<Model<Op>> load(const std::filesystem::path& path, const LoadOptions& options = {}) {
  namespace work = detail::onnx_import;
  Result<Memory> file = detail::map_regular_file(path);
  STEPGRAPH_TRY(file);
  auto model = detail::guarded(ErrorCode::invalid_model, [&]() -> Result<Model<Op>> {
    work::ExternalData files(std::filesystem::absolute(path).parent_path(),
                             std::filesystem::canonical(path).parent_path());
    detail::pb::ModelProto proto =
        work::ModelFile(std::move(*file), options.page_weights).parse(files);
    return work::import_model(proto, options, std::move(files));
  });
  if (!model) return detail::concerning(model.error(), path.string());
  return model;
}

/// The model does not refer to `bytes`.
inline Result<Model<Op>> load(std::span<const std::byte> bytes, const LoadOptions& options = {}) {
  namespace work = detail::onnx_import;
  return detail::guarded(ErrorCode::invalid_model, [&]() -> Result<Model<Op>> {
    detail::pb::ModelProto proto;
    work::check_parsed(detail::parse_message(proto, bytes), proto);
    return work::import_model(proto, options, {options.folder, options.folder});
  });
}

}  // namespace stepgraph::onnx
