// Reads PROBLEM.json. docs/cli.md gives the format.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "described_device.hpp"
#include "problem.hpp"
#include "stepgraph/model/model_builder.hpp"

namespace cli {

class ProblemReader {
 public:
  explicit ProblemReader(const Field& file)
      : file_(file), sizes_(file["operand_bytes"]), operands_(sizes_.size()) {}

  Problem read() && {
    std::vector<sg::AnyDevice<ProblemOp>> devices = read_devices(file_["devices"]);
    const Field inputs = file_["inputs"];
    std::vector<bool> on_host(operands_.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::size_t id = id_of(inputs.at(i));
      if (!on_host[id]) operands_[id] = builder_.input(std::to_string(id), type_of(id));
      on_host[id] = true;
    }
    const Field operations = file_["operations"];
    for (std::size_t i = 0; i < operations.size(sg::limits::operations); ++i) add(operations.at(i));
    // An output that is an input, or a repeat, is on the host already and needs no copy.
    const Field outputs = file_["outputs"];
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::size_t id = id_of(outputs.at(i));
      if (!on_host[id]) builder_.output(std::to_string(id), written(outputs.at(i)));
      on_host[id] = true;
    }
    return {accepted(std::move(builder_).finish()), std::move(devices)};
  }

 private:
  struct Answer {
    std::size_t device;
    sg::Support operator()(const Hardware& hardware, sg::OperationView<ProblemOp> op) const {
      const std::optional<sg::Duration> time = op->times[device];
      return time ? sg::costs(hardware.cost_of(*time)) : sg::unsupported("does not run ", op->name);
    }
  };

  std::vector<sg::AnyDevice<ProblemOp>> read_devices(const Field& list) {
    if (list.size(sg::limits::devices) == 0) list.refuse("is empty");
    std::vector<sg::AnyDevice<ProblemOp>> devices;
    for (std::size_t i = 0; i < list.size(); ++i) {
      const Field entry = list.at(i);
      entry.allow_only({"name", "description", "launch_us", "link", "weight_capacity_bytes",
                        "arena_capacity_bytes", "bank_bytes", "watts"});
      const Hardware hardware(entry);
      if (std::ranges::count(names_, hardware.name) != 0) entry.refuse("repeats a name");
      names_.push_back(hardware.name);
      devices.push_back(make_described<ProblemOp>(hardware, Answer{i}));
    }
    return devices;
  }

  std::size_t id_of(const Field& operand) const {
    const std::uint64_t id = operand.whole(sg::limits::operands);
    if (id < operands_.size()) return id;
    operand.refuse("is ", id, ", but operand_bytes has ", operands_.size(), " items");
  }

  sg::TensorType type_of(std::size_t id) const {
    return sg::tensor<std::byte>({sizes_.at(id).whole(sg::limits::tensor_bytes)});
  }

  sg::OperandIndex written(const Field& operand) const {
    const std::size_t id = id_of(operand);
    if (operands_[id] != sg::omitted) return operands_[id];
    operand.refuse("is operand ", id, ", which is no input, and which no earlier operation writes");
  }

  ProblemOp read_op(const Field& entry) const {
    entry.allow_only({"name", "description", "inputs", "outputs", "weight_bytes", "cost_us"});
    ProblemOp op{entry.find("name") ? entry["name"].name() : "operation"};
    if (const auto given = entry.find("weight_bytes")) op.weights = given->whole(1ULL << 48U);
    const Field costs = entry["cost_us"];
    op.times.resize(names_.size());
    for (const std::string& name : costs.keys()) {
      const auto device =
          static_cast<std::size_t>(std::ranges::find(names_, name) - names_.begin());
      if (device == names_.size())
        costs.refuse("names '", name.substr(0, 64), "', which is no device; they are ",
                     comma_list(names_));
      if (const auto time = costs.find(name)) op.times[device] = time->microseconds();
    }
    return op;
  }

  void add(const Field& entry) {
    ProblemOp op = read_op(entry);
    const Field inputs = entry["inputs"];
    const Field outputs = entry["outputs"];
    std::vector<sg::OperandIndex> reads;
    std::vector<sg::OperandIndex> writes;
    for (std::size_t i = 0; i < inputs.size(); ++i) reads.push_back(written(inputs.at(i)));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::size_t id = id_of(outputs.at(i));
      if (operands_[id] != sg::omitted) outputs.at(i).refuse("writes operand ", id, " again");
      operands_[id] = builder_.temporary(type_of(id), std::to_string(id));
      writes.push_back(operands_[id]);
    }
    builder_.add_operation(std::move(op), reads, writes);
  }

  Field file_;
  Field sizes_;
  std::vector<sg::OperandIndex> operands_;
  std::vector<std::string> names_;
  sg::ModelBuilder<ProblemOp> builder_;
};

inline Problem parse_problem(std::string_view content) {
  const nlohmann::json json = parse_json(content);
  return ProblemReader(Field(json)).read();
}

}  // namespace cli
