// Which ONNX Runtime library is in use. Its C++ interface holds one for the whole process.
#pragma once

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <charconv>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "stepgraph/core/result.hpp"
#include "stepgraph/host/os/shared_library.hpp"

namespace stepgraph::detail::ort {

/// Thread-safe.
class Library {
 public:
  /// The version of the library, which stays in use while the result is held.
  static std::shared_ptr<const std::string> hold() {
    const std::scoped_lock lock(state().mutex);
    std::shared_ptr<const std::string> version = state().held.lock();
    if (!version) version = std::make_shared<const std::string>(state().base->GetVersionString());
    state().held = version;
    return version;
  }

  /// A library is never unloaded, since it may have left threads or handlers behind.
  static Status choose(const std::filesystem::path& path) {
    const std::scoped_lock lock(state().mutex);
    const auto refuse = [&](const auto&... why) {
      return Error(ErrorCode::invalid_argument, "cannot use ", os::to_utf8(path),
                   " as ONNX Runtime: ", why...);
    };
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
      return refuse("there is no such file");
    const auto entry = os::load_function<decltype(OrtGetApiBase)>(std::filesystem::absolute(path),
                                                                  "OrtGetApiBase");
    if (!entry) return refuse(entry.error().cause());
    if (*entry == nullptr) return refuse("it has no OrtGetApiBase");
    const OrtApiBase* base = (*entry)();
    if (base == state().base) return {};
    const std::string_view version = base->GetVersionString();
    const OrtApi* api = is_too_old(version) ? nullptr : base->GetApi(ORT_API_VERSION);
    if (api == nullptr) {
      return refuse("its version is ", version, ", and this program needs 1.", ORT_API_VERSION,
                    " or later");
    }
    if (!state().held.expired()) return refuse("a device is using another library");
    state().base = base;
    Ort::detail::Global::Api(api);
    return {};
  }

 private:
  struct State {
    std::mutex mutex;
    const OrtApiBase* base = OrtGetApiBase();
    std::weak_ptr<const std::string> held;
  };

  static State& state() {
    static State only;
    return only;
  }

  /// A library that is asked for an interface which it lacks prints a complaint.
  static bool is_too_old(std::string_view version) {
    if (!version.starts_with("1.")) return false;
    int minor = 0;
    std::from_chars(version.data() + 2, version.data() + version.size(), minor);
    return minor < ORT_API_VERSION;
  }
};

}  // namespace stepgraph::detail::ort
