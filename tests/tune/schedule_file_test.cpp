// Saved schedules. schedule_v1.json must load in every later release: never edit it.
#include "stepgraph/tune/schedule_file.hpp"

#include <cstdlib>
#include <random>

#include "support/catch.hpp"
#include "tune/files.hpp"
#include "tune/simulation.hpp"

namespace schedule_file_test {

using namespace simulation;

struct Rig {
  Times times{{'a', 1}, {'b', 1}, {'<', 1}};
  Chip card{.name = "card", .claimed = {{'a', 1000}}, .real = times};
  Chip cpu{.name = "cpu", .claimed = times, .real = times};
  sg::Devices<Op> both{Card{&card}, Stepper{&cpu}};
  Folder folder{};
  fs::path file = folder.path / "schedule.json";

  sg::Result<sg::ExecutionPlan> load(std::string_view text,
                                     const sg::Model<Op>& model = loop("ab")) const {
    write(file, text);
    return sg::load_schedule(sg::Compiler(model, both), file);
  }
};

std::string version_1() {
  const char* const path = std::getenv("STEPGRAPH_SCHEDULE_V1");  // NOLINT(concurrency-mt-unsafe)
  REQUIRE(path != nullptr);
  return read(path);
}

std::string edited(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

bool says(const sg::Result<sg::ExecutionPlan>& plan, std::string_view words) {
  return !plan && plan.error().message().find(words) != std::string::npos;
}

TEST_CASE("a saved schedule loads as it was, whatever the search would find") {
  const Rig rig;
  const sg::ExecutionPlan saved =
      sg::compile(loop("abab"), rig.both, {.schedule = {.placement = sg::Placement::priority}})
          .value();
  REQUIRE(sg::save_schedule(saved, rig.file).has_value());
  const sg::ExecutionPlan loaded =
      sg::load_schedule(sg::Compiler(loop("abab"), rig.both), rig.file).value();
  CHECK(placement(loaded.partition()) == "-10101");
  CHECK(loaded.schedule() == saved.schedule());
  CHECK(result_of(loaded) == 40);
  CHECK(sg::save_schedule(saved, rig.folder.path / "none" / "x").error().code() ==
        sg::ErrorCode::io);
}

TEST_CASE("a schedule of version 1 loads") {
  const Rig rig;
  const sg::ExecutionPlan plan = rig.load(version_1()).value();
  CHECK(placement(plan.partition()) == "-101");
  CHECK(plan.costs().cost(2, 0) ==
        sg::Cost(sg::Duration::from_microseconds(7)).with_microjoules(9));
  CHECK(plan.costs().device(0).link.value_or(sg::Link{}).copy_cost(100).time().microseconds() ==
        31);
  CHECK(result_of(plan) == 40);
}

TEST_CASE("a wrong schedule is refused, with the reason") {
  const Rig rig;
  const std::string good = version_1();
  CHECK(says(rig.load(""), "not JSON"));
  CHECK(says(rig.load("{}"), "not a stepgraph schedule"));
  CHECK(says(rig.load(std::string(400'000, '[') + std::string(400'000, ']')),
             "not a stepgraph schedule"));
  CHECK(says(rig.load(good + std::string(2'000'000, ' ')), "longer than the limit"));
  CHECK(says(rig.load(edited(good, R"("version": 1)", R"("version": 2)")), "its version is 2"));
  CHECK(says(rig.load(edited(good, "card", "gpu")), "device 0 is not card"));
  CHECK(says(rig.load(edited(good, "parts", "steps")), "'parts' is missing"));
  CHECK(says(rig.load(edited(good, "[3]", "[4294967299]")), "must be a whole number"));
  CHECK(says(rig.load(edited(good, "[3]", "[2]")), "does not fit the model"));
  CHECK(says(rig.load(good, chain("ab")), "a model of 4 operations"));
  CHECK(says(rig.load(good, loop("bb")), "cannot be in part 2"));
  CHECK(says(sg::load_schedule(sg::Compiler(loop("ab"), rig.both), rig.folder.path / "none"),
             "cannot read"));
}

TEST_CASE("a loaded schedule may not cut a group") {
  Rig rig;
  rig.card.groups = true;
  CHECK(says(rig.load(version_1()), "cut off from its group"));
}

TEST_CASE("no edit to a schedule's file gives a wrong result") {
  const Rig rig;
  const sg::Model<Op> model = chain("abababab");
  const sg::ExecutionPlan saved =
      sg::compile(model, rig.both, {.schedule = {.placement = sg::Placement::priority}}).value();
  REQUIRE(sg::save_schedule(saved, rig.file).has_value());
  const std::string good = read(rig.file);
  const std::vector<std::string> words{
      "0", "1", "4", "16", "-1", "null", "[]", "{}", "1e99", "\"\"", "18446744073709551615"};
  std::mt19937 random(1);
  int loaded = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string text = good;
    // Most edits go to the offsets and the parts, which come after the costs.
    const std::size_t first = round % 4 == 0 ? 0 : text.find("offsets");
    const std::size_t at =
        text.find_first_of("0123456789", first + (random() % (text.size() - first - 4)));
    text.replace(at, text.find_first_not_of("0123456789", at) - at, words[random() % words.size()]);
    const sg::Result<sg::ExecutionPlan> plan = rig.load(text, model);
    if (!plan) continue;
    INFO(text);
    CHECK(result_of(*plan) == 8);
    ++loaded;
  }
  CHECK(loaded > 100);
  CHECK(loaded < 900);
}

}  // namespace schedule_file_test
