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

/// Over `[lower, upper)`, a buffer holds only its bytes `[from, to)`: by default, none.
struct Gap {
  std::uint64_t lower = 0;
  std::uint64_t upper = 0;
  std::uint64_t from = 0;
  std::uint64_t to = 0;

  friend constexpr bool operator==(const Gap&, const Gap&) = default;
};

/// Lets a buffer share bytes with another, if it starts at least `lead` bytes below that one.
struct Overlap {
  std::uint32_t buffer = 0;  ///< An index into the same problem.
  std::uint64_t lead = 0;

  friend constexpr bool operator==(const Overlap&, const Overlap&) = default;
};

/// Bytes that are alive over `[lower, upper)`. With no bytes or no lifetime, it takes no memory.
struct Buffer {
  std::uint64_t lower = 0;
  std::uint64_t upper = 0;
  std::uint64_t size = 0;
  std::uint64_t alignment = 1;            ///< Any positive number. The offset is a multiple of it.
  std::optional<std::uint64_t> offset{};  ///< Pins the buffer there, in `bank` or else in bank 0.
  std::optional<std::uint32_t> bank{};    ///< Pins the buffer to that bank.
  std::uint64_t uses = 1;                 ///< What each of its bytes gains from a faster bank.
  std::vector<Gap> gaps{};                ///< Within the life, in order, and apart.
  std::optional<Overlap> overlap{};       ///< Following these must not lead back to the buffer.

  friend constexpr bool operator==(const Buffer&, const Buffer&) = default;
};

namespace detail {

/// The most buffers in one problem, and the most gaps.
inline constexpr std::uint64_t max_buffers = 100'000'000;
/// The most banks in one problem, with the last.
inline constexpr std::uint64_t max_banks = 1024;

}  // namespace detail

struct PackOptions {
  static constexpr std::uint64_t default_effort = detail::default_packing_effort;

  /// That of the last bank. With a capacity, any packing within it ends the search. Without one,
  /// the smallest is sought.
  std::uint64_t capacity = unlimited;
  /// Units of work, of about 2 ns each, to spend after the first heuristic.
  std::uint64_t effort = default_effort;
  /// Polled with `stop_context` as work is spent. Returning true ends the search.
  bool (*stop)(void* context) = nullptr;
  void* stop_context = nullptr;
  /// The capacities of the banks before the last, fastest first.
  std::span<const std::uint64_t> banks{};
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
  constexpr Packing(std::vector<std::uint64_t> offsets, std::vector<std::uint32_t> banks,
                    std::vector<std::uint64_t> bank_sizes, std::uint64_t lower_bound,
                    PackOutcome outcome)
      : offsets_(std::move(offsets)),
        banks_(std::move(banks)),
        bank_sizes_(std::move(bank_sizes)),
        lower_bound_(lower_bound),
        outcome_(outcome) {
    for (const std::uint64_t bytes : bank_sizes_) size_ = detail::add(size_, bytes);
  }

  /// One for each buffer, within its bank. A buffer that takes no memory is at its pin, or at 0.
  constexpr std::span<const std::uint64_t> offsets() const { return offsets_; }
  /// One for each buffer, counted from the fastest.
  constexpr std::span<const std::uint32_t> banks() const { return banks_; }
  /// The bytes that each bank needs: those of `PackOptions::banks`, and then the last.
  constexpr std::span<const std::uint64_t> bank_sizes() const { return bank_sizes_; }
  /// The sum of `bank_sizes()`.
  constexpr std::uint64_t size() const { return size_; }
  /// The peak of live bytes, less what overlaps can save, or the end of the highest pinned buffer.
  /// No packing's `size()` is below it.
  constexpr std::uint64_t lower_bound() const { return lower_bound_; }
  constexpr PackOutcome outcome() const { return outcome_; }
  /// Whether every bank is within its capacity.
  constexpr bool fits() const {
    return outcome_ == PackOutcome::optimal || outcome_ == PackOutcome::fits;
  }

 private:
  std::vector<std::uint64_t> offsets_;
  std::vector<std::uint32_t> banks_;
  std::vector<std::uint64_t> bank_sizes_;
  std::uint64_t size_ = 0;
  std::uint64_t lower_bound_ = 0;
  PackOutcome outcome_ = PackOutcome::optimal;
};

}  // namespace stepgraph
