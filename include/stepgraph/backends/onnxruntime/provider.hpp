// An execution provider that has started: its speed, its memory, and the copies to and from that.
#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/backends/onnxruntime/provider_choice.hpp"
#include "stepgraph/device/tensor.hpp"
#include "stepgraph/host/clock.hpp"
#include "stepgraph/host/memory_space.hpp"

namespace stepgraph::detail::ort {

/// Bytes as ONNX Runtime names them. In a provider's memory, `data` may be a handle.
struct Location {
  const OrtMemoryInfo* memory;
  const void* data;
};

/// The least of a few calls, after one to warm up.
template <class Function>
Duration time_of(const Function& function) {
  function();
  Duration least = Duration::forever();
  for (int i = 0; i < 3; ++i) {
    const Clock::time_point start = Clock::now();
    function();
    least = std::min<Duration>(least, Clock::now() - start);
  }
  return least;
}

/// Thread-safe. Its buffers keep it alive.
class Provider : public std::enable_shared_from_this<Provider> {
 public:
  /// WebGPU rounds its copies up to this.
  static constexpr u64 padding = 16;

  /// Throws if it cannot start. `library` is held as long as the environment.
  Provider(std::shared_ptr<const void> library, std::shared_ptr<Ort::Env> env,
           const onnxruntime::Provider& wanted)
      : library_(std::move(library)), env_(std::move(env)), choice_(*env_, wanted) {
    const auto lock = exclusive();
    start();
    is_accelerator_ = choice_.claims_an_accelerator() && multiplies_fast();
    if (!wanted.own_memory || choice_.memory_info() == nullptr) return;
    allocator_ = env_->GetSharedAllocator(choice_.memory_info());
    if (allocator_ == nullptr) return;
    spare_.emplace(allocate_value(padding));
    link_ = measure_link();
  }
  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;
  ~Provider() {
    const auto lock = exclusive();
    spare_.reset();
    probe_.reset();
  }

  const ProviderChoice& choice() const { return choice_; }
  bool is_accelerator() const { return is_accelerator_; }
  /// Nothing unless tensors stay in its memory.
  const std::optional<Link>& link() const { return link_; }
  /// ONNX Runtime does not say whether a provider's buffers are addresses, so none has offsets.
  const MemorySpace& space() const { return space_; }

  /// To hold around any use of the provider. WebGPU has one command encoder in a process, which
  /// its sessions share without a lock.
  std::unique_lock<std::recursive_mutex> exclusive() const {
    static std::recursive_mutex webgpu;
    return is_webgpu() ? std::unique_lock(webgpu) : std::unique_lock<std::recursive_mutex>();
  }

  Memory allocate(u64 bytes) const {
    const auto lock = exclusive();
    auto value = std::make_shared<Ort::Value>(allocate_value(bytes));
    void* handle = value->GetTensorMutableRawData();
    auto release = [self = shared_from_this(), value = std::move(value)](void*) mutable {
      const auto held = self->exclusive();
      value.reset();
    };
    return space_.adopt(std::shared_ptr<void>(handle, std::move(release)), bytes);
  }

  /// An empty tensor may have no buffer, and ONNX Runtime wants one.
  Location in_own_memory(ConstTensor tensor) const {
    return {choice_.memory_info(),
            tensor.length() != 0 ? tensor.pool().handle() : spare_->GetTensorRawData()};
  }
  Location on_host(const void* data) const { return {host_, data}; }

  void copy(Location from, Location to, u64 bytes) const {
    if (bytes == 0) return;
    const auto lock = exclusive();
    const auto wrap = [length = static_cast<i64>(bytes)](Location place) {
      return Ort::Value::CreateTensor(place.memory, const_cast<void*>(place.data),
                                      static_cast<std::size_t>(length), &length, 1,
                                      ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8);
    };
    const Ort::Value source = wrap(from);
    const Ort::Value target = wrap(to);
    const OrtValue* const read = source;
    OrtValue* const written = target;
    Ort::ThrowOnError(Ort::GetApi().CopyTensors(*env_, &read, &written, nullptr, 1));
  }

  /// After a step. WebGPU only queues its work, and a download waits for all that is queued. That
  /// is put off unless the step is timed, or the queue has grown long.
  void settle(bool is_timed) const {
    if (!is_webgpu() || !link_) return;
    const auto lock = exclusive();
    if (++queued_steps_ < 16 && !is_timed) return;
    queued_steps_ = 0;
    std::array<std::byte, padding> ignored{};
    copy({choice_.memory_info(), spare_->GetTensorRawData()}, on_host(ignored.data()), padding);
  }

 private:
  static constexpr i64 probe_size = 512;

  bool is_webgpu() const { return choice_.name() == "webgpu"; }

  Ort::Value allocate_value(u64 bytes) const {
    const auto length = static_cast<i64>(round_up(std::max<u64>(bytes, 1), padding));
    return Ort::Value::CreateTensor(allocator_, &length, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8);
  }

  /// Squares a matrix.
  static std::string probe_model() {
    ::ONNX_NAMESPACE::ModelProto model;
    model.set_ir_version(8);
    model.add_opset_import()->set_version(13);
    auto& graph = *model.mutable_graph();
    graph.set_name("probe");
    for (auto [info, name] : {std::pair(graph.add_input(), "x"), {graph.add_output(), "y"}}) {
      info->set_name(name);
      auto& type = *info->mutable_type()->mutable_tensor_type();
      type.set_elem_type(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
      for (int axis = 0; axis < 2; ++axis)
        type.mutable_shape()->add_dim()->set_dim_value(probe_size);
    }
    auto& node = *graph.add_node();
    node.set_op_type("MatMul");
    node.add_input("x");
    node.add_input("x");
    node.add_output("y");
    return model.SerializeAsString();
  }

  /// A provider loads its driver with its first session, and may unload it with its last.
  void start() {
    try {
      Ort::SessionOptions options;
      options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
      choice_.add_to(options);
      const std::string model = probe_model();
      probe_.emplace(*env_, model.data(), model.size(), options);
    } catch (const Ort::Exception& failure) {
      throw BadResultAccess(
          Error(ErrorCode::device_failed, choice_.name(),
                " cannot start; check its driver and its options: ", plain_cause(failure.what())));
    }
  }

  /// WebGPU names a GPU that the system has even when it runs on a software adapter. Only WebGPU
  /// is tried, since the others may not take this product. The bar is 25 GFLOP/s, with the copies.
  bool multiplies_fast() {
    if (!is_webgpu()) return true;
    std::vector<float> matrix(probe_size * probe_size);
    const std::array shape{probe_size, probe_size};
    const Ort::Value input =
        Ort::Value::CreateTensor(host_, matrix.data(), matrix.size(), shape.data(), shape.size());
    const std::array names{"x", "y"};
    const Duration time =
        time_of([&] { probe_->Run(Ort::RunOptions(), names.data(), &input, 1, &names[1], 1); });
    return time.microseconds() * 25'000 < 2. * probe_size * probe_size * probe_size;
  }

  /// By round trips, since an upload may return before it is done.
  Link measure_link() const {
    constexpr u64 large = u64{2} << 20U;
    std::vector<std::byte> bytes(large);
    const Ort::Value buffer = allocate_value(large);
    const Location there{choice_.memory_info(), buffer.GetTensorRawData()};
    const auto one_way = [&](u64 length) {
      const Duration both = time_of([&] {
        copy(on_host(bytes.data()), there, length);
        copy(there, on_host(bytes.data()), length);
      });
      return both.microseconds() / 2;
    };
    const double latency = one_way(padding);
    const double whole = one_way(large);
    return {Duration::from_microseconds(latency), large / (std::max)(whole - latency, whole / 2)};
  }

  std::shared_ptr<const void> library_;
  std::shared_ptr<Ort::Env> env_;
  ProviderChoice choice_;
  Ort::MemoryInfo host_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  std::optional<Ort::Session> probe_;
  bool is_accelerator_ = false;
  OrtAllocator* allocator_ = nullptr;
  std::optional<Ort::Value> spare_;
  std::optional<Link> link_;
  MemorySpace space_ = MemorySpace::without_offsets();
  mutable u32 queued_steps_ = 0;
};

}  // namespace stepgraph::detail::ort
