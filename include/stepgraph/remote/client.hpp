// What the isolated device and the MPI device have in common.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "stepgraph/remote/step.hpp"

namespace stepgraph::detail::rpc {

/// The library asks about one operation at a time, in running order; a driver answers for a whole
/// model. This keeps the answers during one such pass of each thread. Thread-safe.
class AnswerBook {
 public:
  /// `encode()` gives the operation's model as bytes.
  template <class Encode>
  Result<Support> find(Session& session, const GraphData& data, u32 id, const Encode& encode) {
    Pass pass = take_pass();
    // A model may have the address of an earlier one, but a pass never goes back.
    if (pass.data != &data || pass.answers.size() != data.operations.size() ||
        pass.turn_of[id] < pass.next) {
      STEPGRAPH_TRY(begin_pass(session, data, encode(), pass));
    }
    pass.next = pass.turn_of[id] + 1;
    Support answer = pass.answers[id];
    if (pass.next < pass.answers.size()) keep(std::move(pass));
    return answer;
  }

 private:
  static constexpr std::size_t most_passes = 16;

  struct Pass {
    std::thread::id thread = std::this_thread::get_id();
    const GraphData* data = nullptr;
    std::vector<Support> answers{};
    std::vector<u32> turn_of{};
    u32 next = 0;
  };

  Pass take_pass() {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(passes_, std::this_thread::get_id(), &Pass::thread);
    if (found == passes_.end()) return {};
    Pass pass = std::move(*found);
    passes_.erase(found);
    return pass;
  }

  void keep(Pass pass) {
    const std::scoped_lock lock(mutex_);
    if (passes_.size() == most_passes) passes_.erase(passes_.begin());
    passes_.push_back(std::move(pass));
  }

  static Status begin_pass(Session& session, const GraphData& data, const EncodedModel& model,
                           Pass& pass) {
    const Result<Session::Turn> turn = session.take_turn();
    if (!turn) return turn.error();
    session.begin(Call::ask).raw(model.bytes);
    Result<Reader> reply = session.exchange();
    if (!reply) return std::move(reply).error();
    pass.data = &data;
    pass.answers = read_answers(*reply, data);
    if (!reply->finished()) return session.nonsense();
    pass.turn_of.resize(data.operations.size());
    u32 asked = 0;
    for (const GraphRecord& graph : data.graphs) {
      for (const u32 id : graph.order) pass.turn_of[id] = asked++;
    }
    return {};
  }

  std::mutex mutex_;
  std::vector<Pass> passes_;
};

template <remote::Encodable Op>
class Client {
 public:
  Client(std::shared_ptr<Session> session, Text name, Cost round_trip)
      : session_(std::move(session)), name_(std::move(name)), round_trip_(round_trip) {}

  std::string_view name() const { return name_; }
  std::string_view version() const { return session_->profile().version; }
  std::string_view driver_processor() const { return session_->profile().driver_processor; }
  Cost launch_cost() const { return session_->profile().launch + round_trip_; }
  std::uint64_t weight_capacity() const { return session_->profile().weight_capacity; }
  MemoryPreference memory_preference() const {
    return session_->profile().preference |
           MemoryPreference{.shareable = session_->shares_memory()};
  }

  /// A driver's failure is thrown, for the library to record; without exceptions it is a refusal.
  Support supports(OperationView<Op> op) const {
    Result<Support> answer =
        book_->find(*session_, op.model().data(), op.id(), [&] { return write_model(op.model()); });
#ifndef __cpp_exceptions
    if (!answer) return unsupported(answer.error().cause());
#endif
    return std::move(answer).value();
  }
  Support supports_control_flow(OperationView<Op> op) const { return supports(op); }

  Result<Step> prepare(StepModel<Op> step, PrepareContext& context) const {
    bool has_control_flow = false;
    for (const OperationView<Op> op : step.operations()) {
      has_control_flow = has_control_flow || op.kind() != OperationKind::ordinary;
    }
    return Step::prepare(session_, write_model(step), has_control_flow, context);
  }

 protected:
  Session& session() const { return *session_; }

 private:
  std::shared_ptr<Session> session_;
  std::shared_ptr<AnswerBook> book_ = std::make_shared<AnswerBook>();
  Text name_;
  Cost round_trip_;
};

}  // namespace stepgraph::detail::rpc
