// A step's primitives for one set of shapes, and one execution's handles for running them.
#pragma once

#include <cstddef>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <oneapi/dnnl/dnnl.hpp>

#include "stepgraph/backends/onednn/kernels.hpp"
#include "stepgraph/backends/onednn/threads.hpp"
#include "stepgraph/backends/onednn/view.hpp"
#include "stepgraph/run/run_control.hpp"

namespace stepgraph::detail::dnn {

inline constexpr u64 cache_line = 64;

using Descriptor = dnnl::memory::desc;

inline Descriptor describe(const Dims& dims, const Dims& strides) {
  return {dims, dnnl::memory::data_type::f32, strides};
}
inline Descriptor describe_dense(const Dims& dims, const Order& order) {
  return describe(dims, dense_strides(dims, order));
}
inline Descriptor describe_rows(const Dims& dims) {
  return describe_dense(dims, row_major(dims.size()));
}
/// Leaves the layout to the primitive.
inline Descriptor describe_any(const Dims& dims) {
  return {dims, dnnl::memory::data_type::f32, dnnl::memory::format_tag::any};
}

/// The scratchpad is the caller's, so any thread may run the primitive, and several at once.
inline dnnl::primitive_attr attributes(const dnnl::post_ops& post_operations = {}) {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  result.set_post_ops(post_operations);
  return result;
}

struct Region {
  enum class Place : u8 { scratch, input, output, constant };

  Place place = Place::scratch;
  u64 bytes = 0;
  std::size_t position = 0;    // An offset in the scratch, or the number of an input or an output.
  const void* data = nullptr;  // Of a constant.
  float bound = 0;             // Of what the calls so far leave in it.
};

struct Argument {
  Argument(int role, const View& view, Descriptor layout = {})
      : name(role), region(view.region), offset(view.offset), descriptor(std::move(layout)) {}

  int name;
  u32 region;
  i64 offset;
  Descriptor descriptor;
};

/// Gets the address of each argument. Only a guard gives false, which ends the program.
using Loop = std::function<bool(float* const*)>;

/// Has a primitive or a loop.
struct Call {
  dnnl::primitive primitive;
  std::vector<Argument> arguments;
  Loop loop{};
  /// Set in the last call that is made for them.
  std::vector<u32> operations{};
};

/// All that a program depends on. See `write_key()`.
using Key = std::vector<i64>;

/// Immutable once built, and shared between executions.
struct Program {
  struct Output {
    Shape shape;
    Dims integers;  // The whole value, if it follows from shapes.
  };

  Key key;
  std::vector<Region> regions;
  std::vector<Call> calls;
  std::vector<Output> outputs;
  std::deque<std::vector<float>> constants;
  u64 scratch_bytes = 0;
  u64 primitives = 0;
  u64 reference_kernels = 0;
};

/// A program with oneDNN's memory objects, which hold addresses and so belong to one execution.
class BoundProgram {
 public:
  BoundProgram(std::shared_ptr<const Program> program, const dnnl::engine& engine)
      : program_(std::move(program)), bases_(program_->regions.size()) {
    for (const Call& call : program_->calls) {
      for (const Argument& argument : call.arguments) {
        memories_.emplace_back(argument.descriptor, engine, nullptr);
        arguments_.push_back({argument.name, memories_.back().get()});
      }
    }
    addresses_.resize(arguments_.size());
  }

  const Program& program() const { return *program_; }

  /// Gives false, with the outputs unfinished, if a guard finds a value out of bounds.
  Result<bool> run(Request& request, void* scratch) {
    for (std::size_t position = 0; position < program_->outputs.size(); ++position) {
      const Program::Output& output = program_->outputs[position];
      STEPGRAPH_TRY(request.resize_output(position, output.shape));
      if (output.integers.empty()) continue;
      std::memcpy(request.output(position).data(), output.integers.data(),
                  output.integers.size() * sizeof(i64));
    }
    if (locate(request, scratch)) bind();
    const dnnl::stream& stream = Team::current()->stream();
    std::size_t first = 0;
    const TimedCall* timer = request.is_profiled() ? &TimedCall::of(request) : nullptr;
    Duration start = timer != nullptr ? timer->elapsed() : Duration();
    for (const Call& call : program_->calls) {
      STEPGRAPH_TRY(request.check());
      if (call.loop) {
        if (!call.loop(addresses_.data() + first)) return false;
      } else {
        const auto given = static_cast<int>(call.arguments.size());
        dnnl::error::wrap_c_api(
            dnnl_primitive_execute(call.primitive.get(), stream.get(), given, &arguments_[first]),
            "oneDNN could not run a primitive");
      }
      first += call.arguments.size();
      if (timer == nullptr || (call.operations.empty() && &call != &program_->calls.back()))
        continue;
      const Duration time =
          Duration::from_picoseconds(timer->elapsed().picoseconds() - start.picoseconds());
      request.report_kernel_time(
          {call.operations.empty() ? "copy to outputs" : "", call.operations, start, time});
      start = timer->elapsed();
    }
    return true;
  }

 private:
  /// Returns whether any region has moved since the last run.
  bool locate(const Request& request, void* scratch) {
    bool moved = false;
    for (std::size_t index = 0; index < bases_.size(); ++index) {
      const Region& region = program_->regions[index];
      const void* base = region.data;
      if (region.place == Region::Place::input) base = request.input(region.position).data();
      if (region.place == Region::Place::output) base = request.output(region.position).data();
      if (region.place == Region::Place::scratch) {
        base = static_cast<std::byte*>(scratch) + region.position;
      }
      moved = std::exchange(bases_[index], base) != base || moved;
    }
    return moved;
  }

  void bind() {
    std::size_t index = 0;
    for (const Call& call : program_->calls) {
      for (const Argument& argument : call.arguments) {
        const float* first = static_cast<const float*>(bases_[argument.region]) + argument.offset;
        addresses_[index] = const_cast<float*>(first);
        if (!call.loop) memories_[index].set_data_handle(addresses_[index]);
        ++index;
      }
    }
  }

  std::shared_ptr<const Program> program_;
  std::vector<const void*> bases_;
  std::vector<float*> addresses_;  // This and the next two: for each argument of each call.
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

}  // namespace stepgraph::detail::dnn
