// Sequences, optionals, maps and strings: between ONNX's messages and ONNX Runtime's values.
#pragma once

#include <onnx/onnx-data.pb.h>
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <cstddef>
#include <cstring>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/onnx/tensor_proto.hpp"

namespace stepgraph::detail::ort {

[[noreturn]] inline void bad_object(std::string_view cause) {
  throw BadResultAccess(Error(ErrorCode::invalid_argument, cause));
}

inline ONNXTensorElementDataType element_to_ort(ElementType element) {
  return static_cast<ONNXTensorElementDataType>(element_to_onnx(element));
}

inline Ort::Value to_value(pb::TensorProto proto) {
  const Ort::AllocatorWithDefaultOptions allocator;
  if (proto.data_type() != pb::TensorProto::STRING) {
    const onnx::TensorValue tensor = take_tensor(proto).value();
    Ort::Value value =
        Ort::Value::CreateTensor(allocator, tensor.shape().data(), tensor.shape().size(),
                                 element_to_ort(tensor.element_type()));
    std::ranges::copy(tensor.values(), static_cast<std::byte*>(value.GetTensorMutableRawData()));
    return value;
  }
  if (element_count(proto.dims()) != count(proto.string_data())) {
    bad_object("a tensor's shape does not match its number of strings");
  }
  Ort::Value value = Ort::Value::CreateTensor(allocator, proto.dims().data(), count(proto.dims()),
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  for (std::size_t i = 0; const std::string& text : proto.string_data()) {
    std::ranges::copy(text, value.GetResizedStringTensorElementBuffer(i++, text.size()));
  }
  return value;
}

/// ONNX Runtime's maps hold single numbers or strings, and it takes them as two lists.
inline Ort::Value to_value(const pb::MapProto& proto) {
  pb::TensorProto keys;
  keys.set_data_type(proto.key_type());
  *keys.mutable_int64_data() = proto.keys();
  *keys.mutable_string_data() = proto.string_keys();
  keys.add_dims(proto.keys_size() + proto.string_keys_size());
  pb::TensorProto values;
  for (const pb::TensorProto& each : proto.values().tensor_values()) {
    const std::string before = values.raw_data();
    values.MergeFrom(each);
    if (each.has_raw_data()) values.mutable_raw_data()->insert(0, before);
  }
  *values.mutable_dims() = keys.dims();
  return Ort::Value::CreateMap(to_value(keys), to_value(values));
}

inline Ort::Value to_value(const pb::SequenceProto& proto) {
  std::vector<Ort::Value> items;
  for (const auto& tensor : proto.tensor_values()) items.push_back(to_value(tensor));
  for (const auto& map : proto.map_values()) items.push_back(to_value(map));
  if (items.empty()) bad_object("ONNX Runtime takes no empty sequence as an input");
  return Ort::Value::CreateSequence(items);
}

/// Null for an optional with no value.
inline Ort::Value to_value(const pb::OptionalProto& proto) {
  if (proto.has_tensor_value()) return to_value(proto.tensor_value());
  return proto.has_sequence_value() ? to_value(proto.sequence_value()) : Ort::Value(nullptr);
}

inline Ort::Value parse_object(std::span<const std::byte> bytes, const pb::TypeProto& type) {
  const auto parse = [&](auto message) {
    if (!parse_message(message, bytes))
      bad_object(concat("an input is not a serialised ", message.GetTypeName()));
    return to_value(message);
  };
  if (type.has_sequence_type()) return parse(pb::SequenceProto());
  if (type.has_optional_type()) return parse(pb::OptionalProto());
  return type.has_map_type() ? parse(pb::MapProto()) : parse(pb::TensorProto());
}

inline pb::TensorProto to_tensor_proto(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const ElementType element = element_from_onnx(info.GetElementType()).value();
  if (element != ElementType::object) {
    const auto* data = static_cast<const std::byte*>(value.GetTensorRawData());
    return make_tensor_proto(element, info.GetShape(), {data, value.GetTensorSizeInBytes()});
  }
  pb::TensorProto proto = make_tensor_proto(element, info.GetShape(), {});
  proto.clear_raw_data();
  for (std::size_t i = 0; i < info.GetElementCount(); ++i)
    proto.add_string_data(value.GetStringTensorElement(i));
  return proto;
}

inline pb::MapProto to_map_proto(const Ort::Value& value) {
  Ort::AllocatorWithDefaultOptions allocator;
  pb::TensorProto keys = to_tensor_proto(value.GetValue(0, allocator));
  const pb::TensorProto values = to_tensor_proto(value.GetValue(1, allocator));
  pb::MapProto proto;
  proto.set_key_type(keys.data_type());
  *proto.mutable_string_keys() = keys.string_data();
  if (keys.has_raw_data()) {
    const onnx::TensorValue numbers = take_tensor(keys).value();
    proto.mutable_keys()->Add(numbers.values<i64>().begin(), numbers.values<i64>().end());
  }
  proto.mutable_values()->set_elem_type(pb::SequenceProto::TENSOR);
  const std::size_t size = count(proto.keys()) + count(proto.string_keys());
  for (std::size_t i = 0; i < size; ++i) {
    pb::TensorProto& item = *proto.mutable_values()->add_tensor_values();
    const std::size_t unit = values.raw_data().size() / size;
    item.set_data_type(values.data_type());
    if (unit != 0) item.set_raw_data(values.raw_data().substr(i * unit, unit));
    if (unit == 0) item.add_string_data(values.string_data(static_cast<int>(i)));
  }
  return proto;
}

inline pb::SequenceProto to_sequence_proto(const Ort::Value& value, const pb::TypeProto& type) {
  Ort::AllocatorWithDefaultOptions allocator;
  const bool of_maps = type.sequence_type().elem_type().has_map_type();
  pb::SequenceProto proto;
  proto.set_elem_type(of_maps ? pb::SequenceProto::MAP : pb::SequenceProto::TENSOR);
  for (int i = 0; std::cmp_less(i, value.GetCount()); ++i) {
    if (of_maps) *proto.add_map_values() = to_map_proto(value.GetValue(i, allocator));
    if (!of_maps) *proto.add_tensor_values() = to_tensor_proto(value.GetValue(i, allocator));
  }
  return proto;
}

inline std::string serialize_object(const Ort::Value& value, const pb::TypeProto& type) {
  if (type.has_sequence_type()) return to_sequence_proto(value, type).SerializeAsString();
  if (type.has_map_type()) return to_map_proto(value).SerializeAsString();
  if (!type.has_optional_type()) return to_tensor_proto(value).SerializeAsString();
  const pb::TypeProto& held = type.optional_type().elem_type();
  pb::OptionalProto proto;
  proto.set_elem_type(held.has_sequence_type() ? pb::OptionalProto::SEQUENCE
                                               : pb::OptionalProto::TENSOR);
  if (value.HasValue()) {
    if (held.has_sequence_type()) *proto.mutable_sequence_value() = to_sequence_proto(value, held);
    if (!held.has_sequence_type()) *proto.mutable_tensor_value() = to_tensor_proto(value);
  }
  return proto.SerializeAsString();
}

}  // namespace stepgraph::detail::ort
