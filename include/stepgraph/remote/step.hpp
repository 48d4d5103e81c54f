// A step that a driver has prepared, as the client runs it.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "stepgraph/device/prepare_context.hpp"
#include "stepgraph/remote/transfer.hpp"
#include "stepgraph/remote/write_model.hpp"

namespace stepgraph::detail::rpc {

class Step {
 public:
  /// One execution's.
  struct State {
    Handle handle;
    Placer placer{};
    std::vector<std::size_t> outgrown{};  // The outputs that did not fit their places...
    u64 generation = 0;                   // ...and the driver that has them.

    void end_burst() const { handle.session().post(Call::end_burst, handle.id()); }
  };

  static Result<Step> prepare(const std::shared_ptr<Session>& session, EncodedModel model,
                              bool has_control_flow, PrepareContext& context) {
    Step step(session, std::move(model), has_control_flow, context.objective());
    const Result<Session::Turn> turn = session->take_turn();
    if (!turn) return turn.error();
    STEPGRAPH_TRY(step.send(context));
    return step;
  }

  State make_state() const { return {Handle(session().shared_from_this())}; }

  Status run(Request& request, State& state) const {
    Status status = compute(request, state);
    if (status && !state.outgrown.empty()) status = fetch_outgrown(request, state);
    return status ? status : believable(status.error(), request);
  }

 private:
  Step(std::shared_ptr<Session> session, EncodedModel model, bool has_control_flow,
       Objective objective)
      : handle_(std::move(session)),
        model_(std::move(model)),
        has_control_flow_(has_control_flow),
        objective_(objective) {}

  Session& session() const { return handle_.session(); }

  Status send(PrepareContext& context) const {
    Shipment weights;
    STEPGRAPH_TRY(weights.send(session(), model_.weights));
    Writer& out = session().begin(Call::prepare);
    out.number(handle_.id()).choice(objective_).choice(context.is_caching());
    out.blob(context.cached().size() <= most_compiled_bytes ? context.cached() : ByteView());
    out.number(weights.places().size());
    for (const Place place : weights.places()) out.place(place);
    out.raw(model_.bytes);
    Result<Reader> reply = session().exchange();
    if (!reply) return std::move(reply).error();
    const ByteView saved = reply->blob();
    const std::string_view failure = reply->text();
    if (!reply->finished()) return session().nonsense();
    if (!saved.empty()) context.save({saved.begin(), saved.end()});
    if (!failure.empty()) context.fail_to_save(Error(ErrorCode::io, failure.substr(0, 4096)));
    generation_ = session().generation();
    return {};
  }

  /// The run's deadline does not cut this short, or short deadlines would use up every restart.
  Status send_again(const Request& request) const {
    PrepareContext context(objective_, false, {});
    STEPGRAPH_TRY(send(context));
    return request.check();
  }

  Status place(const Request& request, Placer& placer) const {
    placer.clear();
    for (std::size_t i = 0; i < request.input_count(); ++i) {
      STEPGRAPH_TRY(placer.add(session(), request.input(i), request.input(i).length()));
    }
    for (std::size_t i = 0; i < request.output_count(); ++i) {
      const Tensor output = request.output(i);
      const u64 room = output.has_shape() ? output.length() : output.padded_length();
      STEPGRAPH_TRY(placer.add(session(), output, room));
    }
    return placer.make_stage(session());
  }

  Status compute(Request& request, State& state) const {
    const Result<Session::Turn> turn = session().take_turn(&request);
    if (!turn) return turn.error();
    if (generation_ != session().generation()) STEPGRAPH_TRY(send_again(request));
    state.generation = generation_;
    STEPGRAPH_TRY(place(request, state.placer));
    Writer& out = session().begin(Call::run);
    out.number(state.handle.id()).number(handle_.id()).number(request.burst());
    out.choice(request.priority()).duration(request.time_left());
    out.number(request.loop_limits().trips).duration(request.loop_limits().time);
    for (std::size_t i = 0; i < request.input_count(); ++i) {
      const ConstTensor input = request.input(i);
      out.place(state.placer[i]).shape(input.shape());
      if (std::byte* to = state.placer.stand_in(i)) copy_bytes(to, input.data(), input.length());
    }
    for (std::size_t i = 0; i < request.output_count(); ++i) {
      out.place(state.placer[request.input_count() + i]);
    }
    Result<Reader> reply = session().exchange(&request);
    if (!reply) return std::move(reply).error();
    return take_outputs(*reply, request, state);
  }

  /// A reply names no place: a length comes only from a shape that the output's type allows.
  Status take_outputs(Reader& in, Request& request, State& state) const {
    state.outgrown.clear();
    for (std::size_t i = 0; i < request.output_count(); ++i) {
      const Status reported = request.report_output(i, in.shape());
      if (!in) return session().nonsense();
      if (!reported && reported.error().code() != ErrorCode::output_too_small) {
        return session().nonsense(reported.error().cause());
      }
      const std::size_t index = request.input_count() + i;
      if (request.output(i).length() > state.placer[index].length) {
        state.outgrown.push_back(i);
      } else {
        unstage(request.output(i), state.placer.stand_in(index));
      }
    }
    return in.finished() ? Status() : session().nonsense();
  }

  /// The driver has kept what did not fit. So asking again costs a copy rather than a second run,
  /// and repeats no side effect.
  Status fetch_outgrown(Request& request, State& state) const {
    // Between turns, because room in the driver's own memory takes a turn to make.
    for (const std::size_t i : state.outgrown) {
      STEPGRAPH_TRY(request.resize_output(i, Shape(request.output(i).shape())));
    }
    const Result<Session::Turn> turn = session().take_turn(&request);
    if (!turn) return turn.error();
    if (state.generation != session().generation()) {
      return Error(ErrorCode::device_failed, "the driver was lost before it delivered an output");
    }
    state.placer.clear();
    for (const std::size_t i : state.outgrown) {
      STEPGRAPH_TRY(state.placer.add(session(), request.output(i), request.output(i).length()));
    }
    STEPGRAPH_TRY(state.placer.make_stage(session()));
    Writer& out = session().begin(Call::deliver).number(state.handle.id());
    for (std::size_t k = 0; k < state.outgrown.size(); ++k) out.place(state.placer[k]);
    STEPGRAPH_TRY(session().confirm(&request));
    for (std::size_t k = 0; k < state.outgrown.size(); ++k) {
      unstage(request.output(state.outgrown[k]), state.placer.stand_in(k));
    }
    return {};
  }

  static void unstage(Tensor output, const std::byte* stand_in) {
    if (stand_in != nullptr) copy_bytes(output.data(), stand_in, output.length());
  }

  /// Some codes keep the library from falling back, so a driver's word alone is not enough.
  Error believable(const Error& error, const Request& request) const {
    switch (error.code()) {
      case ErrorCode::loop_limit:
        if (has_control_flow_) return error;
        break;
      case ErrorCode::cancelled:
      case ErrorCode::deadline_missed:
        if (const Status run = request.check(); !run) return run.error();
        break;
      case ErrorCode::output_too_small:
      case ErrorCode::busy:
        break;
      default:
        return error;
    }
    return Error(ErrorCode::device_failed, error.cause());
  }

  Handle handle_;
  EncodedModel model_;  // For a driver that has been started again.
  bool has_control_flow_;
  Objective objective_;
  mutable u64 generation_ = 0;  // Of the driver that has it. Guarded by the session's turn.
};

}  // namespace stepgraph::detail::rpc
