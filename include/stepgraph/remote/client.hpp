// What the isolated device and the MPI device have in common.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/remote/step.hpp"

namespace stepgraph::detail::rpc {

inline Result<std::vector<Support>> ask_driver(Session& session, const GraphData& data,
                                               const EncodedModel& model) {
  if (data.operations.empty()) return std::vector<Support>();
  const Result<Session::Turn> turn = session.take_turn();
  if (!turn) return turn.error();
  session.begin(Call::ask).raw(model.bytes);
  Result<Reader> reply = session.exchange();
  if (!reply) return std::move(reply).error();
  std::vector<Support> answers = read_answers(*reply, data);
  if (!reply->finished()) return session.nonsense();
  return answers;
}

template <remote::Encodable Op>
class Client {
 public:
  Client(std::shared_ptr<Session> session, Text name, Cost round_trip)
      : session_(std::move(session)), name_(std::move(name)), round_trip_(round_trip) {}

  std::string_view name() const { return name_; }
  std::string_view version() const { return session_->profile().version; }
  std::string_view driver_processor() const { return session_->profile().driver_processor; }
  std::string_view driver_type() const { return session_->profile().cpp_type; }
  Cost launch_cost() const { return session_->profile().launch + round_trip_; }
  std::uint64_t weight_capacity() const { return session_->profile().weight_capacity; }
  MemoryPreference memory_preference() const {
    return session_->profile().preference |
           MemoryPreference{.shareable = session_->shares_memory()};
  }

  Result<std::vector<Support>> supports_model(const Model<Op>& model) const {
    return ask_driver(*session_, model.data(), write_model(model));
  }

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
  Text name_;
  Cost round_trip_;
};

}  // namespace stepgraph::detail::rpc
