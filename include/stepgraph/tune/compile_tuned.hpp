// `compile()` with calibration, a cache, or both. Needs the part `cache`. See docs/tuning.md.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "stepgraph/host/processor.hpp"
#include "stepgraph/tune/cache/folder.hpp"
#include "stepgraph/tune/cache/key.hpp"
#include "stepgraph/tune/cache/schedule_format.hpp"
#include "stepgraph/tune/calibrate.hpp"

namespace stepgraph {

struct TuningOptions {
  /// Without it, the devices' estimates are trusted.
  std::optional<CalibrationOptions> calibration{};
  /// A folder, which is made if need be. Whoever can write to it can decide what devices load.
  std::filesystem::path cache{};
};

namespace detail::tune {

struct Tuned {
  bool cache_hit = false;
  std::vector<Trial> trials;
  std::vector<std::string> notes;
};

}  // namespace detail::tune

/// A plan, and how it came about.
class TunedPlan {
 public:
  /// For the library: use `compile_tuned()`.
  TunedPlan(ExecutionPlan made, detail::tune::Tuned story)
      : plan_(std::move(made)), story_(std::move(story)) {}

  ExecutionPlan plan() const { return plan_; }
  /// Whether its schedule came from the cache. Nothing was then searched for or measured.
  bool cache_hit() const { return story_.cache_hit; }
  /// See `Calibration::trials()`.
  std::span<const Trial> trials() const { return story_.trials; }
  /// What went wrong with the cache or the calibration, and cost only time.
  std::span<const std::string> notes() const { return story_.notes; }

 private:
  ExecutionPlan plan_;
  detail::tune::Tuned story_;
};

namespace detail::tune {

class Tuner {
 public:
  Tuner(const Compiler& compiler, const TuningOptions& options)
      : compiler_(compiler), options_(options) {}

  /// `key` has been given the model's `Op`s.
  Result<TunedPlan> compile(Hasher& key) && {
    Vector<Fallback> unasked;
    const Result<CostTable> answers = ask_all(compiler_.input(), unasked);
    STEPGRAPH_TRY(answers);
    if (!options_.cache.empty()) {
      CacheFolder& cache = cache_.emplace(options_.cache, complete(key, *answers), story_.notes);
      std::optional<ExecutionPlan> plan = unasked.empty() ? reuse(cache, *answers) : std::nullopt;
      story_.cache_hit = plan.has_value();
      if (plan) return TunedPlan(std::move(*plan), std::move(story_));
    }
    Result<ExecutionPlan> plan = make(*answers, std::move(unasked));
    STEPGRAPH_TRY(plan);
    return TunedPlan(std::move(*plan), std::move(story_));
  }

 private:
  Digest complete(Hasher& key, const CostTable& answers) const {
    key.add(cache_version, options_.calibration.has_value());
    hash_graph(key, compiler_.graph().data());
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
    auto data = prepare_plan(compiler_.input(), costs, parts,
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

}  // namespace detail::tune

/// For a cache, each operation must show all that it holds: through `std::vector<std::byte>
/// encode() const`, or by being an enum or an empty class, or a `std::variant` of these.
template <class Op>
Result<TunedPlan> compile_tuned(Model<Op> model, const std::type_identity_t<Devices<Op>>& devices,
                                const TuningOptions& tuning, CompileOptions options = {}) {
  return detail::guarded(ErrorCode::device_failed, [&]() -> Result<TunedPlan> {
    detail::tune::Hasher key;
    for (const Op& op : model.ops()) {
      if (tuning.cache.empty() || detail::tune::hash_op(key, op)) continue;
      return Error(
          ErrorCode::invalid_argument, "a model with ", detail::traits_of(op).label,
          " cannot be cached: that operation needs `std::vector<std::byte> encode() const`");
    }
    const Compiler compiler(std::move(model), devices, std::move(options));
    return detail::tune::Tuner(compiler, tuning).compile(key);
  });
}

}  // namespace stepgraph
