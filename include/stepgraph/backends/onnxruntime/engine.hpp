// ONNX Runtime's environment, and how each session gets its threads, its memory and its provider.
#pragma once

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "stepgraph/backends/onnxruntime/input_guard.hpp"
#include "stepgraph/backends/onnxruntime/library.hpp"
#include "stepgraph/backends/onnxruntime/loop_guard.hpp"
#include "stepgraph/backends/onnxruntime/node_edits.hpp"
#include "stepgraph/backends/onnxruntime/provider.hpp"

namespace stepgraph::detail::ort {

/// When a session's idle threads spin. The shared pool cannot be told to stop, so it never starts,
/// and leaves the cores to other devices. The others take a pool of their own. A session that
/// profiles must: a pool that has once been profiled keeps records in every later run.
enum class Spinning : u8 { never, never_in_own_pool, while_running, between_runs };

/// Shared by a device's copies and by its sessions, which must not outlive the environment.
class Engine {
 public:
  Engine(int threads, std::shared_ptr<Ort::Env> env)
      : threads_(threads), env_(env ? std::move(env) : make_env(threads)) {
    guards_.Add(&loop_guard_);
    guards_.Add(&input_guard_);
  }

  /// From now on, sessions are made on that provider. Throws if it cannot start.
  void start(const onnxruntime::Provider& wanted) {
    provider_ = std::make_shared<Provider>(version_, env_, wanted);
  }

  /// One that is `to_edit` is still to be finalised, which checks the whole graph once more.
  Ort::Session load(const std::string& model, Ort::SessionOptions& options, Spinning spinning,
                    bool to_edit = true) const {
    const auto create = [&](const Ort::SessionOptions& with) {
      if (!to_edit) return Ort::Session(*env_, model.data(), model.size(), with);
      return Ort::Session::CreateModelEditorSession(*env_, model.data(), model.size(), with);
    };
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    options.Add(guards_);
    if (provider_) provider_->choice().add_to(options);
    if (!provider_) options.AddConfigEntry("session.use_env_allocators", "1");
    if (spinning == Spinning::never && threads_ != 1 && has_shared_pool_) {
      try {
        Ort::SessionOptions sharing = options.Clone();
        sharing.DisablePerSessionThreads();
        return create(sharing);
      } catch (const Ort::Exception& failure) {
        // A process has one environment, and whoever made it first chose whether it has a pool.
        if (std::string_view(failure.what()).find("GlobalThreadPools") == std::string_view::npos)
          throw;
        has_shared_pool_ = false;
      }
    }
    options.SetIntraOpNumThreads(threads_);
    if (spinning == Spinning::never_in_own_pool) {
      options.AddConfigEntry("session.intra_op.allow_spinning", "0");
    } else if (spinning != Spinning::between_runs) {
      options.AddConfigEntry("session.force_spinning_stop", "1");
    }
    return create(options);
  }

  const std::string& version() const { return *version_; }
  /// Null for the CPU kernels.
  const Provider* provider() const { return provider_.get(); }
  bool has_own_memory() const { return provider_ && provider_->link(); }
  /// To hold while a session is made, run or freed.
  std::unique_lock<std::recursive_mutex> exclusive() const {
    return provider_ ? provider_->exclusive() : std::unique_lock<std::recursive_mutex>();
  }
  Seeds& seeds() const { return seeds_; }
  const OrtMemoryInfo* host() const { return host_; }

 private:
  std::shared_ptr<Ort::Env> make_env(int threads) const {
    Ort::ThreadingOptions pool;
    pool.SetGlobalIntraOpNumThreads(threads).SetGlobalInterOpNumThreads(1).SetGlobalSpinControl(0);
    auto env = std::make_shared<Ort::Env>(pool, ORT_LOGGING_LEVEL_FATAL, "stepgraph");
    env->DisableTelemetryEvents();
    // One arena for all the steps. This fails, harmlessly, if the environment has one already.
    const Ort::Status ignored(Ort::GetApi().CreateAndRegisterAllocator(*env, host_, nullptr));
    return env;
  }

  std::shared_ptr<const std::string> version_ = Library::hold();
  Ort::MemoryInfo host_ = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  int threads_;
  std::shared_ptr<Ort::Env> env_;
  std::shared_ptr<const Provider> provider_;
  LoopGuard loop_guard_;
  InputGuard input_guard_;
  Ort::CustomOpDomain guards_{own_onnx_domain};
  mutable Seeds seeds_;
  mutable std::atomic<bool> has_shared_pool_ = true;
};

}  // namespace stepgraph::detail::ort
