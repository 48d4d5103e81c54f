// What a device is told when it prepares a step, or answers for a whole model.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/result.hpp"

namespace stepgraph {

class PrepareContext {
 public:
  PrepareContext() = default;
  PrepareContext(Objective objective, bool caching, std::span<const std::byte> cached,
                 bool only_step = false)
      : objective_(objective), caching_(caching), only_step_(only_step), cached_(cached) {}

  Objective objective() const { return objective_; }
  /// Whether the step is the whole plan, so that no other device waits for the processor.
  bool is_only_step() const { return only_step_; }

  /// Whether what `save()` is given will be kept.
  bool is_caching() const { return caching_; }
  /// What this version of this device saved for this step of this model, intact; or nothing.
  /// Valid until `prepare()` returns. If it will not load, prepare as if there were none.
  std::span<const std::byte> cached() const { return cached_; }
  void save(std::vector<std::byte> compiled) { saved_ = std::move(compiled); }

  /// Tells the user why nothing is saved. The step still runs.
  void fail_to_save(Error cause) { saving_ = std::move(cause); }

  // For the library.
  std::vector<std::byte>& saved() { return saved_; }
  const Status& saving() const { return saving_; }

 private:
  Objective objective_ = Objective::latency;
  bool caching_ = false;
  bool only_step_ = false;
  std::span<const std::byte> cached_;
  std::vector<std::byte> saved_;
  Status saving_;
};

}  // namespace stepgraph
