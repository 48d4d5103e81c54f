// What `pack()` is asked, and what it answers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/effort.hpp"

namespace stepgraph {

/// Bytes that are alive over `[lower, upper)`. With no bytes or no lifetime, it takes no memory.
struct Buffer {
  std::uint64_t lower = 0;
  std::uint64_t upper = 0;
  std::uint64_t size = 0;
  std::uint64_t alignment = 1;            ///< Any positive number. The offset is a multiple of it.
  std::optional<std::uint64_t> offset{};  ///< Pins the buffer there.

  friend constexpr bool operator==(const Buffer&, const Buffer&) = default;
};

/// The most buffers in one problem.
inline constexpr std::uint64_t max_buffers = 100'000'000;

struct PackOptions {
  static constexpr std::uint64_t default_effort = detail::default_packing_effort;

  /// With a capacity, any packing within it ends the search. Without one, the smallest is sought.
  std::uint64_t capacity = unlimited;
  /// Units of work, of about 2 ns each, to spend after the first heuristic.
  std::uint64_t effort = default_effort;
  /// Polled with `stop_context` as work is spent. Returning true ends the search.
  bool (*stop)(void* context) = nullptr;
  void* stop_context = nullptr;
};

enum class PackOutcome : std::uint8_t {
  optimal,        ///< Within the capacity, and no packing is smaller.
  fits,           ///< Within the capacity, if there is one. A smaller packing may exist.
  cannot_fit,     ///< Proven: no packing is within the capacity.
  out_of_effort,  ///< Above the capacity, and a packing within it may exist.
};

/// A valid packing, whatever the outcome.
class Packing {
 public:
  constexpr Packing() = default;
  constexpr Packing(std::vector<std::uint64_t> offsets, std::uint64_t size,
                    std::uint64_t lower_bound, PackOutcome outcome)
      : offsets_(std::move(offsets)), size_(size), lower_bound_(lower_bound), outcome_(outcome) {}

  /// One for each buffer, in their order. A buffer that takes no memory is at its pin, or at 0.
  constexpr std::span<const std::uint64_t> offsets() const { return offsets_; }
  /// The bytes that the arena needs.
  constexpr std::uint64_t size() const { return size_; }
  /// The peak of live bytes, or the end of the highest pinned buffer. No packing is below it.
  constexpr std::uint64_t lower_bound() const { return lower_bound_; }
  constexpr PackOutcome outcome() const { return outcome_; }
  /// Whether `size()` is within the capacity.
  constexpr bool fits() const {
    return outcome_ == PackOutcome::optimal || outcome_ == PackOutcome::fits;
  }

 private:
  std::vector<std::uint64_t> offsets_;
  std::uint64_t size_ = 0;
  std::uint64_t lower_bound_ = 0;
  PackOutcome outcome_ = PackOutcome::optimal;
};

}  // namespace stepgraph
