#include "stepgraph/report/json.hpp"

#include <nlohmann/json.hpp>

#include "report/plans.hpp"
#include "stepgraph/report/explain.hpp"
#include "stepgraph/report/html.hpp"
#include "support/catch.hpp"

namespace json_test {

using namespace plans;
using Json = nlohmann::ordered_json;

Plan split(const std::string& last) {
  return {chain({{"Conv"}, {last}}), {npu({{"Conv", 10}}), cpu({{"Conv", 100}, {last, 2}})}};
}

TEST_CASE("plan JSON: steps, totals and reasons") {
  Plan plan = split("Erf");
  const Json json = sg::plan_json(plan.view());
  REQUIRE(json["steps"].size() == 4);
  CHECK(json["steps"][0]["kind"] == "copy");
  CHECK(json["steps"][0]["to"] == "npu");
  CHECK(json["steps"][0]["bytes"] == 1000);
  CHECK(json["steps"][3]["kind"] == "execute");
  CHECK(json["steps"][3]["device"] == "cpu");
  CHECK(json["steps"][3]["operations"] == Json::array({1}));
  CHECK(json["steps"][3]["after"] == Json::array({2}));
  CHECK(json["estimated_us"] == 10 + 5 + 10 + 10 + 2);
  CHECK(json["latency_us"] == 37);
  CHECK(json["period_us"] == 35);
  CHECK(json["steps"][3]["start_us"] == 35);
  CHECK(json["objective"] == "sum");
  CHECK(json["dynamic_temporaries"] == 0);
  CHECK(json["operations"][1] ==
        Json{{"type", "Erf"}, {"name", ""}, {"source_model", 0}, {"index", 1}});
  CHECK(json["lower_bound"] == 37);
  CHECK(json["bottleneck"] == Json{{"device", "npu"}, {"link", true}, {"cost", 20}});
  CHECK(json["arena_lower_bound_bytes"] == 1000);
  CHECK(json["devices"][0]["copying"] == 20);
  CHECK(json["reasons"][0]["others"][0]["cause"] == "slower");
  CHECK(json["reasons"][0]["others"][0]["cost"] == 100);
  CHECK(json["reasons"][1]["others"][0]["cause"] == "unsupported");
}

TEST_CASE("plan HTML: names reach the page as data, and it loads nothing") {
  const std::string hostile = "</script><!--<img src=x>\xff";
  Plan plan = split(hostile);
  const std::vector<sg::Timing> timings{{3, 1, us(7), us(2)}, {99}};
  const std::string page = sg::plan_html(plan.view(), {.title = hostile, .timings = timings});
  for (const char* part : {"<img", "<!--", "innerHTML", "href=", "https:"}) CHECK(!has(page, part));
  const std::string_view opening = "application/json\">";
  const std::size_t first = page.find(opening) + opening.size();
  const Json data = Json::parse(page.substr(first, page.find('<', first) - first));
  CHECK(data["title"] == "</script><!--<img src=x>\xEF\xBF\xBD");
  CHECK(data["operations"][1][2] == data["title"]);
  CHECK(data["operations"][1][4] == Json::array({0}));
  CHECK(data["measured"] == Json::parse("[[3, 7, 2]]"));
  CHECK(data["arenas"][1]["name"] == "npu");
  CHECK(data["arenas"][1]["blocks"].size() == 2);
}

TEST_CASE("Chrome trace: a timing is an event in its device's row") {
  Plan plan = split("Erf");
  const std::vector<sg::Timing> timings{{3, 1, us(7), us(2)}};
  const Json events = Json::parse(sg::chrome_trace(plan.view(), timings))["traceEvents"];
  REQUIRE(events.size() == 4);
  CHECK(events[2]["args"]["name"] == "cpu");
  CHECK(events[3]["tid"] == events[2]["tid"]);
  CHECK(events[3]["name"] == "Erf");
  CHECK(events[3]["ts"] == 7);
  CHECK(events[3]["dur"] == 2);
}

TEST_CASE("reports give a kernel's measured time beside the estimate of what it computes") {
  Plan plan{chain({{"Conv"}, {"Relu"}}), {cpu({{"Conv", 100}, {"Relu", 2}})}};
  const sg::Timing fused{0, 0, us(4), us(60), us(60), true, "FusedConv", {1}};
  const std::vector<sg::Timing> timings{
      {0, {}, us(0), us(200)}, {0, {}, us(1), us(3), us(3), true, "Reorder"}, fused, fused};

  const Json event = Json::parse(sg::chrome_trace(plan.view(), timings))["traceEvents"].back();
  CHECK(event["name"] == "FusedConv (Conv, Relu)");
  CHECK(event["cat"] == "kernel");
  CHECK(event["args"]["operations"] == Json::array({0, 1}));
  CHECK(event["args"]["estimated_us"] == 102);

  const std::string page = sg::plan_html(plan.view(), {.timings = timings});
  CHECK(has(page, R"("measured":[[0,0.0,200.0]])"));
  CHECK(has(page, R"(,2,120.0,204.0],[0,[],"Reorder","",1,3.0,0.0]])"));
  CHECK(has(sg::explain(plan.view(), {.timings = timings}), "2    120 us     204 us  FusedConv"));
}

}  // namespace json_test
