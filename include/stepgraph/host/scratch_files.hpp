// Files and folders that last only while this process needs them.
#pragma once

#include <filesystem>
#include <system_error>
#include <utility>

#include "stepgraph/core/result.hpp"
#include "stepgraph/host/file_descriptor.hpp"

namespace stepgraph::detail {

/// A name in `folder` that no other thread or process picks. Create it only if it is not taken.
inline os::Path fresh_name(const os::Path& folder) {
  return folder / concat(".stepgraph-", os::process_id(), "-", os::random_number()).view();
}

inline Result<os::Path> temporary_folder() {
  std::error_code failure;
  os::Path folder = std::filesystem::temp_directory_path(failure);
  if (failure) return Error(ErrorCode::io, "there is no temporary folder: ", failure.message());
  return folder;
}

/// An empty file in the temporary folder, which goes with its last descriptor or mapping.
inline Result<FileDescriptor> open_scratch_file() {
  const Result<os::Path> folder = temporary_folder();
  STEPGRAPH_TRY(folder);
  FileDescriptor file(os::open_nameless(*folder));
  if (!file) file = FileDescriptor(os::open(fresh_name(*folder), os::Open::create_scratch));
  if (!file) return system_error("cannot make a file in ", os::to_utf8(*folder));
  return file;
}

/// A new folder in the temporary folder, which only its owner can enter. It is deleted with what
/// is in it.
class PrivateFolder {
 public:
  static Result<PrivateFolder> make() {
    const Result<os::Path> parent = temporary_folder();
    STEPGRAPH_TRY(parent);
    os::Path path = fresh_name(*parent);
    if (!os::make_private_folder(path)) return system_error("cannot make ", os::to_utf8(path));
    return PrivateFolder(std::move(path));
  }

  PrivateFolder(PrivateFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~PrivateFolder() {
    if (std::error_code ignored; !path_.empty()) std::filesystem::remove_all(path_, ignored);
  }

  const os::Path& path() const { return path_; }

 private:
  explicit PrivateFolder(os::Path path) : path_(std::move(path)) {}

  os::Path path_;
};

}  // namespace stepgraph::detail
