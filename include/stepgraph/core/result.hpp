// A value or an error, with the member names of `std::expected`.
#pragma once

#include <concepts>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>
#include <string>
#include <type_traits>
#include <utility>

#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/error.hpp"

namespace stepgraph {

/// What `Result::value()` throws when there is no value. Without exceptions, it aborts instead.
class BadResultAccess : public std::exception {
 public:
  explicit BadResultAccess(Error error) : error_(std::move(error)), message_(error_.message()) {}
  const Error& error() const noexcept { return error_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  Error error_;
  std::string message_;
};

namespace detail {

[[noreturn]] inline void result_has_no_value([[maybe_unused]] const Error& error) {
#ifdef __cpp_exceptions
  throw BadResultAccess(error);
#else
  std::abort();
#endif
}

struct Nothing {};

}  // namespace detail

template <class T>
class [[nodiscard]] Result {
  static constexpr bool is_void = std::is_void_v<T>;
  using Stored = std::conditional_t<is_void, detail::Nothing, T>;

 public:
  using value_type = T;
  using error_type = Error;

  constexpr Result()
    requires is_void
      : value_(), has_value_(true) {}

  template <class U = Stored>
    requires(!is_void && !std::same_as<std::remove_cvref_t<U>, Result> &&
             !std::same_as<std::remove_cvref_t<U>, Error> && std::convertible_to<U, Stored>)
  constexpr Result(U&& value) : value_(std::forward<U>(value)), has_value_(true) {}

  constexpr Result(const Error& error) { std::construct_at(&error_, error); }
  constexpr Result(Error&& error) { std::construct_at(&error_, std::move(error)); }

  constexpr Result(const Result& other)
    requires std::is_copy_constructible_v<Stored>
      : has_value_(other.has_value_) {
    if (has_value_) {
      std::construct_at(std::addressof(value_), other.value_);
    } else {
      std::construct_at(&error_, other.error_);
    }
  }
  constexpr Result(Result&& other) noexcept { take(other); }
  constexpr Result& operator=(Result other) noexcept {
    destroy();
    take(other);
    return *this;
  }
  constexpr ~Result() { destroy(); }

  constexpr bool has_value() const { return has_value_; }
  constexpr explicit operator bool() const { return has_value_; }

  constexpr std::add_lvalue_reference_t<T> value() & {
    check();
    if constexpr (!is_void) return value_;
  }
  constexpr std::conditional_t<is_void, void, const Stored&> value() const& {
    check();
    if constexpr (!is_void) return value_;
  }
  /// By value, so that `for (auto x : f().value())` does not dangle.
  STEPGRAPH_NO_DANGLING constexpr T value() && {
    check();
    if constexpr (!is_void) return std::move(value_);
  }

  template <class U>
  constexpr T value_or(U&& other) const {
    return has_value_ ? value_ : static_cast<T>(std::forward<U>(other));
  }

  constexpr Stored& operator*() & { return value_; }
  constexpr const Stored& operator*() const& { return value_; }
  constexpr Stored&& operator*() && { return std::move(value_); }
  constexpr Stored* operator->() { return std::addressof(value_); }
  constexpr const Stored* operator->() const { return std::addressof(value_); }

  constexpr Error& error() & { return error_; }
  constexpr const Error& error() const& { return error_; }
  constexpr Error&& error() && { return std::move(error_); }

 private:
  constexpr void check() const {
    if (!has_value_) detail::result_has_no_value(error_);
  }
  constexpr void take(Result& other) {
    has_value_ = other.has_value_;
    if (has_value_) {
      std::construct_at(std::addressof(value_), std::move(other.value_));
    } else {
      std::construct_at(&error_, std::move(other.error_));
    }
  }
  constexpr void destroy() {
    if (has_value_) [[likely]] {
      std::destroy_at(std::addressof(value_));
    } else {
      error_.~Error();
    }
  }

  union {
    Stored value_;
    Error error_;
  };
  bool has_value_ = false;
};

/// Success is `{}`.
using Status = Result<void>;

namespace detail {

#ifdef __cpp_exceptions
/// Call only while an exception is being handled.
inline Error current_error(ErrorCode code) {
  try {
    throw;
  } catch (const BadResultAccess& failure) {
    return failure.error();
  } catch (const std::bad_alloc&) {
    return Error(ErrorCode::out_of_memory, "out of memory");
  } catch (const std::exception& failure) {
    return Error(code, failure.what());
  } catch (...) {
    return Error(code, "an exception of unknown type");
  }
}
#endif

/// Calls `function`, which returns a `Result`, and turns what it throws into an error.
template <class Function>
auto guarded([[maybe_unused]] ErrorCode code, const Function& function) -> decltype(function()) {
#ifdef __cpp_exceptions
  try {
    return function();
  } catch (...) {
    return current_error(code);
  }
#else
  return function();
#endif
}

}  // namespace detail
}  // namespace stepgraph

/// Returns the error of a `Result` from the enclosing function, if it has one. An lvalue's is
/// copied.
#define STEPGRAPH_TRY(...)                                                     \
  do {                                                                         \
    if (auto&& stepgraph_tried = (__VA_ARGS__); !stepgraph_tried) [[unlikely]] \
      return std::forward<decltype(stepgraph_tried)>(stepgraph_tried).error(); \
  } while (false)
