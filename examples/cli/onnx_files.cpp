// Everything in the program that parses protobuf.
#include "onnx_files.hpp"

#include <onnx/onnx-data.pb.h>

#include <algorithm>
#include <fstream>

#include "console.hpp"
#include "stepgraph/host/files.hpp"
#include "stepgraph/onnx/load.hpp"
#include "stepgraph/onnx/tensor_file.hpp"
#include "stepgraph/onnx/tensor_proto.hpp"
#include "stepgraph/onnx/wire_format.hpp"
#include "values.hpp"

namespace cli {
namespace {

sg::Dimension to_dimension(const std::string& name, std::string_view size) {
  const bool bound = size.starts_with("..");
  const std::optional<std::uint64_t> number = to_number(size.substr(bound ? 2 : 0));
  if (!number || *number > sg::limits::tensor_bytes) {
    bad_input("--dim ", name, " takes a size from 0 to 2^48, or ..N for a bound, not '", size, "'");
  }
  return bound ? sg::dynamic.up_to(*number) : sg::Dimension(*number);
}

sg::Shape to_shape(const std::string& input, const std::string& sizes) {
  sg::Shape shape;
  std::istringstream list(sizes + ",");
  for (std::string size; std::getline(list, size, ',');) {
    const std::optional<std::uint64_t> number = to_number(size);
    if (!number || *number > sg::limits::tensor_bytes || shape.size() == sg::limits::rank) {
      bad_input("--shape ", input, " takes up to ", sg::limits::rank,
                " sizes with commas between, not '", sizes, "'");
    }
    shape.push_back(static_cast<std::int64_t>(*number));
  }
  return shape;
}

template <class Message>
Message parsed(const Tensor& object) {
  const std::span<const char> bytes = object.values<char>();
  Message message;
  if (!message.ParseFromString(std::string(bytes.begin(), bytes.end()))) {
    bad_input("the value is not an ", message.GetTypeName());
  }
  return message;
}

/// Compares the values that ONNX keeps in messages of their own.
struct ObjectComparer {
  Tolerance tolerance;

  template <class Message>
  std::string whole(const Tensor& actual, const Tensor& expected) const {
    return of(parsed<Message>(actual), parsed<Message>(expected));
  }

  std::string of(const onnx::TensorProto& actual, const onnx::TensorProto& expected) const {
    if (actual.data_type() == onnx::TensorProto::STRING) {
      const bool same = expected.data_type() == actual.data_type() &&
                        std::ranges::equal(actual.dims(), expected.dims()) &&
                        std::ranges::equal(actual.string_data(), expected.string_data());
      return same ? "" : "the strings differ";
    }
    const auto value = [](const onnx::TensorProto& proto) {
      const std::string bytes = proto.SerializeAsString();
      return accepted(sg::onnx::parse_tensor(std::as_bytes(std::span(bytes))));
    };
    return difference(value(actual), value(expected), tolerance);
  }

  std::string of(const onnx::SequenceProto& actual, const onnx::SequenceProto& expected) const {
    return each(actual.tensor_values(), expected.tensor_values()) +
           each(actual.sequence_values(), expected.sequence_values()) +
           each(actual.map_values(), expected.map_values());
  }

  std::string of(const onnx::MapProto& actual, const onnx::MapProto& expected) const {
    const bool same = std::ranges::equal(actual.keys(), expected.keys()) &&
                      std::ranges::equal(actual.string_keys(), expected.string_keys());
    return same ? of(actual.values(), expected.values()) : "the keys differ";
  }

  std::string of(const onnx::OptionalProto& actual, const onnx::OptionalProto& expected) const {
    if (actual.has_tensor_value() != expected.has_tensor_value() ||
        actual.has_sequence_value() != expected.has_sequence_value()) {
      return "only one of the two optionals has a value";
    }
    return actual.has_tensor_value() ? of(actual.tensor_value(), expected.tensor_value())
                                     : of(actual.sequence_value(), expected.sequence_value());
  }

  template <class List>
  std::string each(const List& actual, const List& expected) const {
    if (actual.size() != expected.size()) {
      return text("it has ", actual.size(), " items, expected ", expected.size());
    }
    for (int i = 0; i < actual.size(); ++i) {
      const std::string found = of(actual[i], expected[i]);
      if (!found.empty()) return text("item ", i, ": ", found);
    }
    return {};
  }
};

onnx::TypeProto output_type(const std::string& model_path, std::string_view name) {
  onnx::ModelProto model;
  std::ifstream file(model_path, std::ios::binary);
  if (model.ParseFromIstream(&file)) {
    for (const onnx::ValueInfoProto& output : model.graph().output()) {
      if (output.name() == name) return output.type();
    }
  }
  bad_input(model_path, " no longer has the output '", name, "'");
}

}  // namespace

Loaded load_model(const std::string& path, const Settings& settings, const DeviceList& devices,
                  const std::vector<std::string>& inputs) {
  sg::onnx::LoadOptions options{.inputs = inputs, .fold_on = devices.folder};
  for (const std::string& given : settings.dimensions) {
    const auto [name, size] = split_pair(given, "--dim", "NAME=N");
    options.dimensions[name] = to_dimension(name, size);
  }
  for (const std::string& given : settings.states) {
    const auto [input, output] = split_pair(given, "--state", "INPUT=OUTPUT");
    options.states.push_back({input, output});
  }
  for (const std::string& given : settings.shapes) {
    const auto [name, sizes] = split_pair(given, "--shape", "INPUT=1,3,48,192");
    if (!options.shapes.emplace(name, to_shape(name, sizes)).second)
      bad_input("--shape gives '", name, "' twice");
  }
  Signature signature;
  Model model = accepted(sg::detail::onnx_import::load_file(path, options, signature));
  return {std::move(model), std::move(signature)};
}

std::string stored_name(const std::string& path) {
  using sg::detail::parse_around;
  const auto file = sg::detail::map_regular_file(path, sg::detail::max_message_bytes);
  const auto name_in = [&](auto message, int values) {
    const bool parses = file && parse_around({file->data(), file->size()}, values, message,
                                             [](auto) { return true; });
    return parses ? message.name() : "";
  };
  const std::string name = name_in(onnx::TensorProto(), onnx::TensorProto::kRawDataFieldNumber);
  return !name.empty()
             ? name
             : name_in(onnx::SequenceProto(), onnx::SequenceProto::kTensorValuesFieldNumber);
}

Tensor read_value(const std::string& path, sg::ElementType declared) {
  return accepted(declared == sg::ElementType::object ? sg::onnx::read_object(path)
                                                      : sg::onnx::read_tensor(path));
}

void write_value(const std::string& path, const Tensor& value, std::string_view name) {
  accepted(sg::onnx::write_tensor(path, value, name));
}

std::string object_difference(const std::string& model_path, std::string_view output,
                              const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  const onnx::TypeProto type = output_type(model_path, output);
  const ObjectComparer comparer{tolerance};
  if (type.has_sequence_type()) return comparer.whole<onnx::SequenceProto>(actual, expected);
  if (type.has_optional_type()) return comparer.whole<onnx::OptionalProto>(actual, expected);
  if (type.has_map_type()) return comparer.whole<onnx::MapProto>(actual, expected);
  return comparer.whole<onnx::TensorProto>(actual, expected);
}

}  // namespace cli
