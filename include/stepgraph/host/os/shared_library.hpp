// Loading a shared library. It is apart from host/os.hpp, so that the core never needs libdl.
#pragma once

#include "stepgraph/core/result.hpp"
#include "stepgraph/host/os.hpp"
#include "stepgraph/host/os/headers.hpp"

namespace stepgraph::detail::os {

/// The function `name` of the library at the absolute `path`, or null if it has none. The library
/// stays loaded, and lends its symbols to no other.
template <class Function>
Result<Function*> load_function(const Path& path, const char* name) {
#ifdef _WIN32
  // The flag has it find the libraries that it needs beside itself.
  const ::HMODULE library =
      ::LoadLibraryExW(Path(path).make_preferred().c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  if (library == nullptr) return last_error();
  return reinterpret_cast<Function*>(reinterpret_cast<void (*)()>(::GetProcAddress(library, name)));
#else
  void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own.
  if (library == nullptr) return Error(ErrorCode::io, ::dlerror());
  return reinterpret_cast<Function*>(::dlsym(library, name));
#endif
}

}  // namespace stepgraph::detail::os
