// A device's answers when asked about an operation.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/index.hpp"
#include "stepgraph/core/text.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph {

/// Made by `costs()` or `unsupported()`.
class Support {
 public:
  constexpr explicit Support(Cost cost) : supported_(true), cost_(cost) {}
  constexpr explicit Support(detail::Text reason) : reason_(std::move(reason)) {}

  /// Claims another operation of the same graph along with the one asked about. The device then
  /// takes the group whole or not at all, at this one cost, and is not asked about its later
  /// members. Groups that share a member merge.
  constexpr Support& claim(OperationIndex other) {
    claimed_.push_back(other);
    return *this;
  }

  constexpr explicit operator bool() const { return supported_; }
  constexpr Cost cost() const { return cost_; }
  constexpr std::string_view reason() const { return reason_; }
  constexpr std::span<const OperationIndex> claimed() const { return claimed_; }

 private:
  bool supported_ = false;
  Cost cost_;
  detail::Text reason_;
  detail::Vector<OperationIndex> claimed_;
};

constexpr Support costs(Cost cost) { return Support(cost); }

/// The reason is the concatenation of `parts`: strings, integers, shapes and tensor types.
template <class... Parts>
constexpr Support unsupported(const Parts&... parts) {
  return Support(detail::concat(parts...));
}

/// How far an operation's output may share the bytes of an input that is not needed afterwards.
class InPlace {
 public:
  constexpr InPlace() = default;
  static constexpr InPlace refused() { return {}; }
  /// For an operation that `runs_in_place()`, or is a view: the two may start at the same address,
  /// if they are equally long. Several inputs may be that one tensor.
  static constexpr InPlace allowed() { return {true, 0, detail::none}; }
  /// For any operation with one output: that may overlap the input at this position, if it starts
  /// at least `bytes` before it. The kernel then writes nothing early, not even padding.
  static constexpr InPlace ahead_by(std::uint64_t bytes, std::uint32_t input = 0) {
    return {true, bytes, input};
  }

  constexpr bool is_allowed() const { return allowed_; }
  constexpr std::uint64_t lead() const { return lead_; }
  /// The position that `ahead_by()` named.
  constexpr std::optional<std::uint32_t> input() const {
    return input_ == detail::none ? std::nullopt : std::optional(input_);
  }

 private:
  constexpr InPlace(bool allowed, std::uint64_t lead, std::uint32_t input)
      : lead_(lead), input_(input), allowed_(allowed) {}

  std::uint64_t lead_ = 0;
  std::uint32_t input_ = detail::none;
  bool allowed_ = false;
};

}  // namespace stepgraph
