// A prepared step: a session, and the binding of a request's tensors to it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/output_types.hpp"
#include "stepgraph/backends/onnxruntime/session.hpp"

namespace stepgraph::detail::ort {

/// One of a request's tensors as ONNX Runtime sees it, kept while it stays where it is.
struct BoundTensor {
  Ort::Value value{nullptr};
  const void* data = nullptr;
  Shape shape{};

  OrtValue* bind(ConstTensor tensor, const OrtMemoryInfo* host) {
    if (value != nullptr && data == tensor.data() && same_shape(shape, tensor.shape()))
      return value;
    // An empty tensor may have no address, and ONNX Runtime wants one.
    void* bytes = tensor.data() != nullptr ? const_cast<void*>(tensor.data()) : this;
    value = Ort::Value::CreateTensor(host, bytes, tensor.length(), tensor.shape().data(),
                                     tensor.shape().size(), element_to_ort(tensor.element_type()));
    data = tensor.data();
    shape = tensor.shape();
    return value;
  }
};

class Step {
 public:
  struct State {
    std::vector<BoundTensor> inputs;
    std::vector<BoundTensor> outputs;
    // The arguments of one call of the session.
    std::vector<const char*> feed_names{};
    std::vector<const OrtValue*> feeds{};
    std::vector<OrtValue*> fetches{};
    Ort::RunOptions options{};
  };

  Step(std::shared_ptr<const Engine> engine, OpStep model, PrepareContext& context)
      : engine_(std::move(engine)), model_(model) {
    WrittenStep written = StepWriter(model, true).write();
    session_ = SessionMaker(*engine_, model, written).open(context);
    inputs_ = std::move(written.inputs);
    outputs_ = std::move(written.outputs);
    for (const Port& output : outputs_) fetch_names_.push_back(output.name.c_str());
    // ONNX Runtime refuses a buffer whose shape is not the one that it inferred, rightly or not.
    for (const Operand output : model.outputs()) {
      const bool agreed = output.type().is_fixed() &&
                          output_type(session_.runtime, is_bound_.size()).allows(output.shape());
      is_bound_.push_back(agreed ? 1 : 0);
    }
    find_namesakes();
  }

  MemoryPreference memory_preference() const { return {.alignment = 64}; }

  State make_state() const {
    return {std::vector<BoundTensor>(inputs_.size()), std::vector<BoundTensor>(outputs_.size())};
  }

  Status run(Request& request, State& state) const {
    STEPGRAPH_TRY(request.check());
    return guarded(ErrorCode::device_failed, [&]() -> Status {
      bind(request, state);
      const LoopWatch watch(request);
      state.options.UnsetTerminate();
      const auto stop = request.on_stop([&] { state.options.SetTerminate(); });
      const Ort::Status outcome(Ort::GetApi().Run(
          session_for(request), state.options, state.feed_names.data(), state.feeds.data(),
          state.feeds.size(), fetch_names_.data(), fetch_names_.size(), state.fetches.data()));
      STEPGRAPH_TRY(watch.status());
      if (!outcome.IsOK()) STEPGRAPH_TRY(request.check());
      if (!outcome.IsOK()) return Error(ErrorCode::device_failed, outcome.GetErrorMessage());
      return collect(request, state);
    });
  }

 private:
  struct Axis {
    std::size_t input;
    std::size_t axis;
    i64 in(const Request& request) const { return request.input(input).shape()[axis]; }
  };

  struct LateSession {
    std::mutex mutex;
    Session session;
  };

  void find_namesakes() {
    std::map<std::string_view, Axis> first;
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      const TensorType& type = model_.inputs()[input].type();
      for (std::size_t axis = 0; axis < type.rank(); ++axis) {
        if (type.dimension(axis).name().empty()) continue;
        const auto [entry, is_new] = first.emplace(type.dimension(axis).name(), Axis{input, axis});
        if (!is_new) namesakes_.emplace_back(entry->second, Axis{input, axis});
      }
    }
  }

  /// If two dimensions of one name turn out to differ, a session that was told no names runs.
  OrtSession* session_for(const Request& request) const {
    const auto agree = [&](const auto& pair) {
      return pair.first.in(request) == pair.second.in(request);
    };
    if (std::ranges::all_of(namesakes_, agree)) return session_.runtime;
    const std::scoped_lock lock(nameless_->mutex);
    if (nameless_->session.runtime == nullptr) {
      PrepareContext context;
      WrittenStep written = StepWriter(model_, false).write();
      nameless_->session = SessionMaker(*engine_, model_, written).open(context);
    }
    return nameless_->session.runtime;
  }

  void bind(const Request& request, State& state) const {
    state.feed_names.clear();
    state.feeds.clear();
    state.fetches.clear();
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const ConstTensor input = request.input(i);
      BoundTensor& bound = state.inputs[i];
      if (input.element_type() == ElementType::object) {
        bound.value = parse_object(input.values<std::byte>(), inputs_[i].object);
        if (bound.value == nullptr) continue;
      } else {
        bound.bind(input, engine_->host());
      }
      state.feed_names.push_back(inputs_[i].name.c_str());
      state.feeds.push_back(bound.value);
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      state.fetches.push_back(
          is_bound_[i] != 0 ? state.outputs[i].bind(request.output(i), engine_->host()) : nullptr);
    }
  }

  /// Copies the outputs that ONNX Runtime has allocated itself.
  Status collect(Request& request, State& state) const {
    Status status;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (is_bound_[i] == 0) state.outputs[i].value = Ort::Value(state.fetches[i]);
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (is_bound_[i] != 0) continue;
      const Ort::Value value = std::move(state.outputs[i].value);
      Status copied = copy_out(request, i, value);
      if (status && !copied) status = std::move(copied);
    }
    return status;
  }

  Status copy_out(Request& request, std::size_t position, const Ort::Value& value) const {
    const auto fill = [&](const Shape& shape, const void* bytes) -> Status {
      const Result<Tensor> output = request.resize_output(position, shape);
      STEPGRAPH_TRY(output);
      if (output->length() != 0) std::memcpy(output->data(), bytes, output->length());
      return {};
    };
    if (request.output(position).element_type() == ElementType::object) {
      const std::string bytes = serialize_object(value, outputs_[position].object);
      return fill({bytes.size()}, bytes.data());
    }
    return fill(value.GetTensorTypeAndShapeInfo().GetShape(), value.GetTensorRawData());
  }

  std::shared_ptr<const Engine> engine_;
  OpStep model_;
  Session session_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<const char*> fetch_names_;
  std::vector<u8> is_bound_;  // For each output: whether it is written in place.
  std::vector<std::pair<Axis, Axis>> namesakes_;
  std::unique_ptr<LateSession> nameless_ = std::make_unique<LateSession>();
};

}  // namespace stepgraph::detail::ort
