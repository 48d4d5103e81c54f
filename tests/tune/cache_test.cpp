// The cache: what it reuses, what it must not, and what damage to it costs.
#ifndef _WIN32
#include <sys/stat.h>
#endif

#include <atomic>
#include <random>
#include <system_error>
#include <thread>
#include <variant>

#include "stepgraph/tune/compile_tuned.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/permissions.hpp"
#include "tune/files.hpp"
#include "tune/simulation.hpp"

namespace cache_test {

using namespace simulation;

/// Gives `2 + amount + weight`.
sg::Model<Op> model(float weight = 10, std::int8_t amount = 5, int length = 4) {
  const sg::TensorType type = sg::f32({length});
  Values weights(static_cast<std::size_t>(length), 10);
  weights[0] = weight;
  sg::ModelBuilder<Op> builder;
  sg::OperandIndex value = builder.add(Op{'b'}, {builder.input("x", type)}, type);
  value = builder.add(Op{'a', amount}, {value, builder.constant(type, weights)}, type);
  builder.output("y", builder.add(Op{'b'}, {value}, type));
  return std::move(builder).finish().value();
}

struct Rig {
  Chip npu{.name = "npu", .claimed = {{'a', 100}}, .real = {{'a', 9000}}};
  Chip cpu{.name = "cpu", .claimed = {{'a', 900}, {'b', 900}}, .real = {{'a', 900}, {'b', 900}}};
  Folder folder{};
  sg::TuningOptions tuning{.cache = folder.path};

  sg::TunedPlan compile(sg::Model<Op> source = model(), const sg::CompileOptions& options = {}) {
    npu.runs = cpu.runs = npu.compilations = cpu.compilations = 0;
    return sg::compile_tuned(std::move(source), devices(npu, cpu), tuning, options).value();
  }
};

TEST_CASE("a second compile reuses the schedule and the compiled steps") {
  Rig rig;
  rig.tuning.cache /= "not/yet/made";
  const sg::TunedPlan cold = rig.compile();
  CHECK(!cold.cache_hit());
  CHECK(cold.notes().empty());
  CHECK(rig.npu.compilations + rig.cpu.compilations == 3);

  const sg::TunedPlan warm = rig.compile();
  CHECK(warm.cache_hit());
  CHECK(warm.notes().empty());
  CHECK(rig.npu.compilations + rig.cpu.compilations == 0);
  CHECK(warm.plan().schedule() == cold.plan().schedule());
  CHECK(result_of(warm.plan()) == 17);
}

TEST_CASE("only its owner can read a cache, and what an earlier one left in the folder") {
  Rig rig;
  rig.tuning.cache /= "made";
  rig.compile();
  CHECK(support::is_private(rig.tuning.cache));
  for (const auto& entry : fs::directory_iterator(rig.tuning.cache)) support::open_to_all(entry);
  write(rig.tuning.cache / "mine.step", "the user's own");
  support::open_to_all(rig.tuning.cache / "mine.step");
  rig.compile(model(11));
  for (const auto& entry : fs::directory_iterator(rig.tuning.cache)) {
    const bool is_users = entry.path().filename() == "mine.step";
    CHECK(support::is_private(entry) == !is_users);
  }
}

/// A device in another process, as the client of its driver shows it.
struct Remote : Stepper {
  std::string_view processor;
  std::string_view driver_processor() const { return processor; }
};

TEST_CASE("a step that another processor compiled is not reused") {
  Rig rig;
  const auto is_hit = [&](std::string_view processor) {
    return sg::compile_tuned(model(), {Remote{{&rig.cpu}, processor}}, rig.tuning)
        .value()
        .cache_hit();
  };
  CHECK(!is_hit("wide"));
  CHECK(!is_hit("narrow"));
  CHECK(is_hit("wide"));
}

struct Threaded : Stepper {
  std::uint32_t cores;
  std::uint32_t host_cores() const { return cores; }
};

TEST_CASE("a schedule is reused for the same queues, and has them again") {
  Rig rig;
  const auto compile = [&](std::uint32_t cores) {
    const Threaded device{{&rig.cpu}, cores};
    return sg::compile_tuned(model(), {device, device}, rig.tuning).value();
  };
  CHECK(compile(0).plan().costs().queue(1) == 1);
  CHECK(!compile(1'000'000).cache_hit());
  const sg::TunedPlan again = compile(1'000'000);
  CHECK(again.cache_hit());
  CHECK(again.plan().costs().queue(1) == 0);
}

TEST_CASE("with a warm cache, calibration measures nothing") {
  Rig rig;
  CHECK(placement(rig.compile().plan().partition()) == "101");
  rig.tuning.calibration = simulated();
  const sg::TunedPlan cold = rig.compile();
  CHECK(!cold.cache_hit());
  CHECK(!cold.trials().empty());
  CHECK(placement(cold.plan().partition()) == "111");

  const sg::TunedPlan warm = rig.compile();
  CHECK(warm.cache_hit());
  CHECK(rig.npu.runs + rig.cpu.runs == 0);
  CHECK(warm.plan().schedule() == cold.plan().schedule());
  CHECK(warm.plan().costs().cost(1, 0) == cold.plan().costs().cost(1, 0));
  CHECK(warm.plan().costs().reason(0, 0) == "lacks it");
}

TEST_CASE("samples of another shape are calibrated anew") {
  Rig rig;
  const auto hits = [&](const Values& sample) {
    rig.tuning.calibration = simulated();
    rig.tuning.calibration->samples = {{0, std::as_bytes(std::span(sample)), {sample.size()}}};
    return rig.compile(chain("ab", sg::f32({sg::dynamic}))).cache_hit();
  };
  CHECK(!hits({1, 2}));
  CHECK(hits({3, 4}));
  CHECK(!hits({1, 2, 3}));
}

void check_misses(Rig& rig, const sg::Model<Op>& other, float expected,
                  const sg::CompileOptions& options = {}) {
  const sg::TunedPlan tuned = rig.compile(other, options);
  CHECK(!tuned.cache_hit());
  CHECK(rig.cpu.compilations == 2);
  CHECK(result_of(tuned.plan()) == expected);
  CHECK(rig.compile(other, options).cache_hit());
}

TEST_CASE("hazard: two models that differ in one weight") {
  Rig rig;
  rig.compile();
  check_misses(rig, model(11), 18);
}

TEST_CASE("hazard: two models that differ in one attribute") {
  Rig rig;
  rig.compile();
  check_misses(rig, model(10, 7), 19);
}

TEST_CASE("hazard: two models that differ in one shape") {
  Rig rig;
  rig.compile(chain("bab", sg::f32({4})));
  check_misses(rig, chain("bab", sg::f32({400})), 3);
  check_misses(rig, chain("bab", sg::f32({sg::dynamic.up_to(4)})), 3);
}

TEST_CASE("hazard: the same model on a new driver version") {
  Rig rig;
  rig.compile();
  rig.npu.version = "2";
  check_misses(rig, model(), 17);
  rig.npu.version = "1";
  CHECK(rig.compile().cache_hit());
}

TEST_CASE("the cache's key covers the options and the pins") {
  Rig rig;
  rig.compile();
  check_misses(rig, model(), 17, {.fallback = false});
  check_misses(rig, model(), 17, {.schedule = {.in_place = false}});
  const sg::SourceOperationIndex middle{sg::SourceModelIndex(0), sg::OperationIndex(1)};
  CHECK(placement(
            rig.compile(model(), {.schedule = {.forbidden = {{middle, 0}}}}).plan().partition()) ==
        "111");
}

TEST_CASE("a damaged cache gives a note and the right result, and is mended") {
  Rig rig;
  rig.compile();
  const std::vector<fs::path> files = rig.folder.files();
  REQUIRE(files.size() == 4);
  std::mt19937 random(1);
  for (int round = 0; round < 120; ++round) {
    const std::size_t victim = random() % files.size();
    std::string bytes = read(files[victim]);
    const std::size_t at = random() % bytes.size();
    switch (round % 4) {
      case 0:
        bytes.resize(at);
        break;
      case 1:
        bytes[at] = static_cast<char>(bytes[at] ^ (1 << (random() % 8)));
        break;
      case 2:
        bytes.insert(at, "x");
        break;
      default:
        bytes = read(files[(victim + 1) % files.size()]);
    }
    write(files[victim], bytes);
    INFO("round " << round);
    const sg::TunedPlan tuned = rig.compile();
    CHECK(mentions(tuned.notes(), "is damaged"));
    CHECK(result_of(tuned.plan()) == 17);
    CHECK(rig.compile().notes().empty());
  }
}

TEST_CASE("a cache's file that belongs to another model is not used") {
  Rig ours;
  Rig theirs;
  ours.compile();
  theirs.compile(model(10, 7));
  for (std::size_t i = 0; i < 4; ++i) write(ours.folder.files()[i], read(theirs.folder.files()[i]));
  const sg::TunedPlan tuned = ours.compile();
  CHECK(!tuned.cache_hit());
  CHECK(tuned.notes().size() == 1);
  CHECK(result_of(tuned.plan()) == 17);
}

TEST_CASE("a cache that cannot be read or written gives a note") {
  Rig rig;
  rig.compile();
  const fs::path schedule = rig.folder.files(".schedule").at(0);
  std::string expected = "the cache was not updated";
  SECTION("the folder is a file") { rig.tuning.cache = schedule; }
  SECTION("an entry is a folder") {
    fs::remove(schedule);
    fs::create_directory(schedule);
  }
#ifndef _WIN32  // Its pipes are in no folder.
  SECTION("an entry is a pipe") {
    fs::remove(schedule);
    REQUIRE(::mkfifo(schedule.c_str(), 0600) == 0);
    expected = "not a regular file";
  }
#endif
  SECTION("an entry is huge") {
    fs::resize_file(schedule, std::uintmax_t{1} << 30U);
    expected = "longer than the limit";
  }
  const sg::TunedPlan tuned = rig.compile();
  CHECK(!tuned.cache_hit());
  CHECK(mentions(tuned.notes(), expected));
  CHECK(result_of(tuned.plan()) == 17);
  CHECK(rig.folder.files(".tmp").empty());
}

TEST_CASE("a schedule that a device's failure has shaped is not cached") {
  Rig rig;
  rig.tuning.calibration = simulated();
  rig.npu.fails = true;
  CHECK(mentions(rig.compile().notes(), "not cached"));
  rig.npu.fails = false;
  CHECK(!rig.compile().cache_hit());
  CHECK(rig.compile().cache_hit());
}

TEST_CASE("users of one cache folder never see each other's half-written files") {
  const Folder shared;
  std::atomic<int> faults = 0;
  const auto use = [&] {
    Rig rig;
    rig.tuning.cache = shared.path;
    for (std::int8_t amount = 0; amount < 50; ++amount) {
      const sg::TunedPlan tuned = rig.compile(model(10, amount));
      if (!tuned.notes().empty() || result_of(tuned.plan()) != static_cast<float>(12 + amount))
        ++faults;
    }
  };
  std::thread other(use);
  use();
  other.join();
  CHECK(faults == 0);
  CHECK(shared.files().size() == 50 * 4);
}

struct Plain {};
struct Secretive {
  int amount = 0;
};
using Mixed = std::variant<Plain, Secretive>;

struct Idle {
  std::string_view name() const { return "idle"; }
  sg::Support supports(sg::OperationView<Mixed> /*op*/) const { return sg::costs({}); }
  sg::Status run(const Mixed& /*op*/, sg::Request& /*request*/) const { return {}; }
};

TEST_CASE("an operation that does not show what it holds cannot be cached") {
  const Folder folder;
  const auto compile = [](Mixed op, const fs::path& cache) {
    sg::ModelBuilder<Mixed> builder;
    builder.output("y", builder.add(op, {}, sg::f32({})));
    return sg::compile_tuned(std::move(builder).finish().value(), {Idle{}}, {.cache = cache});
  };
  CHECK(compile(Plain{}, folder.path).has_value());
  CHECK(compile(Secretive{}, {}).has_value());
  CHECK(compile(Secretive{}, folder.path)
            .error()
            .cause()
            .starts_with("a model with Secretive cannot be cached"));
}

TEST_CASE("the steps of a device with no version are not cached, and a note says so") {
  Rig rig;
  rig.npu.version = "";
  rig.npu.name = rig.cpu.name;
  rig.compile();
  const sg::TunedPlan warm = rig.compile();
  CHECK(warm.cache_hit());
  CHECK(rig.npu.compilations == 1);
  CHECK(rig.cpu.compilations == 0);
  CHECK(rig.folder.files(".step").size() == 2);
  REQUIRE(warm.notes().size() == 1);
  CHECK(mentions(warm.notes(), "has no version()"));
}

/// Each `Build` is another type of device, with the same name and version.
template <class Operation, int Build>
struct Saver {
  struct Step {
    static sg::Status run(sg::Request& /*request*/) { return {}; }
  };
  bool* served;

  static std::string_view name() { return "saver"; }
  static std::string_view version() { return "1"; }
  static sg::Support supports(sg::OperationView<Operation> /*op*/) { return sg::costs({}); }
  Step prepare(sg::StepModel<Operation> /*step*/, sg::PrepareContext& context) const {
    *served = !context.cached().empty();
    context.save({std::byte{1}});
    return {};
  }
};

/// Whether the device was given a cached step.
template <int Build = 0, class Operation>
sg::Result<bool> is_served(const Folder& folder, Operation op) {
  sg::ModelBuilder<Operation> builder;
  builder.output("y", builder.add(op, {}, sg::f32({})));
  bool served = false;
  STEPGRAPH_TRY(sg::compile_tuned(std::move(builder).finish().value(),
                                  {Saver<Operation, Build>{&served}}, {.cache = folder.path}));
  return served;
}

template <int Factor>
struct Scale {};
template <int Factor>
struct Coded {
  enum Kind : std::uint8_t { only };
  static std::vector<std::byte> encode() { return {}; }
};
struct Derived : std::variant<Scale<2>, Scale<3>, Coded<2>::Kind> {
  using variant::variant;
};
/// Its member lies in the variant's padding.
struct Extended : std::variant<Plain, std::errc> {
  char amount = 0;
};

TEST_CASE("a step is not served for another type of operation or of device") {
  const Folder folder;
  const auto each = [&](bool served) {
    CHECK(is_served(folder, Scale<2>{}).value() == served);
    CHECK(is_served(folder, Scale<3>{}).value() == served);
    CHECK(is_served<1>(folder, Scale<3>{}).value() == served);
    CHECK(is_served(folder, Coded<2>{}).value() == served);
    CHECK(is_served(folder, Coded<3>{}).value() == served);
    CHECK(is_served(folder, Coded<2>::only).value() == served);
    CHECK(is_served(folder, Coded<3>::only).value() == served);
    CHECK(is_served(folder, Derived(Scale<2>{})).value() == served);
    CHECK(is_served(folder, Derived(Scale<3>{})).value() == served);
  };
  each(false);
  each(true);
  CHECK_ERROR(is_served(folder, Extended{}), invalid_argument, "cannot be cached");
}

}  // namespace cache_test
