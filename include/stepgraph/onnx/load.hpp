// Imports an ONNX model. docs/onnx.md says what becomes of each of its parts.
#pragma once

#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <cstddef>
#include <filesystem>
#include <span>

#include "stepgraph/host/file_descriptor.hpp"
#include "stepgraph/onnx/import/importer.hpp"
#include "stepgraph/onnx/load_options.hpp"

namespace stepgraph {
namespace detail::onnx_import {

inline void check_parsed(bool parsed, const pb::ModelProto& model) {
  if (parsed && model.has_graph()) return;
  reject("it is not an ONNX model, or it is cut short, or its graphs nest more than 30 deep");
}

/// Reads the file as a stream: mapping it would hold the weights twice while they are parsed.
inline pb::ModelProto parse_file(const std::filesystem::path& path) {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) throw BadResultAccess(system_error("cannot open it"));
  if (!std::filesystem::is_regular_file(path)) reject("it is not a regular file");
  if (std::filesystem::file_size(path) > max_message_bytes) {
    refuse(ErrorCode::limit_exceeded, "an ONNX file holds under 2 GiB; use external data");
  }
  pb::ModelProto model;
  google::protobuf::io::FileInputStream stream(file.get(), 1 << 16);
  check_parsed(model.ParseFromZeroCopyStream(&stream) && stream.GetErrno() == 0, model);
  return model;
}

}  // namespace detail::onnx_import

namespace onnx {

/// External data is mapped, so those files must not change while the model or a plan of it lives.
inline Result<Model<Op>> load(const std::filesystem::path& path, const LoadOptions& options = {}) {
  namespace work = detail::onnx_import;
  auto model = detail::guarded(ErrorCode::invalid_model, [&]() -> Result<Model<Op>> {
    detail::pb::ModelProto proto = work::parse_file(path);
    return work::import_model(proto, options,
                              {std::filesystem::absolute(path).parent_path(),
                               std::filesystem::canonical(path).parent_path()});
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

}  // namespace onnx
}  // namespace stepgraph
