// Ties tasks to buffers, as commands: launches of the device's own kernels, and calls of CLBlast.
#pragma once

#include <array>
#include <cstddef>
#include <mutex>
#include <span>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "stepgraph/backends/opencl/context.hpp"
#include "stepgraph/backends/opencl/hardware.hpp"

namespace stepgraph::detail::ocl {

/// A tensor's place: a whole buffer and an offset in elements, never a sub-buffer. An empty tensor
/// may have no buffer.
struct Place {
  cl_mem buffer = nullptr;
  std::size_t start = 0;
};

inline clblast::Transpose transposed(bool yes) {
  return yes ? clblast::Transpose::kYes : clblast::Transpose::kNo;
}

struct GemmCall {
  Product p;
  Place a{};
  Place b{};
  Place c{};
  Memory workspace{};

  std::size_t a_pitch() const { return p.transpose_a ? p.m : p.depth; }
  std::size_t b_pitch() const { return p.transpose_b ? p.depth : p.n; }

  Result<std::size_t> workspace_bytes(cl_command_queue queue) const {
    std::size_t bytes = 0;
    STEPGRAPH_TRY(checked(
        clblast::GemmTempBufferSize<float>(
            clblast::Layout::kRowMajor, transposed(p.transpose_a), transposed(p.transpose_b), p.m,
            p.n, p.k, a.start, a_pitch(), b.start, b_pitch(), c.start, p.n, &queue, bytes),
        "CLBlast's GemmTempBufferSize"));
    return bytes;
  }

  Status operator()(cl_command_queue queue, cl_event* event) const {
    if (p.batch.size == 1) {
      return checked(clblast::Gemm(clblast::Layout::kRowMajor, transposed(p.transpose_a),
                                   transposed(p.transpose_b), p.m, p.n, p.k, p.alpha, a.buffer,
                                   a.start, a_pitch(), b.buffer, b.start, b_pitch(), p.beta,
                                   c.buffer, c.start, p.n, &queue, event, buffer_of(workspace)),
                     "CLBlast's Gemm");
    }
    return checked(clblast::GemmStridedBatched(
                       clblast::Layout::kRowMajor, transposed(p.transpose_a),
                       transposed(p.transpose_b), p.m, p.n, p.k, p.alpha, a.buffer, a.start,
                       a_pitch(), p.batch.a_stride, b.buffer, b.start, b_pitch(), p.batch.b_stride,
                       p.beta, c.buffer, c.start, p.n, p.m * p.n, p.batch.size, &queue, event),
                   "CLBlast's GemmStridedBatched");
  }
};

struct ConvgemmCall {
  Convolution task;
  Place input{};
  Place weights{};
  Place result{};

  Status operator()(cl_command_queue queue, cl_event* event) const {
    const auto size = [](i64 value) { return static_cast<std::size_t>(value); };
    const auto& [h, w] = task.window;
    return checked(clblast::Convgemm<float>(
                       clblast::KernelMode::kCrossCorrelation, task.channels, size(h.size),
                       size(w.size), size(h.taps), size(w.taps), size(h.before), size(w.before),
                       size(h.stride), size(w.stride), size(h.dilation), size(w.dilation),
                       task.filters, task.batch, input.buffer, input.start, weights.buffer,
                       weights.start, result.buffer, result.start, &queue, event),
                   "CLBlast's Convgemm");
  }
};

/// Has CLBlast build what `op` may need, so that no run waits for a compiler. A routine builds its
/// program and only then refuses an empty problem; a failure to build comes again in the run.
inline void build_routines(OpView op, const Context& context) {
  const std::scoped_lock lock(clblast_cache_mutex());
  cl_command_queue queue = context.queue.get();
  if (op->is_any_of({"Gemm", "MatMul"})) std::ignore = GemmCall{{0, 0, 0}}(queue, nullptr);
  if (op->is("MatMul") && op.input(1).type().rank() > 2) {
    std::ignore = GemmCall{{.m = 0, .n = 0, .k = 0, .batch = {2}}}(queue, nullptr);
  }
  if (op->is("Conv") && op->get_int("group", 1) == 1 && context.hardware.convgemm_builds) {
    std::ignore = ConvgemmCall{{{}, 0, 0, 0}}(queue, nullptr);
  }
}

struct LaunchCall {
  const KernelObject* object;
  Launch task;
  std::array<Place, 3> places;

  Status operator()(cl_command_queue queue, cl_event* event) const {
    cl_int code = CL_SUCCESS;
    cl_uint next = 0;
    const auto pass = [&](const void* value, std::size_t size) {
      if (code == CL_SUCCESS) code = clSetKernelArg(object->kernel.get(), next++, size, value);
    };
    for (const Place& place : places) {
      const auto start = static_cast<cl_uint>(place.start);
      pass(static_cast<const void*>(&place.buffer), sizeof(cl_mem));
      pass(&start, sizeof start);
    }
    const auto items = static_cast<cl_uint>(task.items);
    pass(&items, sizeof items);
    pass(&task.parameters, sizeof task.parameters);
    STEPGRAPH_TRY(checked(code, "clSetKernelArg"));
    const std::size_t global = to_size(round_up(task.items, object->group_size));
    return checked(clEnqueueNDRangeKernel(queue, object->kernel.get(), 1, nullptr, &global,
                                          &object->group_size, 0, nullptr, event),
                   "clEnqueueNDRangeKernel");
  }
};

/// For one execution. It must stay where it is until its commands have been queued.
class Recorder {
 public:
  explicit Recorder(const Context& context) : context_(&context) {}

  Status record(const Task& task, std::span<const Place> inputs, Place result) {
    return std::visit([&](const auto& held) { return add(held, inputs, result); }, task);
  }

  std::vector<Command> take() { return std::exchange(commands_, {}); }

 private:
  Status add(const Launch& task, std::span<const Place> inputs, Place result) {
    KernelObject& object = kernels_[static_cast<std::size_t>(task.kernel)];
    if (!object.kernel) {
      Result<KernelObject> made = context_->program.make_kernel(task.kernel);
      if (!made) return made.error();
      object = std::move(*made);
    }
    const auto place = [&](u32 input) { return input == the_result ? result : inputs[input]; };
    commands_.emplace_back(LaunchCall{&object, task, {result, place(task.a), place(task.b)}});
    return {};
  }

  Status add(const Convolution& task, std::span<const Place> inputs, Place result) {
    commands_.emplace_back(ConvgemmCall{task, inputs[0], inputs[1], result});
    return {};
  }

  Status add(const Product& task, std::span<const Place> inputs, Place result) {
    GemmCall call{task,
                  {inputs[0].buffer, inputs[0].start + task.a_start},
                  {inputs[1].buffer, inputs[1].start + task.b_start},
                  {result.buffer, result.start + task.result_start}};
    // CLBlast's indirect kernel for a batch ignores the offset and the stride of a matrix that
    // needs no padding, so large matrices go one at a time.
    const bool direct = multiply(task.m * task.n, task.k) < context_->hardware.direct_gemm_below;
    if (task.batch.size > 1 && direct) {
      commands_.emplace_back(call);
      return {};
    }
    call.p.batch = {};
    for (std::size_t index = 0; index < task.batch.size; ++index) {
      STEPGRAPH_TRY(give_workspace(call));
      commands_.emplace_back(call);
      call.a.start += task.batch.a_stride;
      call.b.start += task.batch.b_stride;
      call.c.start += task.m * task.n;
    }
    return {};
  }

  /// Left to itself, CLBlast would allocate in every call, and heed no limit.
  Status give_workspace(GemmCall& call) {
    const Result<std::size_t> bytes = call.workspace_bytes(context_->queue.get());
    if (!bytes) return bytes.error();
    if (*bytes > workspace_.size()) {
      Result<Memory> larger = context_->allocate(*bytes);
      if (!larger) return larger.error();
      workspace_ = std::move(*larger);
    }
    call.workspace = workspace_;
    return {};
  }

  const Context* context_;
  std::array<KernelObject, kernel_names.size()> kernels_;
  Memory workspace_;
  std::vector<Command> commands_;
};

}  // namespace stepgraph::detail::ocl
