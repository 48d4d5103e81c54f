// A segment's session, and one call of it on the values of its step.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/output_types.hpp"
#include "stepgraph/backends/onnxruntime/profile.hpp"

namespace stepgraph::detail::ort {

/// A value as ONNX Runtime sees it. A request's tensor is kept while it stays where it is.
struct BoundTensor {
  Ort::Value value{nullptr};
  const void* data = nullptr;
  Shape shape{};

  void bind(ConstTensor tensor, Location place) {
    if (value != nullptr && data == place.data && same_shape(shape, tensor.shape())) return;
    // An empty tensor may have no address, and ONNX Runtime wants one.
    void* bytes = place.data != nullptr ? const_cast<void*>(place.data) : this;
    value = Ort::Value::CreateTensor(place.memory, bytes, to_size(tensor.length()),
                                     tensor.shape().data(), tensor.shape().size(),
                                     element_to_ort(tensor.element_type()));
    data = place.data;
    shape = tensor.shape();
  }
};

/// What passes into a step, out of it or between its segments.
struct StepValue {
  bool is_bound = false;  // To a request's tensor. ONNX Runtime allocates any other.
  pb::TypeProto object{};
};

/// One execution's.
struct StepState {
  std::vector<BoundTensor> values;
  // The arguments of one call of a session.
  std::vector<const char*> feed_names{};
  std::vector<const OrtValue*> feeds{};
  std::vector<OrtValue*> fetches{};
  Ort::RunOptions options{};
  std::map<const void*, std::shared_ptr<SegmentProfiler>> profilers{};  // By the session replaced.
};

class PreparedSegment {
 public:
  /// `positions` gives each operand's place among the step's values.
  PreparedSegment(const Engine& engine, const Model<onnx::Op>& model, Segment segment,
                  const std::unordered_map<u32, std::size_t>& positions, PrepareContext& context)
      : engine_(engine),
        segment_(std::move(segment)),
        model_(model, segment_.operations, segment_.inputs, segment_.outputs) {
    WrittenStep written = write_for(engine_, model_, segment_.opsets);
    session_ = SessionMaker(engine_, model_, written).open(context);
    inputs_ = std::move(written.inputs);
    outputs_ = std::move(written.outputs);
    for (const Port& output : outputs_) fetch_names_.push_back(output.name.c_str());
    for (const u32 id : segment_.inputs) reads_.push_back(positions.at(id));
    for (const u32 id : segment_.outputs) writes_.push_back(positions.at(id));
    pair_axes_by_name();
  }
  PreparedSegment(const PreparedSegment&) = delete;
  PreparedSegment& operator=(const PreparedSegment&) = delete;
  ~PreparedSegment() {
    const auto lock = engine_.exclusive();
    session_.runtime = Ort::Session(nullptr);
    nameless_.runtime = Ort::Session(nullptr);
  }

  void describe(std::vector<StepValue>& values) const {
    for (std::size_t i = 0; i < reads_.size(); ++i) values[reads_[i]].object = inputs_[i].object;
    for (std::size_t i = 0; i < writes_.size(); ++i) {
      StepValue& value = values[writes_[i]];
      value.object = outputs_[i].object;
      // ONNX Runtime refuses a buffer whose shape is not the one that it inferred, rightly or not.
      value.is_bound =
          value.is_bound && output_type(session_.runtime, i).allows(model_.outputs()[i].shape());
    }
  }

  /// The profile of the run that a profiled request belongs to. Null if there is none.
  Profile* profile(Request& request, StepState& state) const {
    if (engine_.provider() != nullptr) return nullptr;  // Its times would be those of queueing.
    const bool named = names_agree(state);
    std::shared_ptr<SegmentProfiler>& profiler = state.profilers[named ? &session_ : &nameless_];
    if (!profiler) {
      profiler = std::make_shared<SegmentProfiler>([this, named](std::optional<Profile>& made) {
        made.emplace(engine_, model_, StepWriter(model_, segment_.opsets, named).write());
      });
      TimedCall::of(request).attach(profiler);
      profiler->begin();
    }
    return profiler->profile();
  }

  /// An output that has no value yet gets one that ONNX Runtime has allocated.
  Status run(StepState& state, Profile* profile) const {
    if (engine_.has_own_memory()) return run_in_own_memory(state);
    state.feed_names.clear();
    state.feeds.clear();
    state.fetches.clear();
    for (std::size_t i = 0; i < reads_.size(); ++i) {
      if (state.values[reads_[i]].value == nullptr) continue;  // An optional with no value.
      state.feed_names.push_back(inputs_[i].name.c_str());
      state.feeds.push_back(state.values[reads_[i]].value);
    }
    for (const std::size_t position : writes_)
      state.fetches.push_back(state.values[position].value);
    OrtSession* session = profile != nullptr ? profile->session()
                                             : static_cast<OrtSession*>(session_for(state).runtime);
    const Ort::Status outcome(Ort::GetApi().Run(
        session, state.options, state.feed_names.data(), state.feeds.data(), state.feeds.size(),
        fetch_names_.data(), fetch_names_.size(), state.fetches.data()));
    if (!outcome.IsOK()) return Error(ErrorCode::device_failed, outcome.GetErrorMessage());
    for (std::size_t i = 0; i < writes_.size(); ++i) {
      Ort::Value& value = state.values[writes_[i]].value;
      if (value == nullptr) value = Ort::Value(state.fetches[i]);
    }
    return {};
  }

 private:
  struct Axis {
    std::size_t value;
    std::size_t axis;

    i64 in(const StepState& state) const {
      const BoundTensor& tensor = state.values[value];
      return axis < tensor.shape.size()
                 ? tensor.shape[axis]
                 : tensor.value.GetTensorTypeAndShapeInfo().GetShape().at(axis);
    }
  };

  /// Only a binding keeps an output of unknown size off the host. It copies an input that a kernel
  /// reads on the host at once, so it serves for one run.
  Status run_in_own_memory(StepState& state) const {
    Ort::Session& session = session_for(state).runtime;
    Ort::IoBinding binding(session);
    for (std::size_t i = 0; i < reads_.size(); ++i)
      binding.BindInput(inputs_[i].name.c_str(), state.values[reads_[i]].value);
    for (std::size_t i = 0; i < writes_.size(); ++i) {
      const Ort::Value& value = state.values[writes_[i]].value;
      if (value != nullptr) binding.BindOutput(fetch_names_[i], value);
      if (value == nullptr)
        binding.BindOutput(fetch_names_[i], engine_.provider()->choice().memory_info());
    }
    const Ort::Status outcome(Ort::GetApi().RunWithBinding(session, state.options, binding));
    if (!outcome.IsOK()) return Error(ErrorCode::device_failed, outcome.GetErrorMessage());
    for (std::size_t i = 0; Ort::Value& made : binding.GetOutputValues()) {
      Ort::Value& value = state.values[writes_[i++]].value;
      if (value == nullptr) value = std::move(made);
    }
    return {};
  }

  void pair_axes_by_name() {
    std::map<std::string_view, Axis> first;
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      const TensorType& type = model_.inputs()[input].type();
      for (std::size_t axis = 0; axis < type.rank(); ++axis) {
        if (type.dimension(axis).name().empty()) continue;
        const Axis here{reads_[input], axis};
        const auto [entry, is_new] = first.emplace(type.dimension(axis).name(), here);
        if (!is_new) axes_of_one_name_.emplace_back(entry->second, here);
      }
    }
  }

  bool names_agree(const StepState& state) const {
    return std::ranges::all_of(axes_of_one_name_, [&](const auto& pair) {
      return pair.first.in(state) == pair.second.in(state);
    });
  }

  /// If two dimensions of one name turn out to differ, a session that was told no names runs.
  Session& session_for(const StepState& state) const {
    if (names_agree(state)) return session_;
    const std::scoped_lock lock(mutex_);
    if (nameless_.runtime == nullptr) {
      PrepareContext context;
      WrittenStep written = write_for(engine_, model_, segment_.opsets, false);
      nameless_ = SessionMaker(engine_, model_, written).open(context);
    }
    return nameless_;
  }

  const Engine& engine_;
  Segment segment_;
  OpStep model_;
  mutable Session session_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<const char*> fetch_names_;
  std::vector<std::size_t> reads_;  // Among the step's values.
  std::vector<std::size_t> writes_;
  std::vector<std::pair<Axis, Axis>> axes_of_one_name_;
  mutable std::mutex mutex_;
  mutable Session nameless_;
};

}  // namespace stepgraph::detail::ort
