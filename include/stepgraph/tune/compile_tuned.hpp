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

#include "stepgraph/core/config.hpp"
#include "stepgraph/tune/cache/operation_key.hpp"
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

/// `key` has been given the model's `Op`s.
STEPGRAPH_DECL Result<TunedPlan> tune(const Compiler& compiler, const TuningOptions& options,
                                      Hasher& key);

}  // namespace detail::tune

/// For a cache, each operation must show all that it holds: through `std::vector<std::byte>
/// encode() const`, or by being an enum or an empty class, or a `std::variant` of these, or a
/// class that derives from such a variant and adds no data.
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
    return detail::tune::tune(compiler, tuning, key);
  });
}

}  // namespace stepgraph

#ifndef STEPGRAPH_SEPARATE_COMPILATION
#include "stepgraph/tune/impl/compile_tuned.hpp"  // NOLINT(misc-header-include-cycle)
#endif
