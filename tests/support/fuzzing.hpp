// What the readers' fuzz tests share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "stepgraph/testing/dice.hpp"

namespace support {

/// The first and the end, from STEPGRAPH_SEEDS.
inline std::pair<std::uint64_t, std::uint64_t> chosen_seeds() {
  const char* const chosen = std::getenv("STEPGRAPH_SEEDS");
  std::istringstream text(chosen != nullptr ? chosen : "0:3000");
  std::pair<std::uint64_t, std::uint64_t> seeds;
  char colon = 0;
  if (!(text >> seeds.first >> colon >> seeds.second))
    throw std::runtime_error("the seeds must be FIRST:END");
  return seeds;
}

/// With a few bytes replaced, added or dropped.
inline std::string with_typos(std::string text, stepgraph::testing::Dice& dice) {
  constexpr std::array<std::string_view, 17> pieces{
      "",   "0", "1",  "3",    "-", ".5", "e9", "999999999999", "null", "[]",
      "\"", ",", "\n", "\xFF", "@", ":",  " "};
  for (int edits = dice.between(1, 2); edits > 0 && !text.empty(); --edits) {
    std::size_t at = dice.below(text.size());
    // Half go to a digit, so that many texts stay well formed.
    if (dice.one_in(2)) at = (std::min)(text.find_first_of("0123456789", at), text.size() - 1);
    const std::size_t length = dice.below(3);
    text.replace(at, length, dice.pick(pieces));
  }
  return text;
}

/// Small, or next to a power of two.
inline std::uint64_t edge_number(stepgraph::testing::Dice& dice) {
  if (dice.one_in(2)) return dice.below(dice.one_in(2) ? 4 : 3000);
  const int bits = dice.pick(std::array{6, 10, 12, 31, 32, 47, 48, 53, 62, 63, 64});
  return (std::uint64_t{2} << (bits - 1)) - 1 + dice.below(3);
}

}  // namespace support
