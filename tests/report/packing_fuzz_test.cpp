// Changed and damaged tables, through the reader, the packer, its validator and the writer.
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/report/packing_csv.hpp"
#include "stepgraph/solve/pack.hpp"
#include "support/catch.hpp"
#include "support/fuzzing.hpp"

namespace packing_fuzz_test {

namespace sg = stepgraph;
using sg::testing::Dice;
using Table = std::vector<std::vector<std::string>>;

std::string random_gap(Dice& dice) {
  const std::size_t lower = dice.below(40);
  std::string gap = std::to_string(lower) + '-';
  gap += std::to_string(lower + dice.below(9));
  if (dice.one_in(2)) return gap;
  const std::size_t from = dice.below(20);
  return gap + '@' + std::to_string(from) + ':' + std::to_string(from + dice.below(30));
}

void change(Table& table, Dice& dice) {
  const std::size_t row = 1 + dice.below(table.size() - 1);
  const std::size_t column = dice.below(table[0].size());
  const std::size_t other = dice.below(table[0].size());
  std::string& cell = table[row][column];
  switch (dice.below(8)) {
    case 0:
      for (auto& cells : table) std::swap(cells[column], cells[other]);
      break;
    case 1:
      for (auto& cells : table) cells.erase(cells.begin() + static_cast<std::ptrdiff_t>(column));
      break;
    case 2:
      table.push_back(table[row]);
      table.back()[0] += std::to_string(table.size());
      break;
    case 3:
      cell = dice.pick(table)[column];
      break;
    case 4:
      cell.clear();
      break;
    default:
      cell = table[0][column] == "gaps" ? random_gap(dice)
                                        : std::to_string(support::edge_number(dice));
  }
}

std::string random_csv(Dice& dice) {
  Table table{{"id", "lower", dice.one_in(2) ? "upper" : "end", "size", "alignment", "bank", "uses",
               "gaps", "offset"},
              {"a", "0", "90", "64", "8", "1", "3", "2-3 5-6@8:16", ""},
              {"b,c", "1", "70", "100", "", "", "7", "40-44", ""},
              {"=d", "2", "30", "10", "1", "0", "", "", "20"},
              {"e", "0", "50", "48", "16", "", "0", "", ""},
              {"f", "40", "44", "90", "3", "", "", "", ""}};
  for (int changes = dice.between(1, 4); changes > 0; --changes) change(table, dice);
  std::string text;
  for (const auto& cells : table) sg::detail::csv::write_row(text, cells);
  return dice.one_in(3) ? support::with_typos(text, dice) : text;
}

/// The written table, or the packer's refusal.
sg::Result<std::string> packed(const sg::PackingTable& table, std::vector<std::uint64_t> limits) {
  const auto packing =
      sg::pack(table.buffers, {.capacity = limits.back(),
                               .effort = 10'000,
                               .banks = std::span(limits).first(limits.size() - 1)});
  if (!packing) return packing.error();
  if (!packing->fits()) limits.clear();
  sg::validate_packing(table.buffers, packing->offsets(), packing->banks(), limits).value();
  REQUIRE(packing->size() >= packing->lower_bound());
  return sg::write_packing_csv(table, packing->offsets(), packing->banks()).value();
}

TEST_CASE("fuzzing: a CSV table gives a message, or a valid packing that reads back") {
  const auto [first, end] = support::chosen_seeds();
  std::uint64_t accepted = 0;
  for (std::uint64_t seed = first; seed < end; ++seed) {
    Dice dice(seed);
    const std::string text = random_csv(dice);
    std::vector<std::uint64_t> limits{110, 64, sg::unlimited};
    if (dice.one_in(2)) {
      const std::size_t bank = dice.below(3);
      limits[bank] = support::edge_number(dice);
    }
    INFO("seed " << seed << "\n" << text);
    const sg::Result<sg::PackingTable> table = sg::read_packing_csv(text);
    const sg::Result<std::string> written = table ? packed(*table, limits) : table.error();
    if (!written) continue;
    ++accepted;
    const sg::PackingTable again = sg::read_packing_csv(*written).value();
    REQUIRE(again.ids == table->ids);
    REQUIRE(packed(again, limits).value() == *written);
  }
  CHECK(accepted > (end - first) / 5);
  CHECK(accepted < (end - first) * 4 / 5);
}

}  // namespace packing_fuzz_test
