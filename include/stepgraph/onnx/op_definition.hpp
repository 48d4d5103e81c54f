// What an ONNX operation is made of, and its bytes. No protobuf.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace stepgraph::onnx {

struct Attribute {
  /// A tensor, a graph, a type, or a list of those or of strings, as a serialised `AttributeProto`.
  struct Serialized {
    std::string bytes{};
    friend bool operator==(const Serialized&, const Serialized&) = default;
  };

  std::string name{};
  std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, std::vector<float>,
               Serialized>
      value{};

  friend bool operator==(const Attribute&, const Attribute&) = default;
};

}  // namespace stepgraph::onnx

namespace stepgraph::detail {

struct OnnxDefinition {
  std::string type{};
  std::string domain{};
  std::int64_t opset = 0;
  std::vector<onnx::Attribute> attributes{};  // By name.
  // For one that holds graphs: the names by which they read its last inputs, and their opsets.
  std::vector<std::string> captures{};
  std::vector<std::pair<std::string, std::int64_t>> imports{};
  bool on_objects = false;  // An operand is a sequence, an optional, a map or strings.
  std::int64_t since = 0;   // The first opset in which it means what it does in `opset`, if known.
  bool is_added = false;    // The importer made it, and the file has no such node.
  // ONNX's shape inference is wrong about it, or fails on it, given all that is known of its
  // inputs.
  bool defies_inference = false;
};

/// The domain of the importer's own operations. `Parse` makes a sequence, an optional, a map or
/// strings from the bytes of a model's input, and `Serialize` does the reverse for an output. The
/// attribute `type` of each is the value's type.
inline constexpr const char* own_onnx_domain = "stepgraph";

/// The members of each record, in the order of its bytes.
template <class Record>
auto onnx_fields(Record& record) {
  if constexpr (requires { record.opset; }) {
    return std::tie(record.type, record.domain, record.opset, record.attributes, record.captures,
                    record.imports, record.on_objects, record.since, record.is_added,
                    record.defies_inference);
  } else if constexpr (requires { record.name; }) {
    return std::tie(record.name, record.value);
  } else if constexpr (requires { record.bytes; }) {
    return std::tie(record.bytes);
  } else {
    return std::tie(record.first, record.second);
  }
}

/// Numbers go as the machine holds them; a list has its length first, and a variant its index.
template <class T>
void write_onnx_field(std::vector<std::byte>& out, const T& field) {
  if constexpr (std::is_arithmetic_v<T>) {
    out.resize(out.size() + sizeof(T));
    std::memcpy(&out[out.size() - sizeof(T)], &field, sizeof(T));
  } else if constexpr (requires { field.size(); }) {
    write_onnx_field(out, std::uint64_t{field.size()});
    for (const auto& item : field) write_onnx_field(out, item);
  } else if constexpr (requires { field.index(); }) {
    write_onnx_field(out, static_cast<std::uint8_t>(field.index()));
    std::visit([&](const auto& held) { write_onnx_field(out, held); }, field);
  } else {
    std::apply([&](const auto&... each) { (write_onnx_field(out, each), ...); },
               onnx_fields(field));
  }
}

/// Takes `field` from the front of `in`. A list grows only as its items arrive.
template <class T>
bool read_onnx_field(std::span<const std::byte>& in, T& field) {
  if constexpr (std::is_arithmetic_v<T>) {
    if (in.size() < sizeof(T) || (std::is_same_v<T, bool> && in[0] > std::byte{1})) return false;
    std::memcpy(&field, in.data(), sizeof(T));
    in = in.subspan(sizeof(T));
    return true;
  } else if constexpr (requires { field.size(); }) {
    std::uint64_t size = 0;
    bool good = read_onnx_field(in, size);
    while (good && field.size() < size) {
      field.push_back({});
      good = read_onnx_field(in, field.back());
    }
    return good;
  } else if constexpr (requires { field.index(); }) {
    std::uint8_t index = 0;
    return read_onnx_field(in, index) && [&]<std::size_t... I>(std::index_sequence<I...>) {
      return ((index == I && read_onnx_field(in, field.template emplace<I>())) || ...);
    }(std::make_index_sequence<std::variant_size_v<T>>());
  } else {
    return std::apply([&](auto&... each) { return (read_onnx_field(in, each) && ...); },
                      onnx_fields(field));
  }
}

}  // namespace stepgraph::detail
