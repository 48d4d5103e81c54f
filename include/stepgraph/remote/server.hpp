// The driver's side of the protocol, for any transport. It trusts no request.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stepgraph/host/cores.hpp"
#include "stepgraph/remote/answers.hpp"
#include "stepgraph/remote/channel.hpp"
#include "stepgraph/remote/served_step.hpp"

namespace stepgraph::detail::rpc {

class Server {
 public:
  template <remote::Encodable Op>
  explicit Server(const AnyDevice<Op>& device, u64 weight_capacity = unlimited)
      : driver_(device.erased()), read_source_(&read_source<Op>), capacity_(weight_capacity) {}

  /// Returns only when the channel fails, or is closed.
  Status serve(Channel& channel) {
    for (Message request;;) {
      Patience patience;
      STEPGRAPH_TRY(channel.receive(request, patience));
      const ByteView reply = answer(request);
      if (reply.empty()) continue;
      if (in_burst_) channel.expect_soon();
      STEPGRAPH_TRY(channel.send(reply, -1, patience));
    }
  }

  /// Empty for a call that has no reply. Valid until the next call.
  ByteView answer(Message& request) {
    Reader in(request.bytes);
    const Call call = in.choice(Call::end_burst);
    const u64 sequence = in.number();
    if (call != Call::deliver) in_burst_ = false;
    out_.clear();
    out_.number(sequence).number(0);
    const Status status =
        guarded(ErrorCode::device_failed, [&] { return dispatch(call, in, request.file); });
    if (call == Call::release || call == Call::end_burst) return {};
    if (status) return out_.view();
    out_.clear();
    out_.number(sequence).number(1 + static_cast<u64>(status.error().code()));
    return out_.text(status.error().message()).view();
  }

 private:
  using ReadSource = Result<std::shared_ptr<const ErasedModel>> (*)(Reader&, const NextWeight&);

  template <class Op>
  static Result<std::shared_ptr<const ErasedModel>> read_source(Reader& in,
                                                                const NextWeight& weights) {
    Result<Model<Op>> model = GraphReader<Op>(in, weights).read();
    if (!model) return std::move(model).error();
    return std::make_shared<ErasedModelOf<Op>>(std::move(*model));
  }

  Status dispatch(Call call, Reader& in, FileDescriptor& file) {
    if (call == Call::hello) return hello(in);
    if (!greeted_) return bad_request();
    switch (call) {
      case Call::ask:
        return ask(in);
      case Call::map:
        return map_pool(in, file);
      case Call::allocate:
        return allocate(in);
      case Call::write:
        return write(in);
      case Call::read:
        return read(in);
      case Call::prepare:
        return prepare(in);
      case Call::run:
        return run(in);
      case Call::release:
        return release(in.number());
      default:
        break;
    }
    const auto execution = executions_.find(in.number());
    if (execution == executions_.end()) return bad_request();
    return call == Call::deliver ? execution->second.deliver(in, pools_)
                                 : execution->second.set_burst(0);
  }

  Status hello(Reader& in) {
    STEPGRAPH_TRY(read_greeting(in, "the client"));
    greeted_ = true;
    DeviceProfile profile = driver_->profile();
    profile.weight_capacity = (std::min)(profile.weight_capacity, capacity_);
    profile.driver_processor.append(describe_processor());
    write_greeting(out_);
    write_profile(out_, profile);
    return {};
  }

  Result<CompileInput> read_job(Reader& in, const NextWeight& weights) const {
    Result<std::shared_ptr<const ErasedModel>> source = read_source_(in, weights);
    if (!source) return std::move(source).error();
    if (!in.finished()) return bad_request();
    // Each step's arena is packed on its own, so each gets a small share of the usual effort.
    const ScheduleOptions schedule{.placement = Placement::priority, .packing_effort = 200'000};
    return CompileInput{std::move(*source), {driver_}, {.schedule = schedule, .fallback = false}};
  }

  /// The weights of the whole model may fit no driver, so zeros stand in for them.
  Status ask(Reader& in) {
    const Result<CompileInput> job =
        read_job(in, [](u64 bytes) { return zero_pages(bytes, false); });
    if (!job) return job.error();
    const Result<CostTable> costs = Compiler(*job).ask();
    if (!costs) return costs.error();
    write_answers(out_, job->data(), *costs);
    return {};
  }

  Status map_pool(Reader& in, FileDescriptor& file) {
    const Place place = in.place();
    const bool writable = in.flag();
    if (!in.finished()) return bad_request();
    const FileDescriptor received = std::move(file);
    return pools_.add(place.pool, map(received.get(), {place.offset, place.length, writable}));
  }

  Status allocate(Reader& in) {
    const u64 id = in.number();
    const u64 bytes = in.number(limits::tensor_bytes);
    return in.finished() ? pools_.add(id, zero_pages(bytes, true)) : bad_request();
  }

  Status write(Reader& in) {
    const u64 pool = in.number();
    const u64 offset = in.number();
    const ByteView bytes = in.blob();
    const Result<HostBuffer> to = pools_.buffer({pool, offset, bytes.size()}, true);
    if (!to || !in.finished()) return bad_request();
    copy_bytes(to->data, bytes.data(), bytes.size());
    return {};
  }

  Status read(Reader& in) {
    const Result<HostBuffer> from = pools_.buffer(in.place(), false);
    if (!from || !in.finished() || from->bytes > chunk_bytes) return bad_request();
    out_.blob({static_cast<const std::byte*>(from->data), static_cast<std::size_t>(from->bytes)});
    return {};
  }

  Status prepare(Reader& in) {
    const u64 id = in.number();
    const Objective objective = in.choice(Objective::throughput);
    const bool caching = in.flag();
    CarriedStore store(in.blob());
    std::vector<Place> places(in.count());
    for (Place& place : places) place = in.place();
    std::size_t taken = 0;
    Result<CompileInput> job = read_job(in, [&](u64 /*bytes*/) {
      return taken < places.size() ? pools_.region(places[taken++]) : bad_request();
    });
    if (!job) return job.error();
    job->is_excerpt = true;
    job->options.schedule.objective = objective;
    const auto plan = prepare_step(*job, caching ? &store : nullptr);
    if (!plan) return plan.error();
    steps_[id] = *plan;
    out_.blob(store.saved()).text(store.failure());
    return {};
  }

  Status run(Reader& in) {
    const u64 id = in.number();
    const auto step = steps_.find(in.number());
    if (step == steps_.end()) return bad_request();
    const u64 burst = in.number();
    in_burst_ = burst != 0;
    return executions_.try_emplace(id, step->second).first->second.run(in, burst, pools_, out_);
  }

  /// What was made before a restart is unknown here, which is no error.
  Status release(u64 id) {
    executions_.erase(id);
    steps_.erase(id);
    pools_.release(id);
    return {};
  }

  std::shared_ptr<const ErasedDevice> driver_;
  ReadSource read_source_;
  u64 capacity_;
  Pools pools_;
  std::unordered_map<u64, std::shared_ptr<const PlanData>> steps_;
  std::unordered_map<u64, ServedExecution> executions_;
  Writer out_;
  bool greeted_ = false;
  bool in_burst_ = false;
};

}  // namespace stepgraph::detail::rpc
