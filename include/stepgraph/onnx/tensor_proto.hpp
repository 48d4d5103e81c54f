// Between ONNX's TensorProto and the library's tensors.
#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "stepgraph/onnx/tensor_value.hpp"

namespace stepgraph::detail {

/// Within the library, `onnx` is `stepgraph::onnx`.
namespace pb = ::ONNX_NAMESPACE;

static_assert(std::endian::native == std::endian::little, "stepgraph: ONNX data is little-endian");

/// By `TensorProto::DataType`. Strings are objects.
inline constexpr auto onnx_elements = [] {
  using enum ElementType;
  return std::array{opaque,      f32,     u8,          i8,  u16, i16,     i32,     i64,  object,
                    boolean,     f16,     f64,         u32, u64, c64,     c128,    bf16, f8_e4m3fn,
                    f8_e4m3fnuz, f8_e5m2, f8_e5m2fnuz, u4,  i4,  f4_e2m1, f8_e8m0, u2,   i2};
}();

inline Result<ElementType> element_from_onnx(int code) {
  if (code > 0 && std::cmp_less(code, onnx_elements.size())) {
    return onnx_elements[static_cast<std::size_t>(code)];
  }
  return Error(ErrorCode::invalid_argument, "its element type, ", code, ", is not one of ONNX's");
}

inline int element_to_onnx(ElementType element) {
  return static_cast<int>(std::ranges::find(onnx_elements, element) - onnx_elements.begin());
}

/// A `string` or `bytes` field's storage, with no copy.
inline Memory adopt_string(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return Memory::wrap(std::span(*owner), owner);
}

/// The low `unit` bytes of each number, one after another.
template <class Numbers>
std::string pack_numbers(const Numbers& numbers, std::size_t unit) {
  std::string bytes(static_cast<std::size_t>(numbers.size()) * unit, '\0');
  for (std::size_t at = 0; const auto number : numbers) {
    std::memcpy(&bytes[std::exchange(at, at + unit)], &number, unit);
  }
  return bytes;
}

/// The elements, from whichever field holds them. `proto` loses its raw data.
inline std::string take_elements(pb::TensorProto& proto, ElementType element) {
  if (proto.has_raw_data()) return std::move(*proto.mutable_raw_data());
  const std::size_t unit = natural_alignment(element);
  switch (element) {
    case ElementType::f32:
    case ElementType::c64:
      return pack_numbers(proto.float_data(), unit);
    case ElementType::f64:
    case ElementType::c128:
      return pack_numbers(proto.double_data(), unit);
    case ElementType::i64:
      return pack_numbers(proto.int64_data(), unit);
    case ElementType::u32:
    case ElementType::u64:
      return pack_numbers(proto.uint64_data(), unit);
    default:
      return pack_numbers(proto.int32_data(), unit);
  }
}

/// Moves the data out of `proto`. A tensor of strings becomes an object: the serialised message.
inline Result<onnx::TensorValue> take_tensor(pb::TensorProto& proto) {
  const Result<ElementType> element = element_from_onnx(proto.data_type());
  STEPGRAPH_TRY(element);
  if (proto.data_location() == pb::TensorProto::EXTERNAL) {
    return Error(ErrorCode::invalid_argument, "its data is in another file");
  }
  if (*element == ElementType::object) {
    const Memory bytes = adopt_string(proto.SerializeAsString());
    return onnx::TensorValue(*element, {bytes.size()}, bytes, proto.name());
  }
  const Result<u64> length = checked_length(*element, proto.dims());
  STEPGRAPH_TRY(length);
  std::string bytes = take_elements(proto, *element);
  if (bytes.size() != *length) {
    return Error(ErrorCode::invalid_argument, name_of(*element), Shape(proto.dims()), " needs ",
                 *length, " bytes, but has ", bytes.size());
  }
  onnx::TensorValue tensor(*element, proto.dims(), adopt_string(std::move(bytes)), proto.name());
  pb::TensorProto().Swap(&proto);  // Clearing a field would keep its storage.
  return tensor;
}

inline pb::TensorProto make_tensor_proto(ElementType element, ShapeView shape,
                                         std::span<const std::byte> bytes) {
  pb::TensorProto proto;
  proto.set_data_type(element_to_onnx(element));
  proto.mutable_dims()->Add(shape.begin(), shape.end());
  proto.mutable_raw_data()->assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return proto;
}

/// A message holds less than 2 GiB.
inline constexpr u64 max_message_bytes = (u64{1} << 31U) - 1;

template <class Message>
bool parse_message(Message& message, std::span<const std::byte> bytes) {
  return bytes.size() <= max_message_bytes &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace stepgraph::detail
