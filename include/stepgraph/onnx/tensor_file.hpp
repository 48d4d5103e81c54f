// Reading and writing one tensor: ONNX's TensorProto (.pb) and NumPy's .npy.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "stepgraph/host/files.hpp"
#include "stepgraph/host/mapped_memory.hpp"
#include "stepgraph/onnx/npy.hpp"
#include "stepgraph/onnx/tensor_proto.hpp"
#include "stepgraph/onnx/tensor_value.hpp"

namespace stepgraph {
namespace detail {

inline Result<Memory> map_regular_file(const std::filesystem::path& path, u64 limit) {
  Result<OpenFile> file = open_regular_file(path, limit);
  if (!file) return file.error();
  return map_and_keep(std::move(file->descriptor), {});
}

}  // namespace detail

namespace onnx {

/// Either format, told apart by content. A tensor of strings gives an `ElementType::object`.
inline Result<TensorValue> parse_tensor(std::span<const std::byte> bytes) {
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

inline Result<TensorValue> read_tensor(const std::filesystem::path& path) {
  const Result<Memory> file = detail::map_regular_file(
      path, path.extension() == ".pb" ? detail::max_message_bytes : limits::tensor_bytes);
  STEPGRAPH_TRY(file);
  Result<TensorValue> tensor = parse_tensor({file->data(), file->size()});
  if (!tensor) return detail::concerning(tensor.error(), path.string());
  return tensor;
}

/// A file as it is, for an input of `ElementType::object`.
inline Result<TensorValue> read_object(const std::filesystem::path& path) {
  const Result<Memory> file = detail::map_regular_file(path, detail::max_message_bytes);
  STEPGRAPH_TRY(file);
  return TensorValue::copy(ElementType::object, Shape{file->size()}, {file->data(), file->size()});
}

/// As .npy if the path ends so, and otherwise as a TensorProto. An object is written as it is.
inline Status write_tensor(const std::filesystem::path& path, const TensorValue& tensor,
                           std::string_view name = {}) {
  std::string head;
  std::span<const char> tail = tensor.values<char>();
  if (path.extension() == ".npy") {
    const Result<std::string> header = detail::npy::header_for(tensor);
    if (!header) return detail::concerning(header.error(), path.string());
    head = *header;
  } else if (tensor.element_type() != ElementType::object) {
    if (tail.size() + name.size() + 256 > detail::max_message_bytes) {
      return Error(ErrorCode::limit_exceeded, path.string(), ": a TensorProto holds under 2 GiB");
    }
    auto proto = detail::make_tensor_proto(tensor.element_type(), tensor.shape(), tensor.values());
    proto.set_name(std::string(name));
    head = proto.SerializeAsString();
    tail = {};
  }
  return detail::write_file(path, {std::as_bytes(std::span(head)), std::as_bytes(tail)});
}

}  // namespace onnx
}  // namespace stepgraph
