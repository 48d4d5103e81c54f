// A prepared step: where each of its tensors lives, and one run through its operations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/backends/opencl/lower.hpp"
#include "stepgraph/backends/opencl/recorder.hpp"
#include "stepgraph/compile/planner.hpp"
#include "stepgraph/run/dynamic_temporaries.hpp"

namespace stepgraph::detail::ocl {

inline constexpr u64 alignment = 64;

inline Result<Place> place_of(ConstTensor tensor) {
  if (tensor.length() == 0) return Place{};
  if (tensor.offset() % sizeof(float) != 0 ||
      (tensor.offset() + tensor.length()) / sizeof(float) > most_elements) {
    return Error(ErrorCode::invalid_argument,
                 "a tensor must be at a multiple of 4 bytes, in the first 8 GiB of its buffer");
  }
  return Place{buffer_of(tensor.pool()), to_size(tensor.offset() / sizeof(float))};
}

class Step {
  struct Allocator {
    const Context* context;
    Result<Memory> allocate(u64 bytes, MemoryPreference /*preference*/) const {
      return context->allocate(bytes);
    }
  };
  using Temporaries = DynamicTemporaries<Allocator>;

 public:
  /// One execution's.
  struct State {
    Recorder recorder;
    Temporaries temporaries;
    std::vector<Memory> in_use;  // A block that grows leaves its old buffer to earlier commands.
    std::vector<Shape> shapes;   // For each value.
    std::vector<Place> places;
  };

  static Result<Step> prepare(std::shared_ptr<Context> context, OpStep model) {
    Step step(std::move(context));
    STEPGRAPH_TRY(step.read(model));
    STEPGRAPH_TRY(step.lay_out());
    return step;
  }

  u64 scratch_bytes() const { return bank_bytes_[0]; }

  State make_state() const {
    State state{Recorder(*context_), Temporaries({context_.get()}), {}, {}, {}};
    // Each bank's handle is its number.
    for (const u64 bytes : bank_bytes_) state.temporaries.declare({.length = bytes});
    for (const Value& value : values_) {
      state.shapes.emplace_back(value.home == Home::weight ? value.operand.shape() : ShapeView());
      state.places.push_back({buffer_of(value.weight), 0});
      if (value.home != Home::own_buffer) continue;
      state.temporaries.declare({.first_use = value.first_use,
                                 .end_of_use = value.end_of_use,
                                 .likely_length = value.operand.type().nominal_bytes()});
    }
    return state;
  }

  /// Shapes depend on no tensor's values, so they are all known before anything is queued.
  Result<Fence> run(Request& request, State& state) const {
    STEPGRAPH_TRY(request.check());
    state.in_use.clear();
    const Status recorded = record(request, state);
    std::vector<Command> commands = state.recorder.take();
    STEPGRAPH_TRY(recorded);
    context_->operations += instructions_.size();
    return context_->queue.submit(request, std::move(commands));
  }

 private:
  enum class Home : std::uint8_t { input, output, weight, bank, own_buffer };

  struct Value {
    Operand operand;
    Home home;
    u64 at = 0;  // A position in the request, an offset in its bank, or a temporary's handle.
    u64 first_use = 0;
    u64 end_of_use = 0;
    Memory weight{};
    u32 bank = 0;
  };

  struct Instruction {
    OpView op;
    const Rule* rule;
    std::vector<u32> inputs{};  // Values; `none` for one that is left out.
    u32 result = 0;
  };

  explicit Step(std::shared_ptr<Context> context) : context_(std::move(context)) {}

  /// The inputs come first among the values, and the temporaries in order of first use.
  Status read(OpStep model) {
    std::map<u32, u32> known;
    const auto value_of = [&](Operand operand, Home home, u64 at) {
      const auto [entry, added] = known.try_emplace(operand.id(), count(values_));
      if (added) values_.push_back({operand, home, at, instructions_.size()});
      values_[entry->second].end_of_use = instructions_.size() + 1;
      return entry->second;
    };
    for (std::size_t i = 0; i < model.inputs().size(); ++i)
      value_of(model.inputs()[i], Home::input, i);
    for (std::size_t i = 0; i < model.outputs().size(); ++i)
      value_of(model.outputs()[i], Home::output, i);
    for (const OpView op : model.operations()) {
      STEPGRAPH_TRY(examine(op, context_->hardware, context_->space.largest_allocation()));
      build_routines(op, *context_);
      Instruction instruction{op, rule_for(*op)};
      for (std::size_t i = 0; i < instruction.rule->read_count(op); ++i) {
        instruction.inputs.push_back(op.input(i) ? value_of(op.input(i), Home::weight, 0) : none);
      }
      instruction.result = value_of(op.output(0), Home::own_buffer, 0);
      instructions_.push_back(std::move(instruction));
    }
    for (Value& value : values_) {
      if (value.home != Home::weight) continue;
      Result<Memory> weight = context_->weight(value.operand);
      if (!weight) return weight.error();
      value.weight = std::move(*weight);
    }
    return {};
  }

  /// Temporaries with a bound are packed into banks that can each be allocated. The first is the
  /// scratch, which is a part of the plan's arena.
  Status lay_out() {
    std::vector<Buffer> buffers;
    for (const Value& value : values_) {
      const u64 bytes = value.operand.type().max_bytes().value_or(0);
      buffers.push_back({value.first_use, value.end_of_use,
                         value.home == Home::own_buffer ? bytes : 0, alignment});
    }
    const u64 limit = context_->space.largest_allocation();
    Result<Packing> packing = planner::pack(buffers, {.effort = 1'000'000});
    if (packing && packing->size() > limit) {
      for (Buffer& buffer : buffers) buffer.uses = buffer.upper - buffer.lower;
      const std::vector<u64> banks(max_banks - 1, limit);
      packing = planner::pack(buffers, {.capacity = limit, .effort = 1'000'000, .banks = banks});
    }
    if (!packing) return packing.error();
    bank_bytes_.assign(packing->bank_sizes().begin(), packing->bank_sizes().end());
    while (bank_bytes_.size() > 1 && bank_bytes_.back() == 0) bank_bytes_.pop_back();
    u64 handles = bank_bytes_.size();
    for (std::size_t i = 0; i < values_.size(); ++i) {
      Value& value = values_[i];
      if (buffers[i].size != 0) {
        value.home = Home::bank;
        value.bank = packing->banks()[i];
        value.at = packing->offsets()[i];
      } else if (value.home == Home::own_buffer) {
        value.at = handles++;
      }
    }
    return {};
  }

  Status record(Request& request, State& state) const {
    for (std::size_t i = 0; i < request.input_count(); ++i) {
      const Result<Place> place = place_of(request.input(i));
      if (!place) return place.error();
      state.places[i] = *place;
      state.shapes[i] = request.input(i).shape();
    }
    std::vector<Shape> shapes;
    std::vector<Place> places;
    for (const Instruction& instruction : instructions_) {
      shapes.clear();
      places.clear();
      for (const u32 input : instruction.inputs) {
        shapes.push_back(input != none ? state.shapes[input] : Shape());
        places.push_back(input != none ? state.places[input] : Place());
      }
      const Status status = record(instruction, shapes, places, request, state);
      if (!status) {
        return Error(status.error().code(), instruction.op->type(), ": ", status.error().cause());
      }
    }
    return {};
  }

  Status record(const Instruction& instruction, std::span<const Shape> shapes,
                std::span<const Place> places, Request& request, State& state) const {
    const Result<Lowered> lowered =
        lower(*instruction.rule, {instruction.op, shapes, context_->hardware});
    if (!lowered) return lowered.error();
    const Result<Place> result =
        place_result(values_[instruction.result], lowered->shape, request, state);
    if (!result) return result.error();
    state.shapes[instruction.result] = lowered->shape;
    state.places[instruction.result] = *result;
    for (const Task& task : lowered->tasks) {
      STEPGRAPH_TRY(state.recorder.record(task, places, *result));
    }
    return {};
  }

  static Result<Place> place_result(const Value& value, const Shape& shape, Request& request,
                                    State& state) {
    if (!value.operand.type().allows(shape)) {
      return shape_not_allowed(shape, value.operand.type().rule());
    }
    if (value.home == Home::output) {
      const Result<Tensor> output = request.resize_output(to_size(value.at), shape);
      if (!output) return output.error();
      return place_of(*output);
    }
    const bool is_packed = value.home == Home::bank;
    const std::size_t start = is_packed ? to_size(value.at / sizeof(float)) : 0;
    if (is_packed && value.bank == 0) {
      Result<Place> scratch = place_of(request.scratch());
      if (scratch) scratch->start += start;
      return scratch;
    }
    const Temporaries::Handle handle(is_packed ? value.bank : static_cast<u32>(value.at));
    if (!is_packed) state.temporaries.redeclare(handle, shape.elements() * sizeof(float));
    STEPGRAPH_TRY(state.temporaries.allocate(handle));
    return Place{buffer_of(state.in_use.emplace_back(state.temporaries.lookup(handle))), start};
  }

  std::shared_ptr<Context> context_;
  std::vector<Value> values_;
  std::vector<Instruction> instructions_;
  std::vector<u64> bank_bytes_;
};

}  // namespace stepgraph::detail::ocl
