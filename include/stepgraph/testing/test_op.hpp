// A small set of exact operations, with which any wrong byte shows in the result.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/core/shape.hpp"

namespace stepgraph::testing {

/// A tensor of integers, or an object, whose items are its bytes.
struct Value {
  ElementType element = ElementType::i32;
  Shape shape{};
  std::vector<std::int32_t> items{};

  /// `boolean`, `u4`, `u8` and `object` keep the low bits. `i32` and `i64` keep all.
  static Value of(ElementType element, const Shape& shape, std::vector<std::int32_t> items) {
    const unsigned bits = element == ElementType::boolean ? 1 : bits_of(element);
    for (std::int32_t& item : items) item &= bits < 32 ? (1 << bits) - 1 : -1;
    return {element, shape, std::move(items)};
  }

  /// From the host's layout.
  static Value read(ElementType element, const Shape& shape, const void* data) {
    const auto* const bytes = static_cast<const unsigned char*>(data);
    const std::size_t bits = bits_of(element);
    std::vector<std::int32_t> items(detail::to_size(shape.elements()));
    for (std::size_t i = 0; i < items.size(); ++i) {
      std::uint32_t item = 0;
      for (std::size_t bit = 0; bit < std::min<std::size_t>(bits, 32); bit += 8) {
        item |= std::uint32_t{bytes[((i * bits) + bit) / 8]} << bit;
      }
      items[i] = static_cast<std::int32_t>(item >> (i * bits % 8));
    }
    return of(element, shape, std::move(items));
  }

  /// In the host's layout.
  std::vector<std::byte> bytes() const {
    const std::size_t bits = bits_of(element);
    std::vector<std::byte> result(detail::to_size(detail::byte_count(element, items.size())));
    for (std::size_t i = 0; i < items.size(); ++i) {
      const auto item = static_cast<std::uint64_t>(items[i]) << (i * bits % 8);
      for (std::size_t bit = 0; bit < bits; bit += 8) {
        result[((i * bits) + bit) / 8] |= static_cast<std::byte>(item >> bit);
      }
    }
    return result;
  }

  friend bool operator==(const Value&, const Value&) = default;
};

/// The results of the `log` operations that have run, in order.
using Journal = std::vector<std::int32_t>;

/// Arithmetic wraps around. A result takes its operand's element type, so any operation casts.
/// `mix(i)` is `k + a[i] + 2 b[i] + 3 c[i]...` over the inputs `a`, `b`, `c`: a short one repeats,
/// and one that is empty or left out counts as 0. `total` is `k` plus the sum of all the items, of
/// which those of `b` count twice, and so on.
struct TestOp {
  enum Kind : std::uint8_t {
    add,      ///< `mix(i)`, in the shape of `a`. It runs in place.
    pair,     ///< That, and its negative as a second output.
    flatten,  ///< A view of `a`: of rank 1, or with `k` further dimensions of 1 in front.
    fill,     ///< `mix(i) + i`, for `k` items. It needs no input.
    concat,   ///< The last `k` items of all the inputs.
    odds,     ///< The odd items of `a`.
    morph,    ///< `total`, of rank `total` modulo 3, with every dimension 2.
    sum,      ///< `total`, as a scalar.
    below,    ///< Whether `a[0]` is below `k`; with a `b`, below `b`'s sum modulo `k + 1`.
    log,      ///< Like `sum`, and adds the result to the journal. Its output is optional.
    shift,    ///< An `add` of one input, which also runs in place on bounded sizes.
  };

  Kind kind = add;
  std::int32_t k = 0;

  constexpr std::string_view label() const {
    constexpr std::array<std::string_view, 11> names{"add",    "pair", "flatten", "fill",
                                                     "concat", "odds", "morph",   "sum",
                                                     "below",  "log",  "shift"};
    return names[kind];
  }
  constexpr std::optional<std::size_t> view_of() const {
    return kind == flatten ? std::optional<std::size_t>(0) : std::nullopt;
  }
  constexpr bool runs_in_place() const { return kind == add || kind == shift; }
  constexpr bool broadcasts() const { return kind == shift; }
  constexpr bool has_side_effects() const { return kind == log; }
};

}  // namespace stepgraph::testing

namespace stepgraph::detail {

using TestInputs = std::span<const testing::Value* const>;

inline u32 total_of(TestInputs inputs) {
  u32 total = 0;
  for (u32 i = 0; i < count(inputs); ++i) {
    if (inputs[i] == nullptr) continue;
    for (const std::int32_t item : inputs[i]->items) total += (i + 1) * static_cast<u32>(item);
  }
  return total;
}

inline std::vector<std::int32_t> mixed_items(testing::TestOp op, TestInputs inputs, u64 length) {
  std::vector<std::int32_t> items;
  for (u32 at = 0; at < length; ++at) {
    u32 item = static_cast<u32>(op.k) + (op.kind == testing::TestOp::fill ? at : 0);
    for (u32 i = 0; i < count(inputs); ++i) {
      if (inputs[i] == nullptr || inputs[i]->items.empty()) continue;
      item += (i + 1) * static_cast<u32>(inputs[i]->items[at % inputs[i]->items.size()]);
    }
    items.push_back(static_cast<std::int32_t>(item));
  }
  return items;
}

inline std::vector<std::int32_t> gathered_items(testing::TestOp op, TestInputs inputs) {
  std::vector<std::int32_t> items;
  for (const testing::Value* input : inputs) {
    if (input != nullptr) items.insert(items.end(), input->items.begin(), input->items.end());
  }
  if (op.kind == testing::TestOp::odds) {
    std::erase_if(items, [](std::int32_t item) { return item % 2 == 0; });
  } else if (std::ssize(items) > op.k) {
    items.erase(items.begin(), items.end() - op.k);
  }
  return items;
}

/// One output of an operation. An input that is left out is null.
inline testing::Value compute(testing::TestOp op, TestInputs inputs, std::size_t position,
                              ElementType element) {
  using enum testing::TestOp::Kind;
  const u32 total = static_cast<u32>(op.k) + total_of(inputs);
  Shape shape;
  std::vector<std::int32_t> items{static_cast<std::int32_t>(total)};
  if (op.runs_in_place() || op.kind == pair) {
    shape = inputs[0]->shape;
    items = mixed_items(op, inputs, shape.elements());
    for (std::int32_t& item : items) {
      if (position == 1) item = static_cast<std::int32_t>(0 - static_cast<u32>(item));
    }
  } else if (op.kind == flatten) {
    items = inputs[0]->items;
    for (int axis = 0; axis < op.k; ++axis) shape.push_back(1);
    shape.push_back(std::ssize(items));
  } else if (op.kind == fill) {
    shape = {op.k};
    items = mixed_items(op, inputs, shape.elements());
  } else if (op.kind == testing::TestOp::concat || op.kind == odds) {
    items = gathered_items(op, op.kind == odds ? inputs.first(1) : inputs);
    shape = {items.size()};
  } else if (op.kind == morph) {
    for (u32 axis = 0; axis < total % 3; ++axis) shape.push_back(2);
    items.assign(to_size(shape.elements()), static_cast<std::int32_t>(total));
  } else if (op.kind == below) {
    const auto k = static_cast<u32>(op.k);
    const u32 limit = inputs.size() > 1 ? total_of(inputs.subspan(1, 1)) % (k + 1) : k;
    items[0] = inputs[0]->items[0] < static_cast<std::int32_t>(limit) ? 1 : 0;
  }
  return testing::Value::of(element, shape, std::move(items));
}

}  // namespace stepgraph::detail
