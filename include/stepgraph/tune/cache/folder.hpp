// The files of one key in a cache folder. Each is its content, then a hash of its name and content.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "stepgraph/host/files.hpp"
#include "stepgraph/run/options.hpp"
#include "stepgraph/schedule/cost_table.hpp"
#include "stepgraph/tune/cache/hash.hpp"

namespace stepgraph::detail::tune {

/// Nothing here fails: trouble becomes a note. The key cannot tell apart the builds of a device
/// that has no version, so its steps are neither kept nor served.
class CacheFolder final : public StepStore {
 public:
  static constexpr u64 most_step_bytes = u64{2} << 30U;

  CacheFolder(std::filesystem::path folder, const Digest& key, const CostTable& answers,
              std::vector<std::string>& notes)
      : folder_(std::move(folder)), key_(to_hex(key)), answers_(answers), notes_(notes) {}

  std::optional<std::vector<std::byte>> load_schedule(u64 limit) {
    return read(key_ + ".schedule", limit);
  }
  void save_schedule(std::span<const std::byte> bytes) { write(key_ + ".schedule", bytes); }

  std::vector<std::byte> load(std::uint32_t device,
                              std::span<const std::uint32_t> operations) override {
    if (!has_version(device)) return {};
    return read(step_name(device, operations), most_step_bytes).value_or(std::vector<std::byte>());
  }
  void save(std::uint32_t device, std::span<const std::uint32_t> operations,
            std::span<const std::byte> compiled) override {
    const std::string_view name = answers_.device(device).name;
    if (!has_version(device)) {
      note_unless_noted(concat("the steps of ", name,
                               " are not cached: it has no version() to tell its builds apart"));
    } else if (compiled.size() > most_step_bytes) {
      note_unless_noted(
          concat("a step of ", name, " is not cached: it has over ", most_step_bytes, " bytes"));
    } else {
      write(step_name(device, operations), compiled);
    }
  }
  void not_saved(const Error& cause) override {
    note_once(unwritable_, "the cache was not updated: " + cause.message());
  }

 private:
  bool has_version(u32 device) const { return !answers_.device(device).version.empty(); }

  std::string step_name(u32 device, std::span<const u32> operations) const {
    return key_ + "-" + to_hex(Hasher().add(device).add_all(operations).digest()) + ".step";
  }

  static Digest seal(const std::string& name, std::span<const std::byte> content) {
    return Hasher().add_all(name).add_all(content).digest();
  }

  std::optional<std::vector<std::byte>> read(const std::string& name, u64 limit) {
    const std::filesystem::path path = folder_ / name;
    if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return std::nullopt;
    Result<std::vector<std::byte>> bytes = read_whole(path, limit + sizeof(Digest));
    if (bytes && bytes->size() >= sizeof(Digest)) {
      const std::span<const std::byte> all = *bytes;
      const Digest expected = seal(name, all.first(all.size() - sizeof(Digest)));
      if (std::ranges::equal(all.last(sizeof(Digest)), std::as_bytes(std::span(expected)))) {
        bytes->resize(all.size() - sizeof(Digest));
        return std::move(*bytes);
      }
    }
    note_once(damaged_,
              "ignored a file of the cache: " +
                  (bytes ? os::to_utf8(path) + " is damaged, or was written for something else"
                         : bytes.error().message()));
    return std::nullopt;
  }

  /// A compiled step may hold weights, so the files are their owner's alone. The hash shows one
  /// that a power cut has damaged.
  void write(const std::string& name, std::span<const std::byte> content) {
    if (!std::exchange(opened_, true)) make_private();
    const Digest digest = seal(name, content);
    if (!replace_file(folder_ / name, {content, std::as_bytes(std::span(digest))},
                      os::Open::create_private, [](int) { return true; })) {
      not_saved(system_error("cannot write ", os::to_utf8(folder_ / name)));
    }
  }

  /// Makes the folder, or closes to others the entries that are in it already.
  void make_private() {
    namespace fs = std::filesystem;
    std::error_code failure;
    if (fs::create_directories(folder_, failure)) {
      os::make_private(folder_);
    } else if (failure) {
      not_saved(
          Error(ErrorCode::io, "cannot make ", os::to_utf8(folder_), ": ", failure.message()));
    }
    for (fs::directory_iterator entry(folder_, failure); entry != end(entry);
         entry.increment(failure)) {
      const std::string name = os::to_utf8(entry->path().filename());
      if (name.find_first_not_of("0123456789abcdef") == key_.size() &&
          (name.ends_with(".step") || name.ends_with(".schedule")) &&
          entry->symlink_status(failure).type() == fs::file_type::regular) {
        os::make_private(entry->path());
      }
    }
  }

  /// A plan may have hundreds of steps, and one cause.
  void note_once(bool& noted, std::string note) {
    if (!std::exchange(noted, true)) notes_.push_back(std::move(note));
  }

  void note_unless_noted(std::string_view note) {
    if (std::ranges::find(notes_, note) == notes_.end()) notes_.emplace_back(note);
  }

  std::filesystem::path folder_;
  std::string key_;
  const CostTable& answers_;
  std::vector<std::string>& notes_;
  bool opened_ = false;
  bool damaged_ = false;
  bool unwritable_ = false;
};

}  // namespace stepgraph::detail::tune
