// OpenCL 1.2's C interface, with owners for its objects and errors as values.
#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif
#include <CL/cl.h>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "stepgraph/core/result.hpp"

namespace stepgraph::detail::ocl {

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class Handle, class Release>
Owned<Handle> own(Handle handle, Release release) {
  return handle != nullptr ? Owned<Handle>(handle, release) : nullptr;
}

/// `code` is OpenCL's, or CLBlast's, which extends them.
inline Status checked(cl_int code, std::string_view call) {
  if (code == CL_SUCCESS) return {};
  const bool memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
  return Error(memory ? ErrorCode::out_of_memory : ErrorCode::device_failed, call,
               " failed with OpenCL status ", code);
}

/// 0 if the driver does not answer.
template <class Number>
Number device_number(cl_device_id device, cl_device_info what) {
  Number value{};
  clGetDeviceInfo(device, what, sizeof(Number), &value, nullptr);
  return value;
}

/// What `query`, one of the `clGet...Info` functions, says. Empty if it does not answer.
template <class Query, class... Arguments>
std::string text_of(Query query, Arguments... arguments) {
  std::size_t length = 0;
  if (query(arguments..., 0, nullptr, &length) != CL_SUCCESS || length == 0) return {};
  std::string text(length, '\0');
  if (query(arguments..., length, text.data(), nullptr) != CL_SUCCESS) return {};
  text.pop_back();
  return text;
}

}  // namespace stepgraph::detail::ocl
