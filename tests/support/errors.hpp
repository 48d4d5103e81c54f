// Asserting on errors.
#pragma once

#include <string>
#include <string_view>

#include "stepgraph/core/result.hpp"

namespace support {

/// Empty if `result` failed with this code and these words; otherwise what it holds instead.
template <class T>
std::string unless_error(const stepgraph::Result<T>& result, stepgraph::ErrorCode code,
                         std::string_view words) {
  if (result) return "it succeeded";
  const std::string message = result.error().message();
  if (result.error().code() != code) return "another code, with: " + message;
  return message.find(words) == std::string::npos ? "it says: " + message : std::string();
}

}  // namespace support

#define CHECK_ERROR(result, code, words) \
  CHECK(support::unless_error(result, stepgraph::ErrorCode::code, words) == std::string())
