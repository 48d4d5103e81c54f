// Collects a program's calls, and tracks where each operand is and who still needs it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "stepgraph/backends/onednn/fused_graph.hpp"
#include "stepgraph/backends/onednn/program.hpp"
#include "stepgraph/backends/onednn/weights.hpp"
#include "stepgraph/compile/planner.hpp"

namespace stepgraph::detail::dnn {

enum class Mode : u8 {
  fast,    // Has guards, and stops at a value that is out of bounds. See bounds.hpp.
  strict,  // Takes any value, and so has loops where oneDNN's kernels need finite ones.
};

inline u64 bytes_of(const Dims& dims) { return static_cast<u64>(product(dims)) * sizeof(float); }

/// What all the programs of a step share. Not thread-safe.
struct Shared {
  dnnl::engine engine;
  PackedWeights weights;
  SharedKernels kernels{};
  /// Whether the step has seen so many shapes that the next should generate as little as it can.
  bool shapes_vary = false;
};

class Builder {
 public:
  Builder(const FusedGraph& graph, Mode mode, Shared& shared)
      : graph_(graph), mode_(mode), shared_(shared) {
    for (const Operand input : graph.inputs()) attributed_.insert(input.id());
  }

  const FusedGraph& graph() const { return graph_; }
  Mode mode() const { return mode_; }
  const dnnl::engine& engine() const { return shared_.engine; }
  PackedWeights& weights() const { return shared_.weights; }
  bool shapes_vary() const { return shared_.shapes_vary; }

  /// `make()` gives the node's kernel, which depends on nothing that is not in `key`.
  template <class Make>
  Kernel shared_kernel(const Node& node, std::vector<i64> key, const Make& make) {
    if (!shapes_vary()) return make();
    key.insert(key.end(), {node.operation.id(), static_cast<i64>(mode_)});
    const auto found = shared_.kernels.find(key);
    if (found != shared_.kernels.end()) return found->second;
    return shared_.kernels.emplace(std::move(key), make()).first->second;
  }

  /// Whether the calls so far have made it.
  bool is_ready(Operand operand) const {
    return operand.is_constant() || values_.contains(operand.id());
  }
  View view(Operand operand) { return value(operand).view; }
  /// The elements of an int64 operand; none if it is left out.
  Dims integers(Operand operand) { return operand ? value(operand).integers : Dims(); }

  void define(Operand operand, const View& view) {
    const u32 uses = graph_.use_count(operand);
    values_[operand.id()] = {view, {}, uses};
    readers_left_[view.region] += uses;
  }
  void define(Operand operand, const Dims& dims, Dims integers) {
    values_[operand.id()] = {dense_view(none, dims, row_major(dims.size())), std::move(integers)};
  }
  /// Notes that one reader is done with it.
  void release(Operand operand) {
    const auto found = values_.find(operand.id());
    if (found == values_.end() || found->second.view.region == none) return;
    --found->second.uses_left;
    --readers_left_[found->second.view.region];
  }

  /// Marks a node as done by another's post-operations.
  void absorb(const Node& node) {
    absorbed_.insert(&node);
    unattributed_.insert(unattributed_.end(), node.outputs.begin(), node.outputs.end());
  }
  bool is_absorbed(const Node& node) const { return absorbed_.contains(&node); }

  /// Notes which operations the calls for this node, and for those that it absorbed, compute.
  void attribute_calls(const Node& node) {
    const Model<onnx::Op>& model = node.operation.model();
    std::vector<u32> operations;
    unattributed_.insert(unattributed_.end(), node.outputs.begin(), node.outputs.end());
    while (!unattributed_.empty()) {
      const Operand operand = unattributed_.back();
      unattributed_.pop_back();
      const u32 id = operand ? model.data().operands[operand.id()].producer : none;
      if (id == none || !attributed_.insert(operand.id()).second) continue;
      operations.push_back(id);
      for (const Operand input : model.operation(id).inputs()) unattributed_.push_back(input);
    }
    std::ranges::sort(operations);
    if (std::exchange(attributed_calls_, program_.calls.size()) != program_.calls.size())
      program_.calls.back().operations = std::move(operations);
  }

  View add_region(const Region& region, const Dims& dims, const Order& order) {
    program_.regions.push_back(region);
    readers_left_.push_back(0);
    return dense_view(count(program_.regions) - 1, dims, order);
  }
  View allocate(const Dims& dims, const Order& order) {
    return add_region({.bytes = bytes_of(dims)}, dims, order);
  }
  /// `data` must outlive the program.
  View refer_to(const void* data, const Dims& dims = {}, float bound = unbounded) {
    return add_region({.place = Region::Place::constant, .data = data, .bound = bound}, dims,
                      row_major(dims.size()));
  }
  View constant(std::vector<float> values, const Dims& dims) {
    const std::vector<float>& kept = program_.constants.emplace_back(std::move(values));
    return refer_to(kept.data(), dims, bound_of(kept));
  }
  View zeros(const Dims& dims) { return broadcast(constant({0}, {}), dims); }

  /// Whether the one reader that `view` is being fetched for may overwrite it.
  bool is_spare(const View& view) const {
    return is_whole_scratch(view) && readers_left_[view.region] <= 1;
  }
  /// Where to write an elementwise result of a view that is dense in `order`.
  View in_place_of(const View& view, const Order& order) {
    return is_spare(view) ? view : allocate(view.dims, order);
  }

  float bound(const View& view) const { return program_.regions[view.region].bound; }
  /// Ends a fast program unless a dense view is within `guarded_bound`. Gives its bound.
  float guard(const View& view) {
    if (mode_ == Mode::strict || bound(view) <= guarded_bound) return bound(view);
    guard(view,
          [size = view.size()](const float* x) { return largest_norm(x, size) <= guarded_bound; });
    Region& region = program_.regions[view.region];
    if (region.bytes == bytes_of(view.dims)) region.bound = guarded_bound;
    return guarded_bound;
  }
  /// Ends the program unless `holds(address)`.
  template <class Test>
  void guard(const View& view, Test holds) {
    program_.calls.push_back(
        {{}, {{DNNL_ARG_SRC, view}}, [holds](float* const* at) { return holds(at[0]); }});
  }
  /// The bound of a dense view, with a guard if it may not be finite.
  float ensure_finite(const View& view) { return is_safe(bound(view)) ? bound(view) : guard(view); }

  /// Calls `loop(source, target)` with the addresses of dense views.
  template <class Body>
  void emit_loop(const View& source, const View& target, float bound, const Body& loop) {
    emit_loop({source, target}, bound, [loop](float* const* at) { loop(at[0], at[1]); });
  }
  /// Calls `loop(addresses)`. The last view is the result.
  template <class Body>
  void emit_loop(const std::vector<View>& views, float bound, const Body& loop) {
    Call& call = program_.calls.emplace_back();
    for (const View& view : views) call.arguments.emplace_back(DNNL_ARG_UNDEF, view);
    call.loop = [loop](float* const* at) {
      loop(at);
      return true;
    };
    program_.regions[views.back().region].bound = bound;
  }

  /// The last argument is the result, and `bound` is that of its whole region.
  void emit(const Kernel& kernel, std::vector<Argument> arguments, float bound) {
    program_.regions[arguments.back().region].bound = bound;
    ++program_.primitives;
    const Descriptor scratchpad = kernel.layout(DNNL_ARG_SCRATCHPAD);
    if (scratchpad.get_size() != 0) {
      const View region = add_region({.bytes = scratchpad.get_size()}, {}, {});
      arguments.emplace_back(DNNL_ARG_SCRATCHPAD, region, scratchpad);
    }
    if (kernel.is_reference) ++program_.reference_kernels;
    program_.calls.push_back({kernel.primitive, std::move(arguments)});
  }

  void copy(View from, View to) {
    if (to.size() == 0) return;
    const Order order = order_of(to);
    from = permuted(from, order);
    to = permuted(to, order);
    collapse({&from, &to});
    const float largest = (std::max)(bound(from), bound(to));
    if (from.strides == Dims{1} && to.strides == Dims{1}) {
      return emit_loop(from, to, largest, [size = to.size()](const float* x, float* y) {
        parallel_ranges(size, size, [&](i64 i, i64 end) { std::copy(x + i, x + end, y + i); });
      });
    }
    if (const std::optional<std::size_t> axis = ragged_axis(from)) {
      const i64 last = from.dims[*axis] - 1;
      copy(sliced(from, *axis, 0, last), sliced(to, *axis, 0, last));
      return copy(sliced(from, *axis, last, 1), sliced(to, *axis, last, 1));
    }
    const Descriptor source = describe(from.dims, from.strides);
    const Descriptor target = describe(to.dims, to.strides);
    emit(dnnl::reorder::primitive_desc(engine(), source, engine(), target, attributes()),
         {{DNNL_ARG_FROM, from, source}, {DNNL_ARG_TO, to, target}}, largest);
  }

  /// `view` itself, or a copy, with no gaps and its axes in `order`.
  View dense(const View& view, const Order& order) {
    if (is_dense(view, order)) return view;
    View result = allocate(view.dims, order);
    copy(view, result);
    return result;
  }
  /// The same for a node's only tensor. Its later readers get the copy too.
  View convert(Operand operand, const Order& order) {
    const View result = dense(view(operand), order);
    Value& held = value(operand);
    readers_left_[held.view.region] -= held.uses_left;
    readers_left_[result.region] += held.uses_left;
    return held.view = result;
  }
  /// A copy of `source`, dense in `order`, with `value` before and after it on each axis.
  View padded(const View& source, const Order& order, const Dims& before, const Dims& after,
              float value) {
    Dims dims = source.dims;
    for (std::size_t axis = 0; axis < dims.size(); ++axis) dims[axis] += before[axis] + after[axis];
    View target = allocate(dims, order);
    const View filler = constant({value}, {});
    View inside = target;
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      const i64 end = before[axis] + source.dims[axis];
      for (const View& border :
           {sliced(inside, axis, 0, before[axis]), sliced(inside, axis, end, after[axis])}) {
        copy(broadcast(filler, border.dims), border);
      }
      inside = sliced(inside, axis, before[axis], source.dims[axis]);
    }
    copy(source, inside);
    return target;
  }
  View reshape(const View& view, const Dims& dims) {
    const std::optional<View> same = reshaped(view, dims);
    return same ? *same : *reshaped(dense(view, row_major(view.rank())), dims);
  }

  Program finish() && {
    for (std::size_t i = 0; i < graph_.outputs().size(); ++i) deliver(i);
    lay_out_scratch();
    return std::move(program_);
  }

 private:
  struct Value {
    View view;
    Dims integers{};
    u32 uses_left = 0;
  };

  Value& value(Operand operand) {
    require(static_cast<bool>(operand), "an input is missing");
    if (operand.is_constant() && !values_.contains(operand.id())) {
      if (has_type(operand, ElementType::i64)) {
        const auto given = operand.values<i64>();
        define(operand, dims_of(operand), {given.begin(), given.end()});
      } else {
        define(operand, refer_to(operand.values().data(), dims_of(operand),
                                 bound_of(operand.values<float>())));
      }
    }
    return values_.at(operand.id());
  }

  bool is_whole_scratch(const View& view) const {
    const Region& region = program_.regions[view.region];
    return region.place == Region::Place::scratch && view.offset == 0 &&
           region.bytes == bytes_of(view.dims) && is_dense(view, order_of(view));
  }

  /// A result that is already laid out as an output is made in the output's own memory.
  void deliver(std::size_t position) {
    const Value& result = value(graph_.outputs()[position]);
    program_.outputs.push_back({result.view.dims, result.integers});
    if (result.view.region == none) return;
    const Order order = row_major(result.view.rank());
    const Region output{.place = Region::Place::output, .position = position};
    if (is_whole_scratch(result.view) && is_dense(result.view, order)) {
      program_.regions[result.view.region] = output;
    } else {
      copy(result.view, add_region(output, result.view.dims, order));
    }
  }

  void lay_out_scratch() {
    std::vector<Buffer> buffers(program_.regions.size());
    for (std::size_t time = 0; time < program_.calls.size(); ++time) {
      for (const Argument& argument : program_.calls[time].arguments) {
        const Region& region = program_.regions[argument.region];
        if (region.place != Region::Place::scratch) continue;
        Buffer& buffer = buffers[argument.region];
        const u64 first = buffer.upper == 0 ? time : buffer.lower;
        buffer = {first, time + 1, round_up(region.bytes, cache_line), cache_line};
      }
    }
    // A new shape waits for this, so the search is kept to about a millisecond.
    const Packing packing = planner::pack(buffers, {.effort = 300'000}).value();
    for (std::size_t index = 0; index < buffers.size(); ++index) {
      Region& region = program_.regions[index];
      if (region.place == Region::Place::scratch)
        region.position = to_size(packing.offsets()[index]);
    }
    program_.scratch_bytes = packing.size();
  }

  const FusedGraph& graph_;
  Mode mode_;
  Shared& shared_;
  Program program_;
  std::unordered_map<u32, Value> values_;
  std::vector<u32> readers_left_;  // For each region, over all its views.
  std::unordered_set<const Node*> absorbed_;
  std::vector<Operand> unattributed_;
  std::unordered_set<u32> attributed_;  // Operands.
  std::size_t attributed_calls_ = 0;
};

}  // namespace stepgraph::detail::dnn
