// A device for test operations that can be of any kind, checks every request that it is given, and
// fails on demand.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "stepgraph/run/any_device.hpp"
#include "stepgraph/testing/test_engine.hpp"

namespace stepgraph::detail {

struct TestBase {
  std::shared_ptr<TestEngine> engine;

  std::string_view name() const { return engine->options.name; }
  Cost launch_cost() const { return engine->options.launch; }
  u64 weight_capacity() const { return engine->options.weight_capacity; }
  u64 arena_capacity() const { return engine->options.arena_capacity; }
  Support supports(OperationView<testing::TestOp> operation) const {
    return engine->supports(operation);
  }
};

template <bool Fenced>
struct WithMemory : TestBase {
  std::optional<Link> link() const {
    if (!engine->options.own_memory) return std::nullopt;
    return Link{.latency = Duration::from_microseconds(1)};
  }
  const MemorySpace& memory_space() const { return engine->space; }
  u64 stored_size(ElementType /*element*/, ShapeView shape) const {
    return engine->in_runs.stored_size(shape);
  }
  bool allows_views() const { return engine->options.allows_views; }
  Result<Memory> allocate(u64 bytes) const {
    STEPGRAPH_TRY(engine->attempt(testing::Fault::allocate));
    return engine->in_runs.allocate(bytes);
  }
  auto upload(Request& request) const {
    return engine->launch<Fenced>(request, [&] { return engine->copy(request, false, true); });
  }
  auto download(Request& request) const {
    return engine->launch<Fenced>(request, [&] { return engine->copy(request, true, false); });
  }
};

/// Only a device with fences copies within its memory, so that both ways are tried.
struct CopyingWithin : WithMemory<true> {
  Result<Fence> copy_within(Request& request) const {
    return engine->launch<true>(request, [&] { return engine->copy(request, true, true); });
  }
};

inline Result<TestState> make_test_state(TestEngine& engine) {
  STEPGRAPH_TRY(engine.attempt(testing::Fault::make_state));
  return TestState();
}

template <class Base, bool Fenced>
struct ByOperation : Base {
  MemoryPreference memory_preference() const { return this->engine->options.preference; }
  u64 scratch_bytes(OperationView<testing::TestOp> /*operation*/) const {
    return this->engine->options.scratch_bytes;
  }
  InPlace in_place(OperationView<testing::TestOp> operation) const {
    return this->engine->in_place(*operation);
  }
  Result<TestState> make_state() const { return make_test_state(*this->engine); }
  auto run(const testing::TestOp& op, Request& request, TestState& state) const {
    TestEngine& work = *this->engine;
    return work.launch<Fenced>(request, [&] { return work.run(op, request, state); });
  }
};

template <bool Fenced>
struct TestStep {
  TestEngine* engine;
  StepModel<testing::TestOp> model;

  MemoryPreference memory_preference() const { return engine->options.preference; }
  u64 scratch_bytes() const { return engine->options.scratch_bytes; }
  Result<TestState> make_state() const { return make_test_state(*engine); }
  auto run(Request& request, TestState& state) const {
    return engine->launch<Fenced>(request, [&] { return engine->run(model, request, state); });
  }
};

template <class Base, bool Fenced>
struct ByStep : Base {
  MemoryPreference memory_preference() const {
    return {.alignment = this->engine->options.preference.alignment};
  }
  Support supports_control_flow(OperationView<testing::TestOp> operation) const {
    return this->supports(operation);
  }
  Result<TestStep<Fenced>> prepare(StepModel<testing::TestOp> step, PrepareContext&) const {
    STEPGRAPH_TRY(this->engine->attempt(testing::Fault::prepare));
    return TestStep<Fenced>{this->engine.get(), step};
  }
};

template <bool Fenced>
AnyDevice<testing::TestOp> dress(const std::shared_ptr<TestEngine>& engine) {
  using Own = std::conditional_t<Fenced, CopyingWithin, WithMemory<false>>;
  Own own;
  own.engine = engine;
  if (engine->options.whole_steps) return ByStep<Own, Fenced>{own};
  return ByOperation<Own, Fenced>{own};
}

}  // namespace stepgraph::detail

namespace stepgraph::testing {

/// A handle: copies are the same device. Thread-safe.
class TestDevice {
 public:
  explicit TestDevice(TestDeviceOptions options = {},
                      std::shared_ptr<Witness> witness = std::make_shared<Witness>())
      : engine_(std::make_shared<detail::TestEngine>(std::move(options), std::move(witness))) {}

  /// What `compile()` takes.
  AnyDevice<TestOp> device() const {
    return options().fenced ? detail::dress<true>(engine_) : detail::dress<false>(engine_);
  }

  const TestDeviceOptions& options() const { return engine_->options; }
  Witness& witness() const { return *engine_->witness; }

  /// Replaces any earlier fault.
  void fail(const Fault& fault) const { engine_->set_fault(fault); }
  void recover() const { engine_->set_fault(std::nullopt); }

  std::uint64_t calls(Fault::Site site) const { return engine_->calls[site]; }
  std::uint64_t failures() const { return engine_->failures; }
  /// How often it has reported an output that had too little room.
  std::uint64_t reruns() const { return engine_->reruns; }

  // With its own memory:
  bool holds(const Memory& memory) const { return engine_->space.contains(memory); }

  /// A new memory with `value` in it.
  Memory store(const Value& value) const {
    const std::vector<std::byte> bytes = engine_->in_runs.encode(value);
    Memory memory = engine_->in_runs.allocate(bytes.size());
    std::copy(bytes.begin(), bytes.end(), static_cast<std::byte*>(memory.handle()));
    return memory;
  }

  Value load(const Memory& memory, ElementType element, const Shape& shape) const {
    return engine_->in_runs.decode(
        element, shape, static_cast<const std::byte*>(memory.handle()) + memory.offset());
  }

 private:
  std::shared_ptr<detail::TestEngine> engine_;
};

}  // namespace stepgraph::testing
