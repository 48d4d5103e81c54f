// A prepared step: its packed weights, and a program for each recent set of shapes.
#pragma once

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/lower.hpp"

namespace stepgraph::detail::dnn {

/// What a device and its steps share.
struct Context {
  Context(int thread_count, std::size_t shapes) : threads(thread_count), cached_shapes(shapes) {}

  const dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  const int threads;
  const std::size_t cached_shapes;
  std::atomic<u64> programs{0};
  std::atomic<u64> primitives{0};
  std::atomic<u64> reference_primitives{0};
  std::atomic<u64> packed_bytes{0};
};

/// oneDNN reads the calling thread's OpenMP setting, both to make a primitive and to run it.
class ThreadCount {
 public:
  explicit ThreadCount(int threads) : before_(omp_get_max_threads()) {
    omp_set_num_threads(threads);
  }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { omp_set_num_threads(before_); }

 private:
  int before_;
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

/// Thread-safe.
class ProgramCache {
 public:
  ProgramCache(std::shared_ptr<Context> context, const StepModel<onnx::Op>& step)
      : context_(std::move(context)), recipe_(step), weights_(context_->engine, recipe_.nodes()) {}

  const Context& context() const { return *context_; }

  std::shared_ptr<const Program> get(const std::vector<i64>& key) {
    const std::scoped_lock lock(mutex_);
    return most_recent(
        programs_, context_->cached_shapes, [&](const auto& held) { return held->key == key; },
        [&] { return build(key); });
  }

 private:
  std::shared_ptr<const Program> build(const std::vector<i64>& key) {
    const u64 packed = weights_.bytes();
    Program program = build_program(recipe_, context_->engine, weights_, key).value();
    ++context_->programs;
    context_->primitives += program.calls.size();
    context_->reference_primitives += program.reference_kernels;
    context_->packed_bytes += weights_.bytes() - packed;
    return std::make_shared<const Program>(std::move(program));
  }

  std::shared_ptr<Context> context_;
  const Recipe recipe_;
  std::mutex mutex_;
  PackedWeights weights_;
  std::vector<std::shared_ptr<const Program>> programs_;
};

class Step {
 public:
  struct State {
    dnnl::stream stream;
    std::vector<BoundProgram> programs{};
    std::vector<i64> key{};
    Memory scratch{};  // Only where the plan could not be told the size.
  };

  Step(const std::shared_ptr<Context>& context, const StepModel<onnx::Op>& step)
      : cache_(std::make_unique<ProgramCache>(context, step)) {
    std::vector<i64> key;
    for (const Operand input : step.inputs()) {
      if (!input.type().is_fixed() || has_type(input, ElementType::i64)) return;
      write_key(key, input.shape());
    }
    const ThreadCount threads(context->threads);
    scratch_bytes_ = cache_->get(key)->scratch_bytes;
  }

  std::uint64_t scratch_bytes() const { return scratch_bytes_; }
  MemoryPreference memory_preference() const { return {.alignment = cache_line}; }
  State make_state() const { return {dnnl::stream(cache_->context().engine)}; }

  Status run(Request& request, State& state) const {
    return guarded(ErrorCode::device_failed, [&] {
      const ThreadCount threads(cache_->context().threads);
      BoundProgram& bound = find(request, state);
      const u64 needed = bound.program().scratch_bytes;
      if (needed <= scratch_bytes_)
        return bound.run(request, request.scratch().data(), state.stream);
      if (needed > state.scratch.size()) {
        state.scratch = {};
        state.scratch = allocate_for_tensors(needed + (needed / 4), cache_line).value();
      }
      return bound.run(request, state.scratch.data(), state.stream);
    });
  }

 private:
  BoundProgram& find(const Request& request, State& state) const {
    state.key.clear();
    for (std::size_t position = 0; position < request.input_count(); ++position) {
      const ConstTensor input = request.input(position);
      const bool integers = input.element_type() == ElementType::i64;
      write_key(state.key, input.shape(), integers ? input.values<i64>() : std::span<const i64>());
    }
    const Context& context = cache_->context();
    return most_recent(
        state.programs, context.cached_shapes,
        [&](const BoundProgram& bound) { return bound.program().key == state.key; },
        [&] { return BoundProgram(cache_->get(state.key), context.engine); });
  }

  std::unique_ptr<ProgramCache> cache_;
  u64 scratch_bytes_ = 0;
};

}  // namespace stepgraph::detail::dnn
