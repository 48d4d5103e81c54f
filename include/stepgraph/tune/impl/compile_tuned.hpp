// Looks in the cache, and calibrates and fills it after a miss.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>

#include "stepgraph/host/cores.hpp"
#include "stepgraph/tune/cache/folder.hpp"
#include "stepgraph/tune/cache/key.hpp"
#include "stepgraph/tune/cache/schedule_format.hpp"
#include "stepgraph/tune/compile_tuned.hpp"  // NOLINT(misc-header-include-cycle)

namespace stepgraph::detail::tune {

class Tuner {
 public:
  Tuner(const Compiler& compiler, const TuningOptions& options)
      : compiler_(compiler), options_(options) {}

  Result<TunedPlan> compile(Hasher& key) && {
    Vector<Fallback> unasked;
    const Result<CostTable> answers = ask(key, unasked);
    STEPGRAPH_TRY(answers);
    if (!options_.cache.empty()) {
      CacheFolder& cache =
          cache_.emplace(options_.cache, complete(key, *answers), *answers, story_.notes);
      std::optional<ExecutionPlan> plan = unasked.empty() ? reuse(cache, *answers) : std::nullopt;
      story_.cache_hit = plan.has_value();
      if (plan) return TunedPlan(std::move(*plan), std::move(story_));
    }
    Result<ExecutionPlan> plan = make(*answers, std::move(unasked));
    STEPGRAPH_TRY(plan);
    return TunedPlan(std::move(*plan), std::move(story_));
  }

 private:
  /// Adds the model to `key`. What a device saves while it answers is kept under a key of its own,
  /// which cannot cover the answers.
  Result<CostTable> ask(Hasher& key, Vector<Fallback>& unasked) {
    if (options_.cache.empty()) return ask_all(compiler_.input(), unasked);
    key.add(cache_version, options_.calibration.has_value());
    hash_graph(key, compiler_.graph().data());
    Vector<DeviceProfile> profiles;
    for (const auto& device : compiler_.input().devices) profiles.push_back(device->profile());
    const CostTable devices(0, profiles);
    Hasher question;
    hash_devices(question.add_all(key.digest()).add_all(describe_processor().view()), devices);
    CacheFolder folder(options_.cache, question.digest(), devices, story_.notes);
    return ask_all(compiler_.input(), unasked, &folder);
  }

  Digest complete(Hasher& key, const CostTable& answers) const {
    hash_devices(key, answers);
    hash_options(key, compiler_.options());
    if (options_.calibration) hash_calibration(key, compiler_.graph(), *options_.calibration);
    key.add_all(describe_processor().view());
    return key.digest();
  }

  std::optional<ExecutionPlan> reuse(CacheFolder& cache, const CostTable& answers) {
    const auto bytes = cache.load_schedule(most_schedule_bytes(compiler_.graph(), answers));
    if (!bytes) return std::nullopt;
    Result<ExecutionPlan> plan = read_schedule(compiler_, answers, *bytes, &cache);
    if (plan) return std::move(*plan);
    story_.notes.push_back("ignored the cached schedule: " + plan.error().message());
    return std::nullopt;
  }

  Result<ExecutionPlan> make(const CostTable& answers, Vector<Fallback> unasked) {
    if (!options_.calibration) {
      const Result<Partition> parts = compiler_.partition(answers);
      STEPGRAPH_TRY(parts);
      return prepare(answers, *parts, std::move(unasked), true);
    }
    const Result<Calibration> found = calibrate(compiler_, answers, *options_.calibration);
    STEPGRAPH_TRY(found);
    story_.trials.assign(found->trials().begin(), found->trials().end());
    story_.notes.insert(story_.notes.end(), found->notes().begin(), found->notes().end());
    const bool by_rule = compiler_.options().schedule.placement != Placement::cost;
    return prepare(found->costs(), found->partition(), std::move(unasked),
                   by_rule || found->is_complete());
  }

  /// A failure may pass, so a schedule that one has shaped is not kept.
  Result<ExecutionPlan> prepare(const CostTable& costs, const Partition& parts,
                                Vector<Fallback> unasked, bool lasting) {
    auto data = prepare_plan(compiler_.input(), costs, &parts,
                             {.store = cache_ ? &*cache_ : nullptr}, std::move(unasked));
    STEPGRAPH_TRY(data);
    ExecutionPlan plan(std::move(*data));
    if (!cache_) return plan;
    if (lasting && plan.fallbacks().empty()) {
      const std::string text = write_schedule(plan);
      cache_->save_schedule(std::as_bytes(std::span(text)));
    } else {
      story_.notes.emplace_back(
          "the schedule was not cached, since a device failed or nothing was measured");
    }
    return plan;
  }

  const Compiler& compiler_;
  const TuningOptions& options_;
  Tuned story_;
  std::optional<CacheFolder> cache_;
};

STEPGRAPH_DECL Result<TunedPlan> tune(const Compiler& compiler, const TuningOptions& options,
                                      Hasher& key) {
  return Tuner(compiler, options).compile(key);
}

}  // namespace stepgraph::detail::tune
