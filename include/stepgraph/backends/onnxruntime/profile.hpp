// A session that profiles, and the times of its kernels.
//
// ONNX Runtime profiles a session from when it is made until the profile is read, and never again.
// So each profiled run has sessions of its own, and other runs pay nothing.
#pragma once

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "stepgraph/backends/onnxruntime/kernel_origins.hpp"
#include "stepgraph/backends/onnxruntime/session.hpp"
#include "stepgraph/host/files.hpp"
#include "stepgraph/host/scratch_files.hpp"
#include "stepgraph/run/profiler.hpp"

namespace stepgraph::detail::ort {

/// Not thread-safe.
class Profile {
 public:
  /// The profile's file loses its name before this returns, so nothing is left if a run crashes.
  Profile(const Engine& engine, OpStep model, WrittenStep written) {
    name_nodes(*written.model.mutable_graph());
    const PrivateFolder folder = PrivateFolder::make().value();
    const FileSizeSignalBlock no_signal;
    const std::filesystem::path optimised = folder.path() / "optimised.onnx";
    session_ =
        SessionMaker(engine, model, written).open_to_profile(folder.path() / "profile", optimised);
    // The profile counts from a time on another clock.
    const std::chrono::nanoseconds started(session_.runtime.GetProfilingStartTimeNs());
    const auto elapsed = std::chrono::high_resolution_clock::now().time_since_epoch() - started;
    started_ = Clock::now() - elapsed;
    for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
      if (entry.path().extension() == ".json")
        file_ = std::move(open_regular_file(entry.path(), unlimited).value().descriptor);
    }
    const Memory bytes = map_regular_file(optimised, max_message_bytes).value();
    pb::ModelProto saved;
    if (!parse_message(saved, bytes_in(bytes)))
      throw BadResultAccess(Error(ErrorCode::io, "ONNX Runtime wrote only a part of a step"));
    origins_ = OriginFinder(written).find(*saved.mutable_graph());
    for (pb::NodeProto* node : all_nodes(*saved.mutable_graph())) {
      pb::AttributeProto* body = find_attribute(*node, "body");
      if (body != nullptr) trip_ = (std::max)(trip_, all_nodes(*body->mutable_g()).size());
    }
  }
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile() { stop(); }

  /// For one more call.
  OrtSession* session() {
    count_events(origins_.size());
    return session_.runtime;
  }
  void count_trip() { count_events(trip_); }

  void report(Clock::time_point origin, const std::function<void(const KernelTime&)>& to) {
    stop();
    const Memory file = map(file_.get(), {}).value();
    for (std::string_view rest(reinterpret_cast<const char*>(file.data()), to_size(file.size()));
         !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix((std::min)(line.size() + 1, rest.size()));
      const std::string_view name = after(line, R"("name" :")");
      const auto node = origins_.find(std::string(name.substr(0, name.find("_kernel_time\""))));
      if (node == origins_.end()) continue;
      to({.name = node->second.type,
          .operations = node->second.operations,
          .start = started_ + microseconds(after(line, R"("ts" :)")) - origin,
          .duration = microseconds(after(line, R"("dur" :)"))});
    }
  }

 private:
  /// An event takes over a kilobyte until the profile is read, and a loop can make any number.
  static constexpr std::size_t most_events = 50'000;

  /// The profile has one event on each line, with its node's name unescaped.
  static void name_nodes(pb::GraphProto& graph) {
    for (std::size_t number = 0; pb::NodeProto* node : all_nodes(graph)) {
      std::string& name = *node->mutable_name();
      std::erase_if(name, [](char c) { return c == '"' || c == '\n'; });
      name += "@" + std::to_string(number++);
    }
  }

  static std::string_view after(std::string_view line, std::string_view key) {
    const std::size_t at = line.find(key);
    return at == std::string_view::npos ? std::string_view() : line.substr(at + key.size());
  }

  static std::chrono::microseconds microseconds(std::string_view text) {
    i64 number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return std::chrono::microseconds(number);
  }

  void count_events(std::size_t coming) {
    if (events_ >= most_events) stop();
    events_ += coming;
  }

  /// Writes the file. The session runs on without profiling.
  void stop() {
    if (std::exchange(stopped_, true)) return;
    const FileSizeSignalBlock no_signal;
    attempt([&] { session_.runtime.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()); });
  }

  Session session_;
  FileDescriptor file_;
  Clock::time_point started_;
  KernelOrigins origins_;
  std::size_t trip_ = 0;  // The most nodes in one trip of a loop.
  std::size_t events_ = 0;
  bool stopped_ = false;
};

/// One execution's, for one segment. If no profile can be made, as with a full temporary folder,
/// the segment runs without.
class SegmentProfiler final : public Profiler {
 public:
  /// `open(profile)` makes one.
  explicit SegmentProfiler(std::function<void(std::optional<Profile>&)> open)
      : open_(std::move(open)) {}

  Profile* profile() { return profile_ ? &*profile_ : nullptr; }

  void begin() override {
    attempt([&] { open_(profile_); });
  }
  void end(Clock::time_point origin,
           const std::function<void(const KernelTime&)>& report) override {
    if (profile_) attempt([&] { profile_->report(origin, report); });
    profile_.reset();
  }

 private:
  std::function<void(std::optional<Profile>&)> open_;
  std::optional<Profile> profile_;
};

}  // namespace stepgraph::detail::ort
