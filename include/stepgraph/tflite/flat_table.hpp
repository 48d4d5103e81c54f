// Reads a FlatBuffer without generated code. Each field passes the library's verifier first.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "stepgraph/core/result.hpp"

namespace stepgraph::detail::tflite_import {

struct Field {
  u32 number = 0;
  std::string_view name;
};

/// The first damage is kept, and what is damaged reads as if it were absent.
class FlatFile {
 public:
  /// `bytes` are aligned to 8, and fewer than 2^31.
  explicit FlatFile(std::span<const std::byte> bytes)
      : start_(reinterpret_cast<const u8*>(bytes.data())),
        verifier_(start_, bytes.size(), 64, none),
        budget_((16 * u64{bytes.size()}) + (1U << 24U)) {}

  const u8* start() const { return start_; }
  flatbuffers::Verifier& verifier() { return verifier_; }
  const Status& status() const { return status_; }

  /// Returns `is_sound`.
  bool check(bool is_sound, std::string_view what) {
    if (!is_sound && status_) {
      status_ = Error(ErrorCode::invalid_model, "the file is damaged or cut short: ", what,
                      " fails verification");
    }
    return is_sound;
  }

  /// Tables may share their parts, so a small file can stand for a vast model. Says whether this
  /// many more bytes may be made of it.
  bool spend(u64 bytes) {
    if (bytes > budget_ && status_) {
      status_ = Error(ErrorCode::limit_exceeded,
                      "the file's tables unfold to more than 16 times its size");
    }
    budget_ = bytes > budget_ ? 0 : budget_ - bytes;
    return status_.has_value();
  }

 private:
  const u8* start_;
  flatbuffers::Verifier verifier_;
  u64 budget_;
  Status status_;
};

/// False if it is absent; then each of its fields is.
class FlatTable {
 public:
  static FlatTable root(FlatFile& file) { return {file, file.start(), "the root table"}; }

  explicit operator bool() const { return table_ != nullptr; }

  template <class T>
  T scalar(Field field, T otherwise = {}) const {
    const bool sound =
        table_ != nullptr &&
        file_->check(table_->VerifyField<T>(file_->verifier(), slot(field), sizeof(T)), field.name);
    return sound ? table_->GetField<T>(slot(field), otherwise) : otherwise;
  }

  FlatTable table(Field field) const { return {*file_, address(field), field.name}; }

  /// The length of a vector of tables, and one of them.
  u32 count(Field field) const { return detail::count(elements(field, 4)) / 4; }
  FlatTable table(Field field, u32 index) const {
    return {*file_, index < count(field) ? &elements(field, 4)[4 * index] : nullptr, field.name};
  }

  template <class T>
  std::vector<T> numbers(Field field) const {
    const std::span<const u8> stored = elements(field, sizeof(T));
    if (stored.empty() || !file_->spend(stored.size())) return {};
    std::vector<T> all(stored.size() / sizeof(T));
    std::memcpy(all.data(), stored.data(), stored.size());  // Writers do not align 64-bit numbers.
    return all;
  }
  std::span<const u8> bytes(Field field) const { return elements(field, 1); }
  std::string_view text(Field field) const {
    const std::span<const u8> stored = bytes(field);
    if (!file_->spend(stored.size())) return {};
    return {reinterpret_cast<const char*>(stored.data()), stored.size()};
  }

 private:
  /// The table that the offset at `reference` leads to.
  FlatTable(FlatFile& file, const u8* reference, std::string_view what) : file_(&file) {
    const u8* const target = follow(reference, what);
    if (target == nullptr || !file.check(file.verifier().VerifyTableStart(target), what)) return;
    file.verifier().EndTable();
    table_ = reinterpret_cast<const flatbuffers::Table*>(target);
  }

  static flatbuffers::voffset_t slot(Field field) {
    return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field.number));
  }
  const u8* address(Field field) const {
    return table_ != nullptr ? table_->GetAddressOf(slot(field)) : nullptr;
  }
  const u8* follow(const u8* reference, std::string_view what) const {
    if (reference == nullptr) return nullptr;
    const std::size_t offset =
        file_->verifier().VerifyOffset(static_cast<std::size_t>(reference - file_->start()));
    return file_->check(offset != 0, what) ? reference + offset : nullptr;
  }

  std::span<const u8> elements(Field field, std::size_t size) const {
    const u8* const vector = follow(address(field), field.name);
    if (vector == nullptr ||
        !file_->check(file_->verifier().VerifyVectorOrString(vector, size), field.name)) {
      return {};
    }
    return {vector + 4, flatbuffers::ReadScalar<u32>(vector) * size};
  }

  FlatFile* file_;
  const flatbuffers::Table* table_ = nullptr;
};

}  // namespace stepgraph::detail::tflite_import
