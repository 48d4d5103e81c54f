// Checks that a device keeps to its contract, from any test framework. See docs/testing.md.
#pragma once

#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "stepgraph/testing/conformance/examiner.hpp"
#include "stepgraph/testing/conformance_report.hpp"

namespace stepgraph::testing {

/// A small model, all of whose operations the device supports. Equal inputs give equal results.
template <class Op>
struct SampleModel {
  SampleModel(std::string called, Model<Op> sample,
              std::vector<std::vector<SampleInput>> given = {})
      : name(std::move(called)), model(std::move(sample)), runs(std::move(given)) {}

  std::string name;
  Model<Op> model;
  /// For each run, a value for every input. If there are none, the kit makes seeded ones, with
  /// unknown dimensions of 3, 1, 7 and 0, and drops those later sizes that the reference refuses.
  std::vector<std::vector<SampleInput>> runs;
};

/// Runs each sample many times on `device` alone, with no fallback, against `reference` alone.
/// A device that crashes or hangs takes the caller with it.
template <class Op>
ConformanceReport check_conformance(const std::type_identity_t<AnyDevice<Op>>& device,
                                    const std::type_identity_t<AnyDevice<Op>>& reference,
                                    std::vector<SampleModel<Op>> samples,
                                    const ConformanceOptions& options = {}) {
  detail::conformance::Examiner examiner(device.erased(), reference.erased(), options);
  for (SampleModel<Op>& sample : samples) {
    examiner.examine(sample.name,
                     std::make_shared<detail::ErasedModelOf<Op>>(std::move(sample.model)),
                     sample.runs);
  }
  return examiner.report();
}

}  // namespace stepgraph::testing
