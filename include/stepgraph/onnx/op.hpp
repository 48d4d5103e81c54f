// One ONNX node, without its operands. It needs no protobuf, so a device for it compiles fast.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "stepgraph/core/list.hpp"
#include "stepgraph/core/result.hpp"
#include "stepgraph/onnx/op_definition.hpp"

namespace stepgraph::onnx {

/// Immutable, and cheap to copy. Thread-safe.
class Op {
 public:
  /// `Op("Softmax", 13, {{"axis", std::int64_t{1}}})`. ONNX's own domain is the empty one.
  Op(std::string type, std::int64_t opset, std::vector<Attribute> attributes = {},
     std::string domain = {})
      : Op(detail::OnnxDefinition{std::move(type), std::move(domain), opset,
                                  std::move(attributes)}) {}

  std::string_view type() const { return definition_->type; }
  std::string_view domain() const { return definition_->domain; }
  /// The version of its domain that the model imports.
  std::int64_t opset() const { return definition_->opset; }

  /// Whether it has this type, or one of these, in ONNX's own domain.
  bool is(std::string_view name) const { return type() == name && domain().empty(); }
  bool is_any_of(List<std::string_view> names) const {
    return domain().empty() && std::ranges::find(names, type()) != names.end();
  }

  /// Those that the node states, by name. The specification's defaults are not filled in.
  std::span<const Attribute> attributes() const { return definition_->attributes; }
  bool has(std::string_view name) const { return find(name) != nullptr; }

  // Each gives `otherwise` if the node has no attribute of that name and type.
  std::int64_t get_int(std::string_view name, std::int64_t otherwise = 0) const {
    const auto* value = held<std::int64_t>(name);
    return value != nullptr ? *value : otherwise;
  }
  float get_float(std::string_view name, float otherwise = 0) const {
    const auto* value = held<float>(name);
    return value != nullptr ? *value : otherwise;
  }
  std::string_view get_string(std::string_view name, std::string_view otherwise = {}) const {
    const auto* value = held<std::string>(name);
    return value != nullptr ? *value : otherwise;
  }
  std::vector<std::int64_t> get_ints(std::string_view name,
                                     List<std::int64_t> otherwise = {}) const {
    return list(name, otherwise);
  }
  std::vector<float> get_floats(std::string_view name, List<float> otherwise = {}) const {
    return list(name, otherwise);
  }

  // What the core asks: see model/operation_traits.hpp.
  std::string_view label() const { return type(); }
  std::optional<std::size_t> view_of() const {
    const bool reshapes = is_any_of({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"});
    return reshapes && !definition_->on_objects ? std::optional<std::size_t>(0) : std::nullopt;
  }
  bool runs_in_place() const {
    return is_any_of({"Abs",         "Add",       "And",       "Ceil",    "Clip",  "Cos",
                      "Div",         "Elu",       "Erf",       "Exp",     "Floor", "Gelu",
                      "HardSigmoid", "HardSwish", "LeakyRelu", "Log",     "Mish",  "Mul",
                      "Neg",         "Not",       "Or",        "Pow",     "PRelu", "Reciprocal",
                      "Relu",        "Round",     "Selu",      "Sigmoid", "Sign",  "Sin",
                      "Softplus",    "Softsign",  "Sqrt",      "Sub",     "Tanh",  "Xor"});
  }
  bool broadcasts() const { return runs_in_place(); }

  /// Equal operations give equal bytes, which cover all that affects the result.
  std::vector<std::byte> encode() const {
    std::vector<std::byte> bytes;
    detail::write_onnx_field(bytes, *definition_);
    return bytes;
  }
  static Result<Op> decode(std::span<const std::byte> bytes) {
    detail::OnnxDefinition definition;
    if (!detail::read_onnx_field(bytes, definition) || !bytes.empty()) {
      return Error(ErrorCode::invalid_argument, "these bytes are not an ONNX operation");
    }
    return Op(std::move(definition));
  }

  // For the library.
  explicit Op(detail::OnnxDefinition definition) {
    std::ranges::sort(definition.attributes, {}, &Attribute::name);
    definition_ = std::make_shared<const detail::OnnxDefinition>(std::move(definition));
  }
  const detail::OnnxDefinition& definition() const { return *definition_; }

 private:
  const Attribute* find(std::string_view name) const {
    for (const Attribute& attribute : attributes()) {
      if (attribute.name == name) return &attribute;
    }
    return nullptr;
  }
  template <class T>
  const T* held(std::string_view name) const {
    const Attribute* attribute = find(name);
    return attribute != nullptr ? std::get_if<T>(&attribute->value) : nullptr;
  }
  template <class T>
  std::vector<T> list(std::string_view name, List<T> otherwise) const {
    const auto* value = held<std::vector<T>>(name);
    return value != nullptr ? *value : std::vector<T>(otherwise.begin(), otherwise.end());
  }

  std::shared_ptr<const detail::OnnxDefinition> definition_;
};

}  // namespace stepgraph::onnx
