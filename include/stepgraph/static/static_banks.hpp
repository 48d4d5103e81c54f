// Where a static plan's arena is: in the plan itself, or in arrays of the user's.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <utility>

#include "stepgraph/device/argument.hpp"

namespace stepgraph {

/// Stands for any of `Banks`, which are of plans that never run at the same time. A run of one
/// spoils the inputs and outputs that the others have there.
template <class... Banks>
struct SharedBank {
  alignas(
      (std::max)({alignof(Banks)...})) std::array<std::byte, (std::max)({sizeof(Banks)...})> bytes;
};

namespace detail {

template <class Plan, std::size_t Index>
struct StaticBank {
  alignas(Plan::alignment) std::array<std::byte, Plan::banks[Index]> bytes;
};

template <class Given, class Bank>
inline constexpr bool can_be = std::same_as<Given, Bank>;
template <class... Banks, class Bank>
inline constexpr bool can_be<SharedBank<Banks...>, Bank> = (std::same_as<Banks, Bank> || ...);

template <class Plan>
class OwnBank {
 public:
  OwnBank() {}  // NOLINT(modernize-use-equals-default): it must leave the bytes as they are

  template <std::size_t>
  std::byte* data() {
    return bank_.bytes.data();
  }
  static bool holds(const void* /*start*/, u64 /*length*/) { return false; }

 private:
  StaticBank<Plan, 0> bank_;
};

template <class Plan, class Indexes = std::make_index_sequence<Plan::banks.size()>>
class UsersBanks;

template <class Plan, std::size_t... Each>
class UsersBanks<Plan, std::index_sequence<Each...>> {
 public:
  template <class... Given>
    requires(sizeof...(Given) == sizeof...(Each) && (can_be<Given, StaticBank<Plan, Each>> && ...))
  UsersBanks(Given&... banks) : data_{banks.bytes.data()...} {}

  template <std::size_t Index>
  std::byte* data() {
    return std::get<Index>(data_);
  }
  /// Whether any of those bytes are in a bank.
  bool holds(const void* start, u64 length) const {
    return (intersect(address_of(start), length, address_of(std::get<Each>(data_)),
                      Plan::banks[Each]) ||
            ...);
  }

 private:
  std::array<std::byte*, sizeof...(Each)> data_;
};

}  // namespace detail
}  // namespace stepgraph
