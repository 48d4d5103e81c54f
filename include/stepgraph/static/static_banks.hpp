// Where a static plan's arena is: in the plan itself, or in arrays of the user's.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <utility>

#include "stepgraph/device/argument.hpp"

namespace stepgraph::detail {

template <class Plan, std::size_t Index>
struct StaticBank {
  alignas(Plan::baked.spaces[0].preference.alignment)
      std::array<std::byte, Plan::baked.banks[Index].bytes> bytes;
};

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

template <class Plan, class Indexes = std::make_index_sequence<Plan::measures.banks>>
class UsersBanks;

template <class Plan, std::size_t... Each>
class UsersBanks<Plan, std::index_sequence<Each...>> {
 public:
  UsersBanks(StaticBank<Plan, Each>&... banks) : data_{banks.bytes.data()...} {}

  template <std::size_t Index>
  std::byte* data() {
    return std::get<Index>(data_);
  }
  /// Whether any of those bytes are in a bank.
  bool holds(const void* start, u64 length) const {
    return (intersect(address_of(start), length, address_of(std::get<Each>(data_)),
                      Plan::baked.banks[Each].bytes) ||
            ...);
  }

 private:
  std::array<std::byte*, sizeof...(Each)> data_;
};

}  // namespace stepgraph::detail
