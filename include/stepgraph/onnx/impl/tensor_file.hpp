// The definitions of the readers and the writer of tensor files.
#pragma once

#include <string>

#include "stepgraph/host/files.hpp"
#include "stepgraph/onnx/npy.hpp"
#include "stepgraph/onnx/tensor_file.hpp"  // NOLINT(misc-header-include-cycle)
#include "stepgraph/onnx/tensor_proto.hpp"

namespace stepgraph::onnx {

STEPGRAPH_DECL Result<TensorValue> parse_tensor(std::span<const std::byte> bytes) {
  return detail::guarded(ErrorCode::invalid_argument, [&]() -> Result<TensorValue> {
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (text.starts_with(detail::npy::magic)) return detail::npy::read(text);
    detail::pb::TensorProto proto;
    if (!detail::parse_message(proto, bytes) || !proto.has_data_type()) {
      return Error(ErrorCode::invalid_argument, "it is neither a TensorProto nor a .npy file");
    }
    return detail::take_tensor(proto);
  });
}

STEPGRAPH_DECL Result<TensorValue> read_tensor(const std::filesystem::path& path) {
  const Result<Memory> file = detail::map_regular_file(
      path, path.extension() == ".pb" ? detail::max_message_bytes : limits::tensor_bytes);
  STEPGRAPH_TRY(file);
  Result<TensorValue> tensor = parse_tensor(detail::bytes_in(*file));
  if (!tensor) return detail::concerning(tensor.error(), detail::os::to_utf8(path));
  return tensor;
}

STEPGRAPH_DECL Result<TensorValue> read_object(const std::filesystem::path& path) {
  const Result<Memory> file = detail::map_regular_file(path, detail::max_message_bytes);
  STEPGRAPH_TRY(file);
  return TensorValue::copy(ElementType::object, Shape{file->size()}, detail::bytes_in(*file));
}

STEPGRAPH_DECL Status write_tensor(const std::filesystem::path& path, const TensorValue& tensor,
                                   std::string_view name) {
  std::string head;
  std::span<const char> tail = tensor.values<char>();
  if (path.extension() == ".npy") {
    const Result<std::string> header = detail::npy::header_for(tensor);
    if (!header) return detail::concerning(header.error(), detail::os::to_utf8(path));
    head = *header;
  } else if (tensor.element_type() != ElementType::object) {
    if (tail.size() + name.size() + 256 > detail::max_message_bytes) {
      return Error(ErrorCode::limit_exceeded, detail::os::to_utf8(path),
                   ": a TensorProto holds under 2 GiB");
    }
    auto proto = detail::make_tensor_proto(tensor.element_type(), tensor.shape(), tensor.values());
    proto.set_name(std::string(name));
    head = proto.SerializeAsString();
    tail = {};
  }
  return detail::write_file(path, {std::as_bytes(std::span(head)), std::as_bytes(tail)});
}

}  // namespace stepgraph::onnx
