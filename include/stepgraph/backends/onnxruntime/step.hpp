// A prepared step: its segments, and the binding of a request's tensors to them.
#pragma once

#include <cstddef>
#include <cstring>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/empty_inputs.hpp"
#include "stepgraph/backends/onnxruntime/prepared_segment.hpp"

namespace stepgraph::detail::ort {

/// Its values are the request's inputs, then its outputs, then those between segments.
class Step {
 public:
  Step(std::shared_ptr<const Engine> engine, OpStep model, PrepareContext& context)
      : engine_(std::move(engine)), model_(model) {
    std::unordered_map<u32, std::size_t> positions;
    const auto add = [&](u32 id, bool is_bound) {
      if (positions.emplace(id, values_.size()).second) values_.push_back({is_bound});
    };
    for (const Operand input : model.inputs())
      add(input.id(), input.type().element_type() != ElementType::object);
    for (const Operand output : model.outputs()) add(output.id(), output.type().is_fixed());
    std::vector<Segment> segments = split_by_opset(model);
    PrepareContext uncached(context.objective(), false, {});
    for (Segment& segment : segments) {
      for (const u32 id : segment.outputs) add(id, false);
      segments_
          .emplace_back(*engine_, model.model(), std::move(segment), positions,
                        segments.size() == 1 ? context : uncached)
          .describe(values_);
    }
  }

  MemoryPreference memory_preference() const { return {.alignment = 64}; }

  StepState make_state() const { return {std::vector<BoundTensor>(values_.size())}; }

  Status run(Request& request, StepState& state) const {
    STEPGRAPH_TRY(request.check());
    if (engine_->provider() != nullptr) {
      const Result<bool> is_done = settle_empty_inputs(model_, request);
      STEPGRAPH_TRY(is_done);
      if (*is_done) return {};
    }
    const auto lock = engine_->exclusive();
    Status status = guarded(ErrorCode::device_failed, [&]() -> Status {
      bind(request, state);
      STEPGRAPH_TRY(run_segments(request, state));
      for (std::size_t i = 0; i < request.output_count(); ++i)
        STEPGRAPH_TRY(deliver(request, i, state));
      if (engine_->has_own_memory()) engine_->provider()->settle(request.data().times != nullptr);
      return {};
    });
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (!values_[i].is_bound) state.values[i].value = Ort::Value(nullptr);
    }
    return status;
  }

 private:
  void bind(const Request& request, StepState& state) const {
    const std::size_t inputs = request.input_count();
    for (std::size_t i = 0; i < inputs + request.output_count(); ++i) {
      const ConstTensor tensor = i < inputs ? request.input(i) : request.output(i - inputs);
      if (values_[i].is_bound) {
        state.values[i].bind(tensor, engine_->has_own_memory()
                                         ? engine_->provider()->in_own_memory(tensor)
                                         : Location{engine_->host(), tensor.data()});
      } else if (i < inputs) {
        state.values[i].value = parse_object(tensor.values<std::byte>(), values_[i].object);
      }
    }
  }

  Status run_segments(Request& request, StepState& state) const {
    RunningLoops loops(request.loop_limits());
    state.options.UnsetTerminate();
    const auto stop = request.on_stop([&] { state.options.SetTerminate(); });
    for (const PreparedSegment& segment : segments_) {
      Profile* profile = request.is_profiled() ? segment.profile(request, state) : nullptr;
      loops.on_trip = nullptr;
      if (profile != nullptr) loops.on_trip = [profile] { profile->count_trip(); };
      Status outcome = segment.run(state, profile);
      if (outcome) continue;
      STEPGRAPH_TRY(loops.status());
      STEPGRAPH_TRY(request.check());
      return outcome;
    }
    return {};
  }

  /// An output that ONNX Runtime has allocated itself, with the environment that it came from.
  struct KeptValue {
    std::shared_ptr<const Engine> engine;
    Ort::Value value;
  };

  /// Below this, a copy costs less than handing the value over.
  static constexpr std::size_t least_kept_bytes = 4096;

  Status deliver(Request& request, std::size_t position, StepState& state) const {
    const StepValue& known = values_[request.input_count() + position];
    Ort::Value& value = state.values[request.input_count() + position].value;
    if (known.is_bound) return {};
    const auto fill = [&](const Shape& shape, const void* bytes) -> Status {
      const Result<Tensor> output = request.resize_output(position, shape);
      STEPGRAPH_TRY(output);
      if (output->length() != 0) std::memcpy(output->data(), bytes, to_size(output->length()));
      return {};
    };
    if (request.output(position).element_type() == ElementType::object) {
      const std::string bytes = serialize_object(value, known.object);
      return fill({bytes.size()}, bytes.data());
    }
    const Shape shape = value.GetTensorTypeAndShapeInfo().GetShape();
    if (engine_->has_own_memory()) {
      const Result<Tensor> output = request.resize_output(position, shape);
      STEPGRAPH_TRY(output);
      const Provider& provider = *engine_->provider();
      provider.copy({value.GetTensorMemoryInfo(), value.GetTensorRawData()},
                    provider.in_own_memory(*output), output->length());
      return {};
    }
    const std::span bytes(static_cast<const std::byte*>(value.GetTensorRawData()),
                          value.GetTensorSizeInBytes());
    // A provider's allocator may not outlive its session.
    if (bytes.size() < least_kept_bytes || engine_->provider() != nullptr)
      return fill(shape, bytes.data());
    return request.give_output(
        position, shape,
        Memory::wrap(bytes, std::make_shared<KeptValue>(KeptValue{engine_, std::move(value)})));
  }

  std::shared_ptr<const Engine> engine_;
  OpStep model_;
  std::vector<StepValue> values_;
  std::list<PreparedSegment> segments_;
};

}  // namespace stepgraph::detail::ort
