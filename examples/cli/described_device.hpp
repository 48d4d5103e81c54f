// A device that exists only as figures in a JSON file. It can be planned for, but not run.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "json_fields.hpp"
#include "stepgraph/onnx/workload.hpp"
#include "stepgraph/run/any_device.hpp"
#include "stepgraph/schedule/spaces.hpp"

namespace cli {

/// What a device's entry says in either kind of file.
struct Hardware {
  explicit Hardware(const Field& device) : name(device["name"].name()) {
    if (const auto given = device.find("watts")) watts = given->number(0, 1e6);
    if (const auto given = device.find("launch_us")) launch = cost_of(given->microseconds());
    if (const auto given = device.find("weight_capacity_bytes"))
      capacity = given->whole(1ULL << 62U);
    if (const auto given = device.find("arena_capacity_bytes"))
      arena_capacity = given->whole(1ULL << 62U);
    if (const auto given = device.find("bank_bytes")) {
      if (!device.find("link")) given->refuse("is for a device with its own memory, and a 'link'");
      std::vector<std::uint64_t> banks(given->size(sg::detail::most_banks));
      if (banks.empty()) given->refuse("is empty");
      for (std::size_t i = 0; i < banks.size(); ++i) banks[i] = given->at(i).whole(1ULL << 53U);
      space = sg::MemorySpace::with_banks(std::move(banks));
    }
    if (const auto given = device.find("link")) {
      given->allow_only({"latency_us", "bytes_per_us", "watts"});
      const double drawn = given->find("watts") ? (*given)["watts"].number(0, 1e6) : watts;
      const sg::Duration latency = (*given)["latency_us"].microseconds();
      link = sg::Link{sg::Cost(latency).with_microjoules(latency.microseconds() * drawn),
                      (*given)["bytes_per_us"].rate(), drawn};
    }
  }

  sg::Cost cost_of(sg::Duration time) const {
    return sg::Cost(time).with_microjoules(time.microseconds() * watts);
  }

  std::string name;
  double watts = 1;
  sg::Cost launch;
  std::uint64_t capacity = sg::unlimited;
  std::uint64_t arena_capacity = sg::unlimited;
  std::optional<sg::Link> link;
  sg::MemorySpace space;
  std::string version;
};

/// `answer(hardware, operation)` gives its support.
template <class Op, class Answer>
struct Described {
  Hardware hardware;
  Answer answer;

  std::string_view name() const { return hardware.name; }
  std::string_view version() const { return hardware.version; }
  sg::Cost launch_cost() const { return hardware.launch; }
  std::uint64_t weight_capacity() const { return hardware.capacity; }
  std::uint64_t arena_capacity() const { return hardware.arena_capacity; }
  sg::Support supports(sg::OperationView<Op> operation) const {
    return answer(hardware, operation);
  }
  static sg::InPlace in_place(sg::OperationView<Op> /*op*/) { return sg::InPlace::allowed(); }
  sg::Status run(const Op& /*op*/, sg::Request& /*request*/) const {
    return sg::Error(sg::ErrorCode::unsupported, "a described device cannot run");
  }
};

template <class Op, class Answer>
struct DescribedWithLink : Described<Op, Answer> {
  sg::Link link() const { return *this->hardware.link; }
  const sg::MemorySpace& memory_space() const { return this->hardware.space; }
  static sg::Status copy_within(sg::Request& /*request*/) {
    return sg::Error(sg::ErrorCode::unsupported, "a described device cannot run");
  }
};

template <class Op, class Answer>
sg::AnyDevice<Op> make_described(Hardware hardware, Answer answer) {
  Described<Op, Answer> device{std::move(hardware), std::move(answer)};
  if (device.hardware.link) return DescribedWithLink<Op, Answer>{std::move(device)};
  return device;
}

/// Prices an ONNX operation by its arithmetic and its bytes.
class Roofline {
 public:
  explicit Roofline(const Field& device)
      : operations_(names_in(device["operations"])),
        rates_{device["flops_per_us"].rate(), device["bytes_per_us"].rate(), {}} {
    if (const auto given = device.find("operation_us"))
      rates_.per_operation = given->microseconds();
    if (const auto given = device.find("dynamic_shapes")) dynamic_shapes_ = given->flag();
    if (const auto given = device.find("element_types")) {
      element_types_ = names_in(*given);
      Names unknown = element_types_;
      for (int type = 0; unknown && type <= static_cast<int>(sg::ElementType::object); ++type) {
        unknown->erase(std::string(name_of(static_cast<sg::ElementType>(type))));
      }
      if (unknown && !unknown->empty()) {
        given->refuse("has '", *unknown->begin(), "'; types are named like f32, f16, i8 and bool");
      }
    }
  }

  sg::Support operator()(const Hardware& hardware, sg::OperationView<sg::onnx::Op> op) const {
    if (!has(operations_, op->type())) return sg::unsupported("does not run ", op->type());
    for (const sg::Views<sg::Operand> operands : {op.inputs(), op.outputs()}) {
      for (const sg::Operand operand : operands) {
        if (!operand || operand.is_constant()) continue;
        const std::string_view element = name_of(operand.type().element_type());
        if (!has(element_types_, element)) return sg::unsupported("has no ", element, " tensors");
        if (!dynamic_shapes_ && !operand.type().is_fixed()) {
          return sg::unsupported("needs fixed shapes");
        }
      }
    }
    return sg::costs(hardware.cost_of(sg::onnx::workload_of(op).time(rates_)));
  }

 private:
  using Names = std::optional<std::set<std::string, std::less<>>>;  // Nothing for "all".

  static Names names_in(const Field& list) {
    if (list.is("all")) return std::nullopt;
    Names names(std::in_place);
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (list.at(i).is("all")) list.refuse("takes \"all\" in place of a list, not within one");
      names->insert(list.at(i).name());
    }
    return names;
  }
  static bool has(const Names& names, std::string_view name) {
    return !names || names->contains(name);
  }

  Names operations_;
  sg::onnx::Throughput rates_;
  Names element_types_;
  bool dynamic_shapes_ = true;
};

inline sg::AnyDevice<sg::onnx::Op> parse_device(std::string_view content) {
  const nlohmann::json json = parse_json(content);
  const Field device(json);
  device.allow_only({"name", "description", "operations", "element_types", "dynamic_shapes",
                     "flops_per_us", "bytes_per_us", "operation_us", "launch_us", "link",
                     "weight_capacity_bytes", "arena_capacity_bytes", "bank_bytes", "watts"});
  Hardware hardware(device);
  hardware.version =
      text("file ", std::hex, std::hash<std::string>()(json.dump()));  // For a cache's key.
  return make_described<sg::onnx::Op>(std::move(hardware), Roofline(device));
}

}  // namespace cli
