// A plan's decisions as JSON. docs/tuning.md has the format; every version stays readable.
#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "stepgraph/compile/compile.hpp"
#include "stepgraph/schedule/validate.hpp"
#include "stepgraph/tune/cache/schedule_migration.hpp"

namespace stepgraph::detail::tune {

using Json = nlohmann::json;

inline constexpr std::string_view schedule_format = "stepgraph schedule";
inline constexpr u64 schedule_version = 1;

/// Several times what any schedule of this model needs, however it is indented.
inline u64 most_schedule_bytes(Graph graph, const CostTable& costs) {
  const u64 items = u64{graph.operation_count()} + graph.operand_count();
  return (u64{1} << 20U) + (256 * items * (costs.device_count() + 1));
}

inline Json to_json(Cost cost) {
  return Json::array({cost.time().picoseconds(), cost.picojoules()});
}

inline Json to_json(const CostTable& costs, u32 device) {
  const DeviceProfile& profile = costs.device(device);
  Json result{{"name", profile.name.view()}, {"launch", to_json(profile.launch)}};
  if (profile.link) {
    result["latency"] = to_json(profile.link->latency);
    result["bytes_per_second"] = saturate(profile.link->bytes_per_microsecond * 1e6);
  }
  Json& each = result["costs"] = Json::array();
  for (u32 id = 0; id < costs.operation_count(); ++id) {
    each.push_back(costs.supports(id, device) ? to_json(costs.cost(id, device)) : Json());
  }
  return result;
}

inline std::string write_schedule(const ExecutionPlan& plan) {
  Json file{{"format", schedule_format}, {"version", schedule_version}};
  Json& devices = file["devices"] = Json::array();
  for (u32 device = 0; device < plan.costs().device_count(); ++device) {
    devices.push_back(to_json(plan.costs(), device));
  }
  for (u32 id = 0; id < plan.graph().operation_count(); ++id) {
    if (plan.graph().data().origin == Origin::built) break;
    file["names"].push_back(saved_name(plan.graph().operation(id)));
  }
  Json& parts = file["parts"] = Json::array();
  for (u32 part = 0; part < plan.partition().size(); ++part) {
    const u32 device = plan.partition().device(part);
    parts.push_back({{"device", device == interpreted ? Json() : Json(device)},
                     {"operations", plan.partition().operations(part)}});
  }
  Json& offsets = file["offsets"] = Json::array();
  for (u32 index = 0; index < plan.schedule().location_count(); ++index) {
    offsets.push_back(plan.schedule().location(index).offset());
    if (plan.schedule().records().banks.size() > plan.costs().space_count())
      file["banks"].push_back(plan.schedule().location(index).bank());
  }
  return file.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

struct SavedSchedule {
  CostTable costs;  // With the file's launches and links.
  std::vector<SavedOperation> operations{};
  Partition parts{};
  std::vector<u64> offsets{};
  std::vector<u32> banks{};
};

/// Keeps the first fault, and goes on with empty values. It neither copies nor descends into a
/// value that it does not expect, so deep nesting costs no stack.
class ScheduleReader {
 public:
  /// `answers` are the devices' own: the file can change a cost, but not what is supported.
  explicit ScheduleReader(const CostTable& answers) : saved_{answers} {}

  Result<SavedSchedule> read(std::span<const std::byte> bytes) && {
    const auto* text = reinterpret_cast<const char*>(bytes.data());
    const Json file = Json::parse(text, text + bytes.size(), nullptr, false);
    if (file.is_discarded())
      return Error(ErrorCode::invalid_argument, "it is not JSON, or is cut short");
    if (!is_text(member(file, "format"), schedule_format)) {
      return Error(ErrorCode::invalid_argument, "it is not a stepgraph schedule");
    }
    const u64 version = number(member(file, "version"), "version");
    if (version != schedule_version) {
      fail("its version is ", version, ", but this release reads version ", schedule_version);
    }
    const Json::array_t& devices = list(file, "devices");
    if (devices.size() != saved_.costs.device_count()) {
      fail("it is for ", devices.size(), " devices, but there are ", saved_.costs.device_count());
    }
    for (u32 device = 0; status_ && device < count(devices); ++device)
      read_device(devices[device], device);
    if (file.contains("names")) read_names(list(file, "names"));
    for (const Json& part : list(file, "parts")) read_part(part);
    for (const Json& offset : list(file, "offsets"))
      saved_.offsets.push_back(number(offset, "an offset"));
    for (const Json& bank : file.contains("banks") ? list(file, "banks") : empty_)
      saved_.banks.push_back(static_cast<u32>(number(bank, "a bank", none)));
    STEPGRAPH_TRY(status_);
    return std::move(saved_);
  }

 private:
  template <class... Parts>
  void fail(const Parts&... parts) {
    if (status_) status_ = Error(ErrorCode::invalid_argument, parts...);
  }

  static bool is_text(const Json& value, std::string_view text) {
    return value.is_string() && value.get_ref<const std::string&>() == text;
  }

  const Json& member(const Json& object, const char* name) {
    if (object.contains(name)) return object[name];
    fail("'", name, "' is missing");
    return null_;
  }

  const Json::array_t& list(const Json& object, const char* name) {
    const Json& value = member(object, name);
    if (value.is_array()) return value.get_ref<const Json::array_t&>();
    fail("'", name, "' must be a list");
    return empty_;
  }

  u64 number(const Json& value, std::string_view what, u64 most = unlimited) {
    if (value.is_number_unsigned() && value.get<u64>() <= most) return value.get<u64>();
    fail(what, " must be a whole number from 0 to ", most);
    return 0;
  }

  Cost cost(const Json& value) {
    if (value.is_array() && value.size() == 2) {
      return {Duration::from_picoseconds(number(value[0], "a time")),
              number(value[1], "an energy")};
    }
    fail("a cost must be [picoseconds, picojoules]");
    return {};
  }

  void read_device(const Json& entry, u32 device) {
    CostTable& costs = saved_.costs;
    DeviceProfile& profile = costs.device(device);
    if (!is_text(member(entry, "name"), profile.name))
      fail("its device ", device, " is not ", profile.name);
    profile.launch = cost(member(entry, "launch"));
    if (profile.link && entry.contains("latency")) {
      profile.link->latency = cost(entry["latency"]);
      const u64 rate = number(member(entry, "bytes_per_second"), "bytes_per_second");
      profile.link->bytes_per_microsecond = static_cast<double>(rate) / 1e6;
    }
    const Json::array_t& each = list(entry, "costs");
    if (device == 0) saved_.operations.resize(each.size());
    if (each.size() != saved_.operations.size())
      fail("its devices' lists of costs differ in length");
    for (u32 id = 0; status_ && id < count(each); ++id) {
      saved_.operations[id].costs.push_back(each[id].is_null() ? std::nullopt
                                                               : std::optional(cost(each[id])));
    }
  }

  void read_names(const Json::array_t& names) {
    if (names.size() != saved_.operations.size()) fail("'names' must have one for each operation");
    for (u32 id = 0; status_ && id < count(names); ++id) {
      if (names[id].is_string()) saved_.operations[id].name = names[id].get<std::string>();
      if (saved_.operations[id].name.empty()) fail("a name must be a text");
    }
  }

  void read_part(const Json& part) {
    const auto index = [&](const Json& value, std::string_view what) {
      return static_cast<u32>(number(value, what, none - 1));
    };
    const Json& device = member(part, "device");
    std::vector<u32> operations;
    for (const Json& id : list(part, "operations")) operations.push_back(index(id, "an operation"));
    saved_.parts.add(device.is_null() ? interpreted : index(device, "a part's device"), operations);
    const u32 chosen = saved_.parts.device(saved_.parts.size() - 1);
    if (chosen != interpreted && chosen >= saved_.costs.device_count())
      fail("there is no device ", chosen);
    for (const u32 id : operations) {
      if (id >= saved_.operations.size()) return fail("there is no operation ", id);
      saved_.operations[id].device = chosen;
    }
  }

  const Json null_;
  const Json::array_t empty_;
  SavedSchedule saved_;
  Status status_;
};

/// No device is asked to prepare part of a group that it claimed.
inline Status check_groups(Graph graph, const SavedSchedule& saved) {
  const Result<Boundaries> found = boundaries_of(graph.data(), saved.costs, saved.parts);
  STEPGRAPH_TRY(found);
  for (u32 group = 0; group < saved.costs.group_count(); ++group) {
    const std::span<const u32> members = saved.costs.group(group);
    for (const u32 id : members) {
      const u32 part = found->part_of[id];
      if (part == none || saved.parts.device(part) != saved.costs.group_device(group)) continue;
      if (std::ranges::all_of(members, [&](u32 other) { return found->part_of[other] == part; }))
        break;
      return bad_partition(graph.data().describe_operation(id), " is cut off from its group");
    }
  }
  return {};
}

/// Whether the file says, to itself, that each device can run what it was given.
inline bool is_consistent(const SavedSchedule& saved) {
  std::size_t listed = 0;
  for (u32 part = 0; part < saved.parts.size(); ++part)
    listed += saved.parts.operations(part).size();
  for (const SavedOperation& each : saved.operations) {
    if (!each.device) continue;
    if (each.device != interpreted && !each.costs[*each.device]) return false;
    --listed;
  }
  return listed == 0 && saved.operations.empty() == (saved.parts.size() == 0);
}

/// Makes `saved` fit the model as this release imports it, if it is that model's. Gives, for each
/// operation, its position in the file, or `none`.
inline Result<std::vector<u32>> fit_to_model(const Compiler& compiler, const CostTable& answers,
                                             SavedSchedule& saved) {
  const Graph graph = compiler.graph();
  const Origin origin = graph.data().origin;
  const bool has_names = !saved.operations.empty() && !saved.operations[0].name.empty();
  const bool same_count = saved.operations.size() == graph.operation_count();
  std::vector<u32> positions(graph.operation_count());
  std::iota(positions.begin(), positions.end(), 0U);
  const auto is_namesake = [&](u32 id) {
    return saved.operations[id].name == saved_name(graph.operation(id));
  };

  const Status fits = same_count ? check_groups(graph, saved)
                                 : Error(ErrorCode::invalid_argument, "it is for a model of ",
                                         saved.operations.size(), " operations, but this one has ",
                                         graph.operation_count());
  const bool is_this_import =
      has_names && same_count && std::ranges::all_of(positions, is_namesake);
  if (fits) return positions;
  if (origin == Origin::built || (!same_count && origin != Origin::inferred) || is_this_import ||
      !is_consistent(saved)) {
    return fits.error();
  }
  if (origin == Origin::inferred) positions = Aligner(saved.operations, graph, answers).align();
  const auto found =
      positions.size() - static_cast<std::size_t>(std::ranges::count(positions, none));
  if (2 * found < (std::min)(positions.size(), saved.operations.size())) return fits.error();
  Result<Partition> parts = partition_as_saved(saved.operations, positions, compiler, answers);
  if (!parts) return parts.error();
  saved.parts = std::move(*parts);
  saved.offsets.clear();
  return positions;
}

inline Result<ExecutionPlan> read_schedule(const Compiler& compiler, const CostTable& answers,
                                           std::span<const std::byte> bytes, StepStore* store) {
  Result<SavedSchedule> saved = ScheduleReader(answers).read(bytes);
  STEPGRAPH_TRY(saved);
  const Result<std::vector<u32>> positions = fit_to_model(compiler, answers, *saved);
  STEPGRAPH_TRY(positions);
  for (u32 id = 0; id < count(*positions); ++id) {
    for (u32 device = 0; device < answers.device_count() && (*positions)[id] != none; ++device) {
      const std::optional<Cost>& cost = saved->operations[(*positions)[id]].costs[device];
      if (cost && answers.supports(id, device)) saved->costs.set_cost(id, device, *cost);
    }
  }
  Result<ExecutionPlan> plan = compiler.prepare(
      saved->costs, saved->parts,
      {.store = store, .known_offsets = saved->offsets, .known_banks = saved->banks});
  if (plan) STEPGRAPH_TRY(validate(plan->graph(), plan->costs(), plan->schedule()));
  return plan;
}

}  // namespace stepgraph::detail::tune
