// What went wrong, as a value.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/shared.hpp"
#include "stepgraph/core/text.hpp"

namespace stepgraph {

enum class ErrorCode : std::uint8_t {
  invalid_model,     ///< The model is malformed.
  invalid_argument,  ///< A call's argument, or a file's content, is wrong.
  unsupported,       ///< No device, or no placement, can run the model.
  limit_exceeded,    ///< Past a documented limit, or one that the caller set.
  out_of_memory,
  output_too_small,  ///< An output needs more room than it was given.
  device_failed,
  loop_limit,  ///< A loop passed its trip limit or its time limit.
  deadline_missed,
  cancelled,
  busy,  ///< The execution is in use.
  io,    ///< The operating system refused.
};

namespace detail {

/// Puts a place in a plan into words, once somebody asks for an error's message.
class SiteNames : public Counted {
 public:
  virtual Text describe(u32 call, u32 operand) const = 0;
};

struct Site {
  Shared<const SiteNames> names;
  u32 call = none;
  u32 operand = none;
};

}  // namespace detail

/// Making or copying an error allocates nothing while its cause has at most 160 characters.
class Error {
 public:
  /// The cause is the concatenation of `parts`: strings, integers, shapes and tensor types.
  template <class... Parts>
  STEPGRAPH_COLD STEPGRAPH_NOINLINE constexpr explicit Error(ErrorCode code, const Parts&... parts)
      : code_(code) {
    (detail::write(cause_, parts), ...);
  }

  // Out of line, as errors are passed on in many places and made in few.
  STEPGRAPH_COLD STEPGRAPH_NOINLINE constexpr Error(const Error&) = default;
  STEPGRAPH_COLD STEPGRAPH_NOINLINE constexpr Error(Error&&) noexcept = default;
  constexpr Error& operator=(const Error&) = default;
  constexpr Error& operator=(Error&&) noexcept = default;
  STEPGRAPH_COLD STEPGRAPH_NOINLINE constexpr ~Error() = default;

  constexpr ErrorCode code() const { return code_; }

  /// What went wrong, without where.
  constexpr std::string_view cause() const { return cause_.view(); }

  /// The cause, after the operation, the device and the operand that it concerns.
  std::string message() const {
    if (!site_.names) return std::string(cause());
    return std::string(detail::concat(site_.names->describe(site_.call, site_.operand), cause()));
  }

  /// This error, with more at the end of its cause.
  constexpr Error with_note(std::string_view note) const {
    Error result = *this;
    result.cause_.append(note);
    return result;
  }

  /// For the library: says where in a plan this happened, unless that is known already.
  constexpr void locate(detail::Site site) {
    if (!site_.names) site_ = std::move(site);
  }

 private:
  class Cause {
   public:
    STEPGRAPH_NOINLINE constexpr void append(std::string_view text) {
      if (long_.empty() && text.size() <= short_.size() - length_) {
        for (const char c : text) short_[length_++] = c;
        return;
      }
      if (long_.empty()) long_.append({short_.data(), length_});
      long_.append(text);
    }
    constexpr std::string_view view() const {
      return long_.empty() ? std::string_view(short_.data(), length_) : long_.view();
    }

   private:
    std::array<char, 160> short_{};
    std::size_t length_ = 0;
    detail::Text long_;
  };

  ErrorCode code_;
  Cause cause_;
  detail::Site site_;
};

}  // namespace stepgraph
