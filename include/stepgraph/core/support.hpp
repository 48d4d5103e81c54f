// A device's answers when asked about an operation.
#pragma once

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
  /// The two may start at the same address. Several inputs may be that one tensor.
  static constexpr InPlace allowed() { return InPlace(true); }

  constexpr bool is_allowed() const { return allowed_; }

 private:
  constexpr explicit InPlace(bool allowed) : allowed_(allowed) {}

  bool allowed_ = false;
};

}  // namespace stepgraph
