// The command `pack`.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "console.hpp"
#include "files.hpp"
#include "settings.hpp"
#include "stepgraph/report/packing_csv.hpp"
#include "stepgraph/solve/pack.hpp"

namespace cli {
namespace {

template <class T>
std::vector<T> to_vector(std::span<const T> items) {
  return {items.begin(), items.end()};
}

void check_banks(const sg::PackingTable& table, const Settings& settings) {
  if (settings.banks.size() >= sg::detail::max_banks) {
    bad_input("--bank may be given at most ", sg::detail::max_banks - 1, " times");
  }
  for (std::size_t i = 0; i < table.ids.size(); ++i) {
    const std::uint32_t bank = table.buffers[i].bank.value_or(0);
    if (bank <= settings.banks.size()) continue;
    bad_input(settings.file, ": buffer \"", table.ids[i], "\" is in bank ", bank,
              "; give a --bank for each bank before it, or empty its bank and offset");
  }
}

/// A line for each bank that is in use.
std::string describe_banks(const sg::PackingTable& table, const sg::Packing& packing,
                           const Settings& settings) {
  std::string lines;
  for (std::size_t bank = 0; bank <= settings.banks.size(); ++bank) {
    const std::uint64_t size = packing.bank_sizes()[bank];
    const std::uint64_t capacity = bank < settings.banks.size()
                                       ? settings.banks[bank]
                                       : settings.capacity.value_or(sg::unlimited);
    if (size == 0) continue;
    lines += text("\n  bank ", bank, " needs ", size, " bytes");
    if (capacity == sg::unlimited) continue;
    lines += text(size > capacity ? ", over its " : " of its ", capacity);
  }
  const auto pinned_by_default = [](const sg::Buffer& b) { return b.offset && !b.bank; };
  if (packing.bank_sizes()[0] > settings.banks[0] &&
      std::ranges::any_of(table.buffers, pinned_by_default)) {
    lines +=
        "\nAn offset with no bank pins its buffer in bank 0. Empty the offsets to pack afresh.";
  }
  return lines;
}

void report(const sg::PackingTable& table, const sg::Packing& packing, double milliseconds,
            const Settings& settings) {
  constexpr std::array outcomes{"optimal", "fits", "cannot_fit", "out_of_effort"};
  constexpr std::array verdicts{"no packing is smaller", "a smaller packing may exist",
                                "no packing fits the capacity",
                                "none that fits the capacity was found; --time-limit searches on"};
  const auto outcome = static_cast<std::size_t>(packing.outcome());
  const bool banked = !settings.banks.empty();
  const std::string csv = accepted(sg::write_packing_csv(
      table, packing.offsets(), banked ? packing.banks() : std::span<const std::uint32_t>()));
  progress({});
  // Every row of the output is pinned, so one that does not fit must not replace the problem.
  if (!packing.fits() && is_same_file(settings.output, settings.file)) {
    note(settings.file + " is left as it was");
  } else if (!settings.output.empty()) {
    write_file(settings.output, csv);
  }
  if (settings.json) {
    nlohmann::ordered_json json{{"outcome", outcomes[outcome]},
                                {"fits", packing.fits()},
                                {"arena_bytes", packing.size()},
                                {"arena_lower_bound_bytes", packing.lower_bound()},
                                {"bank_bytes", to_vector(packing.bank_sizes())},
                                {"pack_ms", milliseconds}};
    json["offsets"] = to_vector(packing.offsets());
    if (banked) json["banks"] = to_vector(packing.banks());
    print(json.dump() + "\n");
  } else if (settings.output.empty()) {
    print_data(csv);  // Data, so the ids stay exactly as they came.
  }
  if (settings.json && packing.fits()) return;
  note(text(packing.offsets().size(), " buffers in ", packing.size(), " bytes, of at least ",
            packing.lower_bound(), ", after ", in_ms(milliseconds), ": ", verdicts[outcome],
            banked ? describe_banks(table, packing, settings) : ""));
}

}  // namespace

int pack_command(const Settings& settings) {
  const sg::PackingTable table = accepted(
      sg::read_packing_csv(read_file(settings.file, sg::max_packing_csv_bytes)), settings.file);
  check_banks(table, settings);
  struct Timer {
    Stopwatch watch;
    double seconds;
  } timer{{}, settings.time_limit.value_or(0)};
  sg::PackOptions options{.capacity = settings.capacity.value_or(sg::unlimited),
                          .banks = settings.banks};
  if (settings.time_limit) {
    options.effort = sg::unlimited;
    options.stop_context = &timer;
    options.stop = [](void* context) {
      const Timer& running = *static_cast<Timer*>(context);
      return running.watch.milliseconds() >= 1000 * running.seconds;
    };
  }
  progress(text("packing ", table.buffers.size(), " buffers"));
  const sg::Packing packing = accepted(sg::pack(table.buffers, options), settings.file);
  report(table, packing, timer.watch.milliseconds(), settings);
  return packing.fits() ? 0 : exit_failed;
}

}  // namespace cli
