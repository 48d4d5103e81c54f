// What kind of device a `TestDevice` is, how it fails, and where it reports.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/memory.hpp"
#include "stepgraph/host/memory_space.hpp"
#include "stepgraph/model/graph.hpp"
#include "stepgraph/testing/dice.hpp"
#include "stepgraph/testing/test_op.hpp"

namespace stepgraph::testing {

struct TestDeviceOptions {
  std::string name = "test";
  std::vector<TestOp::Kind> refuses{};
  Duration cost = Duration::from_microseconds(1);  ///< Of an operation, give or take by its kind.
  Duration launch{};
  std::uint64_t weight_capacity = unlimited;
  MemoryPreference preference{};  ///< With whole steps, only the prepared step states the padding.
  std::uint64_t scratch_bytes = 0;
  bool whole_steps = false;
  bool control_flow = false;  ///< With whole steps, it offers to run an `If` or a `While`.
  bool fuses = false;         ///< It claims other operations along with each `add` that reads them.
  bool reports_sizes = false;  ///< With `report_output()`, in place of `resize_output()`.
  /// In it, a tensor is a header and four bytes for each item, scrambled and in reverse.
  bool own_memory = false;
  std::uint64_t header_bytes = 0;
  bool fenced = false;    ///< Work takes place on two threads of its own, in any order.
  Duration most_delay{};  ///< Between reading the inputs and writing the outputs, at random.
  bool in_place = true;   ///< It consents to run in place, unless it takes whole steps.
  /// Then an operation that cannot run in place may overlap its first input, by `ahead_by()`.
  std::optional<std::uint64_t> lead{};
  std::uint64_t arena_capacity = unlimited;
  /// Its own memory. Devices that are given copies of one share it, and need the same header.
  MemorySpace space = MemorySpace();
  bool allows_views = true;
};

/// A last device, which `is_fallback`, takes every ordinary operation alone.
inline TestDeviceOptions random_device_options(Dice& dice, std::string name, bool is_fallback) {
  const auto power_of_two = [&] {
    return std::uint64_t{1} << (dice.one_in(3) ? 0 : dice.below(9));
  };
  const auto microseconds = [&](int most) {
    return Duration::from_microseconds(dice.between(0, most));
  };
  TestDeviceOptions options{.name = std::move(name),
                            .cost = microseconds(is_fallback ? 40 : 10),
                            .launch = microseconds(5),
                            .preference = {power_of_two(), power_of_two()},
                            .scratch_bytes = dice.one_in(3) ? dice.below(100) : 0,
                            .whole_steps = dice.one_in(2),
                            .control_flow = dice.one_in(2),
                            .reports_sizes = dice.one_in(3),
                            .own_memory = dice.one_in(is_fallback ? 8 : 2),
                            .header_bytes = dice.one_in(2) ? 0U : 8U,
                            .fenced = dice.one_in(6),
                            .most_delay = dice.one_in(8) ? microseconds(30) : Duration(),
                            .in_place = !dice.one_in(4)};
  if (dice.one_in(2)) options.lead = dice.below(24);
  if (dice.one_in(4))
    options.space = MemorySpace::with_banks({dice.below(300), dice.below(300), unlimited});
  if (options.own_memory && dice.one_in(4)) {
    const auto banks = options.space.banks();
    options.space = MemorySpace::without_offsets({banks.begin(), banks.end()});
  }
  options.allows_views = !dice.one_in(4);
  if (is_fallback) return options;
  for (int kind = TestOp::add; kind <= TestOp::shift; ++kind) {
    if (dice.one_in(4)) options.refuses.push_back(static_cast<TestOp::Kind>(kind));
  }
  options.fuses = dice.one_in(4);
  if (dice.one_in(6)) options.weight_capacity = dice.below(60);
  if (options.own_memory && dice.one_in(3)) options.arena_capacity = dice.below(1500);
  return options;
}

struct Fault {
  enum Site : std::uint8_t { prepare, make_state, allocate, run, upload, download };

  /// A run or a copy that fails has had its side effects, and has spoilt its outputs.
  Site site = run;
  std::uint64_t after = 0;  ///< This many calls there succeed first.
  std::uint64_t times = 1;
  bool throws = false;  ///< Where the device's own thread is not the one that fails.
};

/// What the test devices of one plan share. Thread-safe.
class Witness {
 public:
  /// The side effects since the last call.
  Journal take_journal() { return take(journal_); }
  /// What the devices have found wrong with their requests since the last call.
  std::vector<std::string> take_complaints() { return take(complaints_); }

  /// Tensors that start at these addresses, or are in a device's memory with these handles, are the
  /// caller's or the model's, so their alignment and padding are not checked.
  void exempt(std::set<const void*> addresses, Graph graph) {
    for (std::uint32_t id = 0; id < graph.operand_count(); ++id) {
      addresses.insert(graph.operand(id).values().data());
    }
    const std::scoped_lock lock(mutex_);
    exempt_ = std::move(addresses);
  }

  // For the devices.
  bool is_exempt(const void* address) {
    const std::scoped_lock lock(mutex_);
    return exempt_.contains(address);
  }
  void record(const Journal& effects) {
    const std::scoped_lock lock(mutex_);
    journal_.insert(journal_.end(), effects.begin(), effects.end());
  }
  void complain(std::string complaint) {
    const std::scoped_lock lock(mutex_);
    complaints_.push_back(std::move(complaint));
  }

 private:
  template <class T>
  T take(T& held) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(held, {});
  }

  std::mutex mutex_;
  Journal journal_;
  std::vector<std::string> complaints_;
  std::set<const void*> exempt_;
};

}  // namespace stepgraph::testing
