// The files of one key in a cache folder. Each is its content, then a hash of its name and content.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "stepgraph/run/options.hpp"
#include "stepgraph/tune/cache/files.hpp"
#include "stepgraph/tune/cache/hash.hpp"

namespace stepgraph::detail::tune {

/// Nothing here fails: trouble becomes a note.
class CacheFolder final : public StepStore {
 public:
  static constexpr u64 most_step_bytes = u64{2} << 30U;

  CacheFolder(std::filesystem::path folder, const Digest& key, std::vector<std::string>& notes)
      : folder_(std::move(folder)), key_(to_hex(key)), notes_(notes) {}

  std::optional<std::vector<std::byte>> load_schedule(u64 limit) {
    return read(key_ + ".schedule", limit);
  }
  void save_schedule(std::span<const std::byte> bytes) { write(key_ + ".schedule", bytes); }

  std::vector<std::byte> load(std::uint32_t device,
                              std::span<const std::uint32_t> operations) override {
    return read(step_name(device, operations), most_step_bytes).value_or(std::vector<std::byte>());
  }
  void save(std::uint32_t device, std::span<const std::uint32_t> operations,
            std::span<const std::byte> compiled) override {
    if (compiled.size() <= most_step_bytes) write(step_name(device, operations), compiled);
  }

 private:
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
                  (bytes ? path.string() + " is damaged, or was written for something else"
                         : bytes.error().message()));
    return std::nullopt;
  }

  void write(const std::string& name, std::span<const std::byte> content) {
    std::error_code failure;
    std::filesystem::create_directories(folder_, failure);
    const Digest digest = seal(name, content);
    const Status written =
        failure ? Error(ErrorCode::io, "cannot make ", folder_.string(), ": ", failure.message())
                : replace_file(folder_ / name, {content, std::as_bytes(std::span(digest))});
    if (!written) note_once(unwritable_, "the cache was not updated: " + written.error().message());
  }

  /// A plan may have hundreds of steps, and one cause.
  void note_once(bool& noted, std::string note) {
    if (!std::exchange(noted, true)) notes_.push_back(std::move(note));
  }

  std::filesystem::path folder_;
  std::string key_;
  std::vector<std::string>& notes_;
  bool damaged_ = false;
  bool unwritable_ = false;
};

}  // namespace stepgraph::detail::tune
