// Opens a session for a step: on the model's own weights, and from a saved model if there is one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/engine.hpp"
#include "stepgraph/backends/onnxruntime/objects.hpp"
#include "stepgraph/backends/onnxruntime/step_writer.hpp"
#include "stepgraph/device/prepare_context.hpp"
#include "stepgraph/host/files.hpp"
#include "stepgraph/host/pages.hpp"

namespace stepgraph::detail::ort {

/// Lends the model's weights to a session. ONNX Runtime "frees" one once it has repacked it, and
/// its pages can then leave memory.
class Lender : OrtAllocator {
 public:
  explicit Lender(const OrtMemoryInfo* host) : OrtAllocator{}, host_(host) {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator*, std::size_t) -> void* { return nullptr; };
    Info = [](const OrtAllocator* self) { return static_cast<const Lender*>(self)->host_; };
    Free = [](OrtAllocator* self, void* data) {
      release_pages(static_cast<Lender*>(self)->lent_[data]);
    };
  }

  Ort::Value lend(Operand weight) {
    void* data = const_cast<std::byte*>(weight.values().data());
    lent_[data] = weight.memory();
    return Ort::Value::CreateTensor(static_cast<OrtAllocator*>(this), data, weight.values().size(),
                                    weight.shape().data(), weight.shape().size(),
                                    element_to_ort(weight.type().element_type()));
  }

 private:
  const OrtMemoryInfo* host_;
  std::map<void*, Memory> lent_;
};

struct Session {
  std::unique_ptr<Lender> lender{};
  Ort::Session runtime{nullptr};
};

inline WrittenStep write_for(const Engine& engine, OpStep step, const Opsets& opsets,
                             bool name_dimensions = true) {
  return StepWriter(step, opsets, name_dimensions, engine.provider() == nullptr).write();
}

class SessionMaker {
 public:
  SessionMaker(const Engine& engine, OpStep step, WrittenStep& written)
      : engine_(engine),
        step_(step),
        written_(written),
        has_new_seeds_(engine.seeds().give(*written.model.mutable_graph())) {}

  Session open(PrepareContext& context) const {
    if (engine_.provider() != nullptr) return open_on_provider();
    if (pb::ModelProto saved; !context.cached().empty() && parse_message(saved, context.cached())) {
      auto session = guarded(ErrorCode::device_failed, [&]() -> Result<Session> {
        Ort::SessionOptions as_it_is = options();
        as_it_is.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
        return open(saved, std::move(as_it_is), spinning(context));
      });
      if (session) return std::move(*session);
    }
    if (context.is_caching() && is_worth_saving()) {
      auto session = guarded(ErrorCode::device_failed,
                             [&]() -> Result<Session> { return open_and_save(context); });
      if (session) return std::move(*session);
      context.fail_to_save(
          Error(ErrorCode::io, "ONNX Runtime could not save a step: ", session.error().cause()));
    }
    return open(written_.model, options(), spinning(context));
  }

  /// It records which provider has each node.
  Session open_to_ask(GraphOptimizationLevel level) const {
    Ort::SessionOptions asking = options();
    asking.SetGraphOptimizationLevel(level);
    asking.AddConfigEntry("session.record_ep_graph_assignment_info", "1");
    return open(written_.model, std::move(asking), Spinning::never);
  }

  /// The profile's path starts with `prefix`. The optimised model's weights are written beside it.
  Session open_to_profile(const std::filesystem::path& prefix,
                          const std::filesystem::path& optimised) const {
    Ort::SessionOptions profiling = options();
    profiling.EnableProfiling(prefix.c_str());
    profiling.SetOptimizedModelFilePath(optimised.c_str());
    profiling.AddConfigEntry("session.optimized_model_external_initializers_file_name", "weights");
    return open(written_.model, std::move(profiling),
                dominates(step_) ? Spinning::while_running : Spinning::never_in_own_pool);
  }

 private:
  /// The optimiser may make a node that the provider declines, of some that it takes.
  Session open_on_provider() const {
    const auto open_at = [&](GraphOptimizationLevel level) {
      return guarded(ErrorCode::device_failed, [&]() -> Result<Session> {
        Ort::SessionOptions strict = options();
        strict.SetGraphOptimizationLevel(level);
        strict.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
        try {
          return open(written_.model, std::move(strict), Spinning::never);
        } catch (const Ort::Exception& failure) {
          if (std::string_view(failure.what()).find("default CPU EP") == std::string_view::npos)
            throw;
        }
        return checked(open_to_ask(level));
      });
    };
    Result<Session> session = open_at(ORT_ENABLE_ALL);
    return (session ? std::move(session) : open_at(ORT_DISABLE_ALL)).value();
  }

  /// ONNX Runtime's own refusal names no node, and makes no exception for the Gather that it adds
  /// to reorder a Shape's few numbers after a change of layout.
  Result<Session> checked(Session session) const {
    bool is_explained = false;
    for (const auto& part : session.runtime.GetEpGraphAssignmentInfo()) {
      if (part.GetEpName() == engine_.provider()->choice().full_name()) continue;
      for (const auto& node : part.GetNodes()) {
        const std::string name = node.GetName();
        is_explained = name == "Gather" || name.starts_with("Gather_token_");
        if (is_explained) continue;
        return Error(ErrorCode::unsupported, "the provider would leave ", node.GetOperatorType(),
                     " '", name, "' to the CPU");
      }
    }
    if (is_explained) return session;
    return Error(ErrorCode::unsupported, "the provider would leave a node to the CPU");
  }

  Ort::SessionOptions options() const {
    Ort::SessionOptions result;
    // A pattern is kept for every shape ever seen, and is a second block of memory for each step.
    result.DisableMemPattern();
    // Smaller tasks let a free core relieve a busy one, but a decoder's are short already.
    if (std::ranges::none_of(step_.operations(), onnx_workload::extends_a_cache))
      result.AddConfigEntry("session.dynamic_block_base", "4");
    if (makes_huge_constant()) {
      result.AddConfigEntry("optimization.disable_specified_optimizers", "ConstantFolding");
    }
    return result;
  }

  /// Planning a small model must not allocate what only running it needs.
  bool makes_huge_constant() const {
    return std::ranges::any_of(step_.operations(), [](OpView op) {
      const Operand output = op.output(0);
      return is(op, {"ConstantOfShape", "Expand", "Tile", "Range"}) && output &&
             output.type().is_fixed() && output.type().nominal_bytes() > u64{256} << 20U;
    });
  }

  Spinning spinning(const PrepareContext& context) const {
    if (!dominates(step_)) return Spinning::never;
    return context.is_only_step() ? Spinning::between_runs : Spinning::while_running;
  }

  Session open(const pb::ModelProto& model, Ort::SessionOptions options, Spinning threads) const {
    const bool has_weights = count(model.graph().input()) > written_.inputs.size();
    Session session{std::make_unique<Lender>(engine_.host()),
                    engine_.load(model.SerializeAsString(), options, threads, has_weights)};
    if (!has_weights) return session;
    give_weights(model, session);
    Ort::ThrowOnError(
        Ort::GetModelEditorApi().FinalizeModelEditorSession(session.runtime, options, nullptr));
    return session;
  }

  /// Of ONNX Runtime's ways to take a weight, only editing the model copies nothing.
  void give_weights(const pb::ModelProto& model, const Session& session) const {
    Ort::Graph graph;
    std::vector<Ort::ValueInfo> inputs;
    for (const pb::ValueInfoProto& input : model.graph().input()) {
      const auto weight = written_.weights.find(input.name());
      if (weight == written_.weights.end()) {
        inputs.emplace_back(input.name(),
                            session.runtime.GetInputTypeInfo(inputs.size()).GetConst());
      } else {
        Ort::Value value = session.lender->lend(weight->second);
        graph.AddInitializer(input.name(), value, true);
      }
    }
    graph.SetInputs(inputs);
    Ort::Model edit(std::vector<Ort::Model::DomainOpsetPair>{{"", session.runtime.GetOpset("")}});
    edit.AddGraph(graph);
    Ort::ThrowOnError(
        Ort::GetModelEditorApi().ApplyModelToModelEditorSession(session.runtime, edit));
  }

  /// The optimiser rewrites a convolution's weights, and reading many of those back takes longer
  /// than optimising again. Nor does a message hold the largest models. Saved seeds would give
  /// every process the same random numbers.
  bool is_worth_saving() const {
    if (has_new_seeds_) return false;
    u64 rewritten = 0;
    u64 all = 0;
    for (const OpView op : step_.operations()) {
      if (is(op, {"Conv"}) && op.input(1)) rewritten += op.input(1).values().size();
    }
    for (const auto& [name, weight] : written_.weights) all += weight.values().size();
    return rewritten < u64{4} << 20U && all < u64{512} << 20U;
  }

  /// A weight that the optimiser left alone is saved as an input, as it was written.
  Session open_and_save(PrepareContext& context) const {
    Session session;
    const auto open_saving_to = [&](const std::filesystem::path& path) {
      Ort::SessionOptions saving = options();
      saving.SetOptimizedModelFilePath(path.c_str());
      session = open(written_.model, std::move(saving), spinning(context));
    };
    const Memory bytes = capture_file(open_saving_to).value();
    pb::ModelProto saved;
    if (!parse_message(saved, bytes_in(bytes))) {
      context.fail_to_save(Error(ErrorCode::io, "ONNX Runtime wrote only a part of a step"));
      return session;
    }
    auto& tensors = *saved.mutable_graph()->mutable_initializer();
    for (int i = tensors.size(); i-- > 0;) {
      const auto weight = written_.weights.find(tensors[i].name());
      if (weight == written_.weights.end() || !is_same(tensors[i], weight->second)) continue;
      describe(*saved.mutable_graph()->add_input(), weight->first, weight->second.type());
      tensors.DeleteSubrange(i, 1);
    }
    std::vector<std::byte> compiled(saved.ByteSizeLong());
    if (saved.SerializeToArray(compiled.data(), static_cast<int>(compiled.size())))
      context.save(std::move(compiled));
    return session;
  }

  static bool is_same(const pb::TensorProto& tensor, Operand weight) {
    const std::span<const char> bytes = weight.values<char>();
    return tensor.data_type() == element_to_onnx(weight.type().element_type()) &&
           same_shape(tensor.dims(), weight.shape()) &&
           tensor.raw_data() == std::string_view(bytes.data(), bytes.size());
  }

  const Engine& engine_;
  OpStep step_;
  const WrittenStep& written_;
  bool has_new_seeds_;
};

}  // namespace stepgraph::detail::ort
