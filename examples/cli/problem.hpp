// A placement problem, as an ordinary model and devices.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/model/model.hpp"
#include "stepgraph/run/any_device.hpp"

namespace cli {

namespace sg = stepgraph;

struct ProblemOp {
  std::string name;
  std::uint64_t weights = 0;
  std::vector<std::optional<sg::Duration>> times{};  ///< For each device.

  std::string_view label() const { return name; }
  std::uint64_t weight_bytes() const { return weights; }
};

struct Problem {
  sg::Model<ProblemOp> model;
  std::vector<sg::AnyDevice<ProblemOp>> devices;
};

Problem read_problem(const std::string& path);

}  // namespace cli
