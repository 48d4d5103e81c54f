// Runs a folder in ONNX's test layout, on plain ONNX Runtime or through the library.
#pragma once

#include <onnx/onnx-data.pb.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "stepgraph/backends/onnxruntime/device.hpp"
#include "stepgraph/backends/onnxruntime/objects.hpp"
#include "stepgraph/onnx/load.hpp"
#include "stepgraph/onnx/tensor_file.hpp"

namespace case_folder {

namespace sg = stepgraph;
using Path = std::filesystem::path;
/// Serialised messages, as a case's files hold them.
using Messages = std::vector<std::string>;

inline std::string contents(const Path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

template <class Message>
Message parsed(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) throw std::runtime_error("a message does not parse");
  return message;
}

inline std::vector<onnx::TensorProto> tensors_in(const std::string& bytes,
                                                 const onnx::TypeProto& type) {
  if (type.has_tensor_type()) return {parsed<onnx::TensorProto>(bytes)};
  const auto optional = parsed<onnx::OptionalProto>(type.has_optional_type() ? bytes : "");
  if (optional.has_tensor_value()) return {optional.tensor_value()};
  const auto sequence =
      type.has_optional_type() ? optional.sequence_value() : parsed<onnx::SequenceProto>(bytes);
  return {sequence.tensor_values().begin(), sequence.tensor_values().end()};
}

/// Empty for the types that must match exactly.
inline std::vector<double> reals(const sg::onnx::TensorValue& tensor) {
  using enum sg::ElementType;
  const auto all = [&]<class T>(T) {
    std::vector<double> numbers;
    for (const T each : tensor.values<T>()) numbers.push_back(static_cast<float>(each));
    return numbers;
  };
  if (tensor.element_type() == f16) return all(Ort::Float16_t());
  if (tensor.element_type() == bf16) return all(Ort::BFloat16_t());
  if (tensor.element_type() == f32) return all(float());
  if (tensor.element_type() != f64) return {};
  return {tensor.values<double>().begin(), tensor.values<double>().end()};
}

/// With the tolerances of ONNX's own test runner.
inline bool matches(onnx::TensorProto actual, onnx::TensorProto expected) {
  if (actual.data_type() != expected.data_type() ||
      !std::ranges::equal(actual.dims(), expected.dims()))
    return false;
  if (actual.data_type() == onnx::TensorProto::STRING)
    return std::ranges::equal(actual.string_data(), expected.string_data());
  const auto a = sg::detail::take_tensor(actual).value();
  const auto b = sg::detail::take_tensor(expected).value();
  if (reals(a).empty()) return std::ranges::equal(a.values(), b.values());
  return std::ranges::equal(reals(a), reals(b), [](double x, double y) {
    return x == y || (std::isnan(x) && std::isnan(y)) ||
           std::abs(x - y) <= 1e-7 + (1e-3 * std::abs(y));
  });
}

class Case {
 public:
  explicit Case(const Path& folder)
      : model_path_(folder / "model.onnx"),
        model_(parsed<onnx::ModelProto>(contents(model_path_))) {
    const auto read = [&](const std::string& prefix, Messages& messages) {
      for (;;) {
        const Path file =
            folder / "test_data_set_0" / (prefix + std::to_string(messages.size()) + ".pb");
        if (!exists(file)) return;
        messages.push_back(contents(file));
      }
    };
    read("input_", inputs_);
    read("output_", expected_);
  }

  /// Gives the file to ONNX Runtime as it is.
  sg::Status run_plain(const Ort::Env& env) const {
    return compare([&] {
      Ort::SessionOptions options;
      options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
      Ort::Session session(env, model_path_.c_str(), options);
      Ort::IoBinding binding(session);
      for (int i = 0; const std::string& bytes : inputs_) {
        const onnx::ValueInfoProto& input = model_.graph().input(i++);
        const auto value =
            sg::detail::ort::parse_object(std::as_bytes(std::span(bytes)), input.type());
        if (value != nullptr) binding.BindInput(input.name().c_str(), value);
      }
      const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
      for (const auto& output : model_.graph().output())
        binding.BindOutput(output.name().c_str(), host);
      session.Run(Ort::RunOptions(), binding);
      Messages outputs;
      for (int i = 0; const Ort::Value& value : binding.GetOutputValues()) {
        outputs.push_back(
            sg::detail::ort::serialize_object(value, model_.graph().output(i++).type()));
      }
      return outputs;
    });
  }

  /// `inspect` sees the plan.
  template <class Inspect>
  sg::Status run_split(const sg::Devices<sg::onnx::Op>& devices, std::uint64_t seed,
                       const Inspect& inspect) const {
    return compare([&] {
      const sg::CompileOptions options{
          .schedule = {.placement = sg::Placement::random, .seed = seed}, .fallback = false};
      const auto plan =
          sg::compile(sg::onnx::load(model_path_, {.fold_on = devices.back()}).value(), devices,
                      options)
              .value();
      inspect(plan);
      return run(plan);
    });
  }

  /// Whether every input and output is a tensor of numbers.
  bool is_numeric() const {
    const auto numeric = [](const onnx::ValueInfoProto& info) {
      return info.type().has_tensor_type() &&
             info.type().tensor_type().elem_type() != onnx::TensorProto::STRING;
    };
    return std::ranges::all_of(model_.graph().input(), numeric) &&
           std::ranges::all_of(model_.graph().output(), numeric);
  }

 private:
  Messages run(const sg::ExecutionPlan& plan) const {
    sg::Execution execution = plan.make_execution();
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const auto bytes = std::as_bytes(std::span(inputs_[i]));
      if (plan.graph().inputs()[i].type().element_type() == sg::ElementType::object) {
        execution.set_input(i, bytes).value();
      } else {
        const auto tensor = sg::onnx::parse_tensor(bytes).value();
        execution.set_input(i, tensor.memory(), tensor.shape()).value();
      }
    }
    execution.compute().value();
    Messages outputs;
    for (const sg::Operand output : plan.graph().outputs()) {
      const sg::ElementType element = output.type().element_type();
      const auto proto =
          sg::detail::make_tensor_proto(element, execution.output_shape(outputs.size()).value(),
                                        execution.output(outputs.size()).value());
      outputs.push_back(element == sg::ElementType::object ? proto.raw_data()
                                                           : proto.SerializeAsString());
    }
    return outputs;
  }

  template <class Run>
  sg::Status compare(const Run& compute) const {
    return sg::detail::guarded(sg::ErrorCode::device_failed, [&]() -> sg::Status {
      const Messages actual = compute();
      for (std::size_t i = 0; i < expected_.size(); ++i) {
        const onnx::TypeProto& type = model_.graph().output(static_cast<int>(i)).type();
        if (!std::ranges::equal(tensors_in(actual.at(i), type), tensors_in(expected_[i], type),
                                matches)) {
          return sg::Error(sg::ErrorCode::device_failed, "output ", i, " differs");
        }
      }
      return {};
    });
  }

  Path model_path_;
  onnx::ModelProto model_;
  Messages inputs_;
  Messages expected_;
};

}  // namespace case_folder
