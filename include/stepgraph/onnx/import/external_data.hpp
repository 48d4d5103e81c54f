// Tensors whose bytes are in files beside the model.
#pragma once

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "stepgraph/host/files.hpp"
#include "stepgraph/onnx/import/graph.hpp"

namespace stepgraph::detail::onnx_import {

/// Maps each file once. With links followed, a file must be under `folder`, or under `real_folder`,
/// where the model's own file really is: in a model cache, both are links into one store.
class ExternalData {
  using Path = std::filesystem::path;

 public:
  ExternalData(Path folder, Path real_folder)
      : folder_(std::move(folder)), real_folder_(std::move(real_folder)) {}

  void add(const std::string& location, Memory file) { files_[location] = std::move(file); }

  /// The files that have been read.
  const std::vector<Path>& paths() const { return paths_; }

  /// Any tensor of the model. `proto` may be left empty.
  onnx::TensorValue take(pb::TensorProto& proto) {
    if (proto.data_location() != pb::TensorProto::EXTERNAL) return take_tensor(proto).value();
    const ElementType element = element_from_onnx(proto.data_type()).value();
    if (element == ElementType::object) reject("strings cannot be external data");
    const u64 length = checked_length(element, proto.dims()).value();
    std::map<std::string, std::string> entries;
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    if (const u64 stated = number(entries["length"], length); stated != length) {
      reject("it needs ", length, " bytes, but its external data has ", stated);
    }
    const std::string& location = entries["location"];
    Memory bytes =
        within([&] { return concat("external data '", location, "'"); },
               [&] { return file(location).region(number(entries["offset"], 0), length).value(); });
    if (bytes.offset() % natural_alignment(element) != 0) {
      bytes = copy_of(bytes_in(bytes)).value();
    }
    return {element, proto.dims(), std::move(bytes)};
  }

  /// Brings the data of every tensor in `attribute` into it, so that no device is told of a file.
  void embed(pb::AttributeProto& attribute) {
    if (attribute.has_t()) embed(*attribute.mutable_t());
    if (attribute.has_sparse_tensor()) embed(*attribute.mutable_sparse_tensor());
    if (attribute.has_g()) embed(*attribute.mutable_g());
    for (auto& tensor : *attribute.mutable_tensors()) embed(tensor);
    for (auto& tensor : *attribute.mutable_sparse_tensors()) embed(tensor);
    for (auto& graph : *attribute.mutable_graphs()) embed(graph);
  }

 private:
  void embed(pb::TensorProto& proto) {
    if (proto.data_location() != pb::TensorProto::EXTERNAL) return;
    const onnx::TensorValue tensor = take(proto);
    embedded_ += tensor.memory().size();
    if (embedded_ > max_message_bytes / 2) {
      refuse(ErrorCode::limit_exceeded, "attributes hold more than 1 GiB of external data");
    }
    proto.clear_external_data();
    proto.clear_data_location();
    proto.mutable_raw_data()->assign(tensor.values<char>().begin(), tensor.values<char>().end());
  }
  void embed(pb::SparseTensorProto& proto) {
    embed(*proto.mutable_values());
    embed(*proto.mutable_indices());
  }
  void embed(pb::GraphProto& graph) {
    for (auto& tensor : *graph.mutable_initializer()) embed(tensor);
    for (auto& tensor : *graph.mutable_sparse_initializer()) embed(tensor);
    for (auto& node : *graph.mutable_node()) {
      for (auto& attribute : *node.mutable_attribute()) embed(attribute);
    }
  }

  static u64 number(const std::string& text, u64 otherwise) {
    const char* end = text.data() + text.size();
    const auto read = std::from_chars(text.data(), end, otherwise);
    if (!text.empty() && (read.ec != std::errc() || read.ptr != end)) {
      reject("'", text, "' is not an offset or a length");
    }
    return otherwise;
  }

  static bool is_under(const Path& path, const Path& folder) {
    const Path real = os::real_path(folder);
    return !real.empty() && std::ranges::mismatch(real, path).in1 == real.end();
  }

  const Memory& file(const std::string& location) {
    if (const auto found = files_.find(location); found != files_.end()) return found->second;
    if (folder_.empty()) reject("the model was given as bytes, with no folder");
    const Path relative = os::from_utf8(location).lexically_normal();
    // On Windows, neither `C:x` nor `\x` is absolute.
    if (relative.empty() || relative.has_root_path() || *relative.begin() == "..") {
      reject("it must be a relative path inside the model's folder");
    }
    const Path real = os::real_path(folder_ / relative);
    if (real.empty()) refuse(ErrorCode::io, system_error("cannot open it").cause());
    if (!is_under(real, folder_) && !is_under(real, real_folder_)) {
      reject("it is a link that leads out of the model's folder");
    }
    paths_.push_back(real);
    // A descriptor lets another process map the weights, but a model may have a file for each.
    OpenFile opened = open_regular_file(real, unlimited).value();
    if (paths_.size() <= 64)
      return files_[location] = map_and_keep(std::move(opened.descriptor), {}).value();
    if (opened.size > 65536) return files_[location] = map(opened.descriptor.get(), {}).value();
    return files_[location] = copy_of(read_whole(real, unlimited).value()).value();
  }

  Path folder_;
  Path real_folder_;
  std::map<std::string, Memory> files_;
  std::vector<Path> paths_;
  u64 embedded_ = 0;
};

}  // namespace stepgraph::detail::onnx_import
