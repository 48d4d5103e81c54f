// A prepared step: its packed weights, and a program for each recent set of shapes.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/lower.hpp"
#include "stepgraph/backends/onednn/threads.hpp"

namespace stepgraph::detail::dnn {

/// What a device and its steps share.
struct Context {
  Context(int thread_count, std::size_t shapes) : threads(thread_count), cached_shapes(shapes) {}

  /// `rests`: whether its workers sleep as soon as it is given back, for another device's sake.
  TeamLease lease(bool rests = true) { return {idle, engine, threads, rests}; }

  /// Asks oneDNN. The layers of a model repeat a few sizes of matrix, so those answers are kept.
  bool has_vectorised_kernel(const Node& node) {
    const TeamLease team = lease();
    if (node.kind != Kind::matmul) return has_vectorised_window(engine, node);
    const std::pair key(matrix_of(node).dims, node.shift.empty());
    const std::scoped_lock lock(mutex);
    if (!products.contains(key)) products[key] = has_vectorised_product(engine, node);
    return products[key];
  }

  const dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  const int threads;
  const std::size_t cached_shapes;
  IdleTeams idle;
  std::mutex mutex;
  std::map<std::pair<Dims, bool>, bool> products;
  std::atomic<u64> programs{0};
  std::atomic<u64> primitives{0};
  std::atomic<u64> reference_primitives{0};
  std::atomic<u64> packed_bytes{0};
  std::atomic<u64> strict_runs{0};
};

/// Moves the item that `matches` to the front of `items`, or puts `make()` there and drops the
/// least recently used beyond `most`.
template <class Item, class Matches, class Make>
Item& most_recent(std::vector<Item>& items, std::size_t most, Matches matches, Make make) {
  auto found = std::ranges::find_if(items, matches);
  if (found == items.end()) {
    Item item = make();
    if (items.size() >= most) items.pop_back();
    found = items.insert(items.end(), std::move(item));
  }
  std::rotate(items.begin(), found, found + 1);
  return items.front();
}

/// A `T` for each mode.
template <class T>
struct ByMode {
  T fast;
  T strict;

  T& operator[](Mode mode) { return mode == Mode::fast ? fast : strict; }
};

/// Thread-safe.
class ProgramCache {
 public:
  ProgramCache(std::shared_ptr<Context> context, OpStep step)
      : context_(std::move(context)),
        graphs_(graphs_of(step)),
        shared_{context_->engine, {context_->engine, graphs_.fast.nodes()}} {}

  Context& context() const { return *context_; }

  std::shared_ptr<const Program> get(Mode mode, const Key& key) {
    const std::scoped_lock lock(mutex_);
    return most_recent(
        programs_[mode], context_->cached_shapes,
        [&](const auto& held) { return held->key == key; }, [&] { return build(mode, key); });
  }

 private:
  /// This many shapes get kernels of their own size.
  static constexpr u64 exact_shapes = 2;

  static ByMode<FusedGraph> graphs_of(OpStep step) {
    FusedGraph plain(step);
    return {plain.folded(), std::move(plain)};
  }

  std::shared_ptr<const Program> build(Mode mode, const Key& key) {
    const u64 packed = shared_.weights.bytes();
    if (shared_.shapes_vary) trim_primitive_cache();
    Program program = build_program(graphs_[mode], mode, shared_, key).value();
    if (mode == Mode::fast && ++shapes_ == exact_shapes) shared_.shapes_vary = true;
    ++context_->programs;
    context_->primitives += program.primitives;
    context_->reference_primitives += program.reference_kernels;
    context_->packed_bytes += shared_.weights.bytes() - packed;
    return std::make_shared<const Program>(std::move(program));
  }

  std::shared_ptr<Context> context_;
  ByMode<FusedGraph> graphs_;
  std::mutex mutex_;
  Shared shared_;
  u64 shapes_ = 0;
  ByMode<std::vector<std::shared_ptr<const Program>>> programs_;
};

class Step {
 public:
  struct State {
    ByMode<std::vector<BoundProgram>> programs{};
    Key key{};
    Memory scratch{};  // Only where the plan could not be told the size.
  };

  Step(const std::shared_ptr<Context>& context, OpStep step, bool is_only_step)
      : cache_(std::make_unique<ProgramCache>(context, step)), is_only_step_(is_only_step) {
    const TeamLease team = context->lease();
    Key key;
    for (const Operand input : step.inputs()) {
      if (!input.type().is_fixed() || has_type(input, ElementType::i64)) return;
      write_key(key, input.shape());
    }
    try {
      scratch_bytes_ = cache_->get(Mode::fast, key)->scratch_bytes;
    } catch (const BadResultAccess& failure) {
      // The shapes of a branch or a loop's body need fit only if it runs, which reports this again.
      const bool nested = step.operations()[0].source().model != SourceModelIndex(0);
      if (!nested || failure.error().code() != ErrorCode::invalid_argument) throw;
    }
  }

  std::uint64_t scratch_bytes() const { return scratch_bytes_; }
  MemoryPreference memory_preference() const { return {.alignment = cache_line}; }
  State make_state() const { return {}; }

  Status run(Request& request, State& state) const {
    return guarded(ErrorCode::device_failed, [&]() -> Status {
      const TeamLease team = cache_->context().lease(!is_only_step_);
      read_key(request, state.key);
      const Result<bool> finished = run_program(Mode::fast, request, state);
      STEPGRAPH_TRY(finished);
      if (*finished) return {};
      ++cache_->context().strict_runs;
      STEPGRAPH_TRY(run_program(Mode::strict, request, state));
      return {};
    });
  }

 private:
  /// An execution's memory objects are larger than their program, and quick to make again.
  static constexpr std::size_t bound_shapes = 8;

  static void read_key(const Request& request, Key& key) {
    key.clear();
    for (std::size_t position = 0; position < request.input_count(); ++position) {
      const ConstTensor input = request.input(position);
      const bool integers = input.element_type() == ElementType::i64;
      write_key(key, input.shape(), integers ? input.values<i64>() : std::span<const i64>());
    }
  }

  Result<bool> run_program(Mode mode, Request& request, State& state) const {
    const Context& context = cache_->context();
    BoundProgram& bound = most_recent(
        state.programs[mode], (std::min)(context.cached_shapes, bound_shapes),
        [&](const BoundProgram& held) { return held.program().key == state.key; },
        [&] { return BoundProgram(cache_->get(mode, state.key), context.engine); });
    const u64 needed = bound.program().scratch_bytes;
    if (needed <= scratch_bytes_) return bound.run(request, request.scratch().data());
    if (needed > state.scratch.size()) {
      state.scratch = {};
      state.scratch = allocate_for_tensors(needed + (needed / 4), cache_line).value();
    }
    return bound.run(request, state.scratch.data());
  }

  std::unique_ptr<ProgramCache> cache_;
  bool is_only_step_;
  u64 scratch_bytes_ = 0;
};

}  // namespace stepgraph::detail::dnn
