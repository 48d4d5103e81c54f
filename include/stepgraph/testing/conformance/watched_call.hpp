// One call to a device, made on guarded copies of its tensors.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/testing/conformance/guarded_tensor.hpp"

namespace stepgraph::detail::conformance {

/// What calls are put through, and which check the last failure belongs to.
struct Watch {
  bool barely_aligned = false;
  bool holds_fences = false;
  std::optional<testing::Check> blame{};
};

/// `given` has its tensors on the host. For a device with its own memory, this makes the copies.
class WatchedCall {
  using Check = testing::Check;

 public:
  WatchedCall(const ErasedDevice& device, const Kernel& kernel, MemoryPreference preference,
              Invocation& given, Watch& watch)
      : device_(device),
        kernel_(kernel),
        preference_(preference),
        given_(given),
        request_(given.request.data()),
        watch_(watch) {}

  Status run() {
    Tensors inputs(request_.input_count);
    Tensors outputs(request_.output_count);
    for (u32 i = 0; i < count(inputs); ++i) STEPGRAPH_TRY(take_input(i, inputs[i]));
    for (u32 i = 0; i < count(outputs); ++i) {
      const Binding& output = request_.outputs[i];
      if (output.info == nullptr) continue;
      outputs[i] = &make("output", i, output, has_own_memory());
      if (output.info->fixed) outputs[i]->fix_shape(output.info->rule.sizes);
    }
    STEPGRAPH_TRY(make_scratch());
    STEPGRAPH_TRY(run_until_it_fits(inputs, outputs));
    for (u32 i = 0; i < count(outputs); ++i) {
      if (outputs[i] != nullptr) STEPGRAPH_TRY(give_output(i, *outputs[i]));
    }
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const Result<bool> intact = tensors_[i].margins_are_intact();
      STEPGRAPH_TRY(intact);
      if (!*intact) return broken(Check::bounds, "the device wrote outside ", names_[i]);
    }
    return {};
  }

 private:
  using Tensors = std::vector<GuardedTensor*>;  // Null for one that is left out.

  bool has_own_memory() const { return device_.space() != nullptr; }
  /// All ones is no number, in any real type. The other shows a stray write of that.
  std::byte poison() const { return watch_.barely_aligned ? std::byte{0x5B} : std::byte{0xFF}; }

  template <class... Parts>
  Error broken(Check check, const Parts&... parts) {
    watch_.blame = check;
    return Error(ErrorCode::device_failed, parts...);
  }

  GuardedTensor& make(const char* role, u32 position, const Binding& like, bool on_device) {
    const bool plain = watch_.barely_aligned && !on_device && !*like.slot->pool;
    filler_ = like.info->element;
    names_.emplace_back(concat(role, " ", position, on_device ? ", in its own memory" : ""));
    return tensors_.emplace_back(
        *like.info,
        Guarding{on_device ? &device_ : nullptr, plain ? MemoryPreference() : preference_,
                 watch_.barely_aligned, plain, poison(), filler_});
  }

  Status make_scratch() {
    if (request_.scratch == nullptr) return {};
    static constexpr OperandInfo info{};
    names_.emplace_back("its scratch");
    GuardedTensor& scratch =
        tensors_.emplace_back(info, Guarding{has_own_memory() ? &device_ : nullptr,
                                             preference_ | MemoryPreference{.alignment = 16},
                                             watch_.barely_aligned, false, poison(), filler_});
    scratch.make_scratch(request_.scratch->length);
    scratch_ = &scratch.slot;
    return scratch.arm();
  }

  Status take_input(u32 position, GuardedTensor*& taken) {
    const Binding& input = request_.inputs[position];
    if (input.info == nullptr) return {};
    GuardedTensor& on_host = make("input", position, input, false);
    on_host.fix_shape(input.slot->shape());
    STEPGRAPH_TRY(on_host.arm());
    copy_bytes(on_host.slot.data, input.slot->data, input.slot->length);
    taken = has_own_memory() ? &make("input", position, input, true) : &on_host;
    return has_own_memory() ? copy(true, on_host, *taken) : Status();
  }

  Status give_output(u32 position, GuardedTensor& made) {
    const Binding& output = request_.outputs[position];
    if (!has_own_memory()) return copy_on_host(made.slot, *output.slot);
    GuardedTensor& on_host = make("output", position, output, false);
    STEPGRAPH_TRY(copy(false, made, on_host));
    return copy_on_host(on_host.slot, *output.slot);
  }

  Status copy(bool upload, GuardedTensor& from, GuardedTensor& to) {
    to.fix_shape(from.slot.shape());
    STEPGRAPH_TRY(to.arm());
    const Status status =
        call(device_.copier(upload ? Direction::upload : Direction::download), {&from}, {&to});
    if (status) return {};
    return status.error().with_note(upload ? ", in an upload" : ", in a download");
  }

  /// An output of unknown size starts with no room. One that moves within a device's own memory
  /// can only be guarded afterwards, so then the call is made again.
  Status run_until_it_fits(const Tensors& inputs, const Tensors& outputs) {
    for (u32 i = 0; i < count(outputs); ++i) {
      if (outputs[i] != nullptr && !outputs[i]->slot.info->fixed) outputs[i]->forget_shape();
    }
    for (u32 reruns = 0; reruns <= count(outputs) + 16; ++reruns) {
      for (GuardedTensor* output : outputs) {
        if (output == nullptr) continue;
        STEPGRAPH_TRY(output->arm());
        if (!output->slot.info->fixed) output->forget_shape();
      }
      Status status = call(kernel_, inputs, outputs);
      if (!status && status.error().code() != ErrorCode::output_too_small) return status;
      bool settled = status.has_value();
      for (const GuardedTensor* output : outputs) {
        if (output == nullptr || !status) continue;
        const Status sized = check_output(output->slot);
        if (!sized) return broken(Check::unknown_sizes, sized.error().cause());
        settled = settled && output->is_armed();
      }
      if (settled) return {};
    }
    return broken(Check::unknown_sizes, "the device is never content with its outputs' room");
  }

  static Status read(const Tensors& tensors, std::vector<Bytes>& contents) {
    for (GuardedTensor* tensor : tensors) {
      Result<Bytes> bytes = tensor != nullptr ? tensor->contents() : Bytes();
      STEPGRAPH_TRY(bytes);
      contents.push_back(std::move(*bytes));
    }
    return {};
  }

  /// `otherwise` is followed by the position of the first that differs.
  Status expect(const Tensors& tensors, const std::vector<Bytes>& before, Check check,
                const char* otherwise) {
    std::vector<Bytes> now;
    STEPGRAPH_TRY(read(tensors, now));
    const auto changed = std::mismatch(now.begin(), now.end(), before.begin()).first;
    return changed == now.end() ? Status() : broken(check, otherwise, changed - now.begin());
  }

  Status call(const Kernel& kernel, const Tensors& inputs, const Tensors& outputs) {
    std::vector<Binding> bindings;
    // The library passes no fence to a call with an output of unknown size.
    bool gated = watch_.holds_fences && kernel.fenced;
    for (const Tensors* side : {&inputs, &outputs}) {
      for (GuardedTensor* tensor : *side) {
        bindings.push_back(tensor != nullptr ? Binding{&tensor->slot, tensor->slot.info}
                                             : Binding{&empty_slot(), nullptr});
        if (side == &outputs && tensor != nullptr && !tensor->slot.info->fixed) gated = false;
      }
    }
    Reply reply;
    Invocation invocation{
        kernel.invoke,
        kernel.target,
        given_.op,
        given_.state,
        Request({bindings.data(), bindings.data() + inputs.size(), count(inputs), count(outputs),
                 &kernel == &kernel_ ? scratch_ : nullptr, request_.context}),
        &reply};
    std::vector<Bytes> values;
    STEPGRAPH_TRY(read(inputs, values));
    if (gated) {
      STEPGRAPH_TRY(call_after_failure(invocation, outputs));
      STEPGRAPH_TRY(call_before_inputs(invocation, inputs, values));
    } else {
      STEPGRAPH_TRY(complete(invocation, kernel.fenced));
    }
    return expect(inputs, values, Check::inputs, "the device wrote to input ");
  }

  Status call_after_failure(Invocation& invocation, const Tensors& outputs) {
    std::vector<Bytes> before;
    STEPGRAPH_TRY(read(outputs, before));
    Status status = call_behind_fence(invocation, [] {
      return Status(Error(ErrorCode::device_failed, "the conformance kit failed a fence"));
    });
    if (watch_.blame) return status;
    if (status) return broken(Check::fences, "the call succeeded, though after() failed");
    return expect(outputs, before, Check::fences, "after() failed, but the device wrote output ");
  }

  /// The inputs that are on the host hold garbage until the fence signals.
  Status call_before_inputs(Invocation& invocation, const Tensors& inputs,
                            const std::vector<Bytes>& values) {
    const auto write = [&](bool real) {
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i] == nullptr || !inputs[i]->is_on_host()) continue;
        const Bytes bytes = real ? values[i] : Bytes(values[i].size(), poison());
        copy_bytes(inputs[i]->slot.data, bytes.data(), bytes.size());
      }
      return Status();
    };
    STEPGRAPH_TRY(write(false));
    return call_behind_fence(invocation, [&] { return write(true); });
  }

  /// `open()` gives the outcome of the fence that the call waits for. It runs on another thread, as
  /// a device may block on that fence.
  template <class Open>
  Status call_behind_fence(Invocation& invocation, const Open& open) {
    using std::chrono::milliseconds;
    const FenceSource gate;
    const FenceSource returned;
    const Fence after = gate.fence();
    invocation.request.data().after = &after;
    bool started = false;
    bool early = false;
    std::thread opener([&] {
      if (returned.fence().wait_for(milliseconds(250)) && started) {
        const std::optional<Status> outcome = invocation.reply->fence.wait_for(milliseconds(2));
        early = outcome && outcome->has_value();
      }
      gate.signal(open());
    });
    started = invocation.invoke(invocation);
    returned.signal();
    opener.join();
    Status status = started ? invocation.reply->fence.wait() : invocation.reply->status;
    invocation.request.data().after = nullptr;
    if (early) return broken(Check::fences, "the call's fence signalled before after() did");
    return status;
  }

  const ErasedDevice& device_;
  const Kernel& kernel_;
  MemoryPreference preference_;
  Invocation& given_;
  const RequestData& request_;
  Watch& watch_;
  std::deque<GuardedTensor> tensors_;
  std::vector<std::string> names_;  // For each of those.
  Slot* scratch_ = nullptr;
  ElementType filler_ = ElementType::u8;  // Of the tensor that was made last.
};

}  // namespace stepgraph::detail::conformance
