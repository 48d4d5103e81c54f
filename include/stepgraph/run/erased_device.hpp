// A device and a model with their types erased, so that planning and running are not templates.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "stepgraph/device/prepare_context.hpp"
#include "stepgraph/device/request.hpp"
#include "stepgraph/host/fence.hpp"
#include "stepgraph/host/memory_space.hpp"
#include "stepgraph/model/excerpt.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/schedule/needs.hpp"

namespace stepgraph::detail {

struct StepIds {
  std::span<const u32> operations;
  std::span<const u32> inputs;
  std::span<const u32> outputs;
};

class ErasedModel {
 public:
  virtual ~ErasedModel() = default;
  virtual const GraphData& data() const = 0;
  virtual const void* typed() const = 0;
  virtual const void* op(u32 operation) const = 0;
  /// Null if the operations cannot be copied.
  virtual std::shared_ptr<const ErasedModel> excerpt(StepIds step) const = 0;
};

template <class Op>
class ErasedModelOf final : public ErasedModel {
 public:
  explicit ErasedModelOf(Model<Op>&& model) : model_(std::move(model)) {}

  const GraphData& data() const override { return model_.data(); }
  const void* typed() const override { return &model_; }
  const void* op(u32 operation) const override { return &*model_.operation(operation); }
  std::shared_ptr<const ErasedModel> excerpt([[maybe_unused]] StepIds step) const override {
    if constexpr (std::is_copy_constructible_v<Op>) {
      return std::make_shared<ErasedModelOf>(
          extract(StepModel<Op>(model_, step.operations, step.inputs, step.outputs)));
    } else {
      return nullptr;
    }
  }

 private:
  Model<Op> model_;
};

/// Where a call leaves its error, or its fence. Success writes nothing.
struct Reply {
  Status status;
  Fence fence;
};

/// One call, with everything that it needs bound beforehand.
struct Invocation {
  bool (*invoke)(Invocation&) = nullptr;
  const void* target = nullptr;
  const void* op = nullptr;
  void* state = nullptr;
  Request request{RequestData{}};
  Reply* reply = nullptr;
  u32 site = 0;  // Which of the dispatcher's call instructions makes it.
};

/// Something that can be called: a prepared step, a device's `run`, or one of its copies.
struct Kernel {
  bool (*invoke)(Invocation&) = nullptr;
  const void* target = nullptr;
  bool fenced = false;
  Result<std::shared_ptr<void>> (*make_state)(const void* target) = nullptr;
  void (*end_burst)(void* state) = nullptr;
  std::shared_ptr<const void> owner{};
  StepNeeds needs{};
};

enum class Direction : u8 { upload, download, within };

/// Any of these may throw what the device throws.
class ErasedDevice {
 public:
  virtual ~ErasedDevice() = default;
  virtual DeviceProfile profile() const = 0;
  virtual void ask(const ErasedModel& model, std::size_t index, CostTable& costs,
                   PrepareContext& context) const = 0;
  virtual Result<Kernel> prepare(const ErasedModel& model, StepIds step,
                                 PrepareContext& context) const = 0;

  /// Of the outputs of the model's main graph.
  virtual Result<std::vector<TensorType>> infer_output_types(const ErasedModel& /*model*/) const {
    return Error(ErrorCode::unsupported, "the device infers no types");
  }

  /// Null unless the device can hold tensors in its own memory. Only then may the rest be called.
  virtual const MemorySpace* space() const { return nullptr; }
  /// `bank` is `none` for what is no part of an arena.
  virtual Result<Memory> allocate(u64 /*bytes*/, u32 /*bank*/) const { return Memory(); }
  virtual Kernel copier(Direction /*direction*/) const { return {}; }
  virtual u64 stored_size(ElementType /*element*/, ShapeView /*shape*/) const { return 0; }
};

/// Of a call that has just failed.
inline Error take_error(Invocation& call) {
  return std::exchange(call.reply->status, Status()).error();
}

/// Runs a call to its end.
inline Status complete(Invocation& call, bool fenced) {
  call.request.data().after = nullptr;
  if (!call.invoke(call)) return take_error(call);
  return fenced ? std::exchange(call.reply->fence, Fence()).wait() : Status();
}

inline Result<Memory> allocate_on(const ErasedDevice& device, u64 bytes, u32 bank = none) {
  Result<Memory> memory =
      guarded(ErrorCode::device_failed, [&] { return device.allocate(bytes, bank); });
  if (!memory || (device.space()->contains(*memory) && memory->size() >= bytes)) return memory;
  if (!device.space()->contains(*memory)) {
    return Error(ErrorCode::device_failed,
                 "allocate() must give a memory that its device's MemorySpace::adopt() made");
  }
  return Error(ErrorCode::device_failed, "allocate() gave ", memory->size(),
               " bytes, but was asked for ", bytes);
}

inline void point(Slot& slot, const Memory& memory, u64 offset, u64 capacity) {
  slot.data = memory.data() != nullptr ? memory.data() + offset : nullptr;
  slot.pool = &memory;
  slot.offset = memory.offset() + offset;
  slot.capacity = capacity;
}

/// Copies between the host and a device's own memory, outside the schedule, and waits for it.
inline Status transfer(const ErasedDevice& device, bool upload, Slot& from, Slot& to,
                       const RunContext& context) {
  STEPGRAPH_TRY(resize(to, from.shape()));
  const Kernel kernel = device.copier(upload ? Direction::upload : Direction::download);
  const Binding input{&from, from.info};
  const Binding output{&to, to.info};
  Reply reply;
  Invocation call{.invoke = kernel.invoke,
                  .target = kernel.target,
                  .request = Request({&input, &output, 1, 1, nullptr, &context}),
                  .reply = &reply};
  return complete(call, kernel.fenced);
}

}  // namespace stepgraph::detail
