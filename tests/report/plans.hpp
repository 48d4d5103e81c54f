// Plans of made-up operations on made-up devices, with no device type in them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/model/model_builder.hpp"
#include "stepgraph/report/plan_view.hpp"
#include "stepgraph/schedule/fit.hpp"

namespace plans {

namespace sg = stepgraph;

struct Op {
  std::string name;
  std::uint64_t weights = 0;
  std::string_view label() const { return name; }
  std::uint64_t weight_bytes() const { return weights; }
};

inline sg::Duration us(double microseconds) {
  return sg::Duration::from_microseconds(microseconds);
}

/// Every operand has 1,000 bytes.
inline sg::Model<Op> chain(const std::vector<Op>& ops, std::string_view input = "x") {
  sg::ModelBuilder<Op> builder;
  sg::OperandIndex last = builder.input(input, sg::f32({250}));
  for (const Op& op : ops) last = builder.add(op, {last}, sg::f32({250}));
  builder.output("y", last);
  return std::move(builder).finish().value();
}

struct Hardware {
  sg::DeviceProfile profile;
  std::map<std::string, double, std::less<>> microseconds;
};

inline Hardware cpu(std::map<std::string, double, std::less<>> microseconds) {
  return {{.name = sg::detail::Text("cpu")}, std::move(microseconds)};
}

/// A launch takes 5 us, and a copy of one operand 10 us.
inline Hardware npu(std::map<std::string, double, std::less<>> microseconds) {
  return {{.name = sg::detail::Text("npu"), .launch = us(5), .link = sg::Link{us(9), 1000}},
          std::move(microseconds)};
}

struct Plan {
  Plan(sg::Model<Op> given, const std::vector<Hardware>& devices) : model(std::move(given)) {
    std::vector<sg::DeviceProfile> profiles;
    for (const Hardware& device : devices) profiles.push_back(device.profile);
    costs = sg::CostTable(model.graph().operation_count(), profiles);
    for (std::uint32_t id = 0; id < costs.operation_count(); ++id) {
      const std::string label(model.graph().operation(id).label());
      for (std::size_t device = 0; device < devices.size(); ++device) {
        const auto& known = devices[device].microseconds;
        if (known.contains(label)) {
          costs.set_cost(id, device, us(known.at(label)));
        } else {
          costs.refuse(id, device, "lacks " + label);
        }
      }
    }
  }

  /// Valid until the next call.
  sg::PlanView view(const sg::ScheduleOptions& options = {}) {
    sg::detail::apply_pins(model.data(), options, costs).value();
    schedule = sg::schedule(model.graph(), costs, options).value();
    return {model.graph(), costs, schedule.view(), options};
  }

  sg::Model<Op> model;
  sg::CostTable costs;
  sg::Schedule schedule;
};

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

}  // namespace plans
