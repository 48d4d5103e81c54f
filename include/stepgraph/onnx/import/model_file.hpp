// Parses a model, and moves its large weights to a scratch file on the way.
//
// Most devices repack a weight and never read the original again, but the model must keep it. On
// the heap it would stay resident; in a mapped file its pages can go. The model's own file will
// not do, because protobuf does not align what it stores.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "stepgraph/host/files.hpp"
#include "stepgraph/host/pages.hpp"
#include "stepgraph/onnx/import/external_data.hpp"
#include "stepgraph/onnx/load_options.hpp"
#include "stepgraph/onnx/wire_format.hpp"

namespace stepgraph::detail::onnx_import {

inline void check_parsed(bool parsed, const pb::ModelProto& model) {
  if (parsed && model.has_graph()) return;
  reject("it is not an ONNX model, or it is cut short, or its graphs nest more than 30 deep");
}

class ModelFile {
  using Bytes = std::span<const std::byte>;

 public:
  ModelFile(Memory file, const onnx::LoadOptions& options, ExternalData& files)
      : file_(std::move(file)), shared_(options.shared_weights), files_(files) {
    if (!options.page_weights || file_.size() < 1U << 20U) return;
    if (Result<FileDescriptor> scratch = open_scratch_file()) scratch_ = std::move(*scratch);
  }

  /// The weights that were moved become external data, which `files` can find. So do those that
  /// another model holds already.
  pb::ModelProto parse() && {
    pb::ModelProto model;
    const auto read_graph = [&](Bytes bytes) {
      pb::GraphProto& graph = *model.mutable_graph();
      return parse_around(bytes, pb::GraphProto::kInitializerFieldNumber, graph,
                          [&](Bytes tensor) { return read(tensor, *graph.add_initializer()); });
    };
    check_parsed(
        parse_around(bytes_in(file_), pb::ModelProto::kGraphFieldNumber, model, read_graph), model);
    if (end_ != 0) files_.add(scratch_name, map_file_descriptor(scratch_.get()).value());
    return model;
  }

 private:
  static constexpr const char* scratch_name = "/scratch";

  struct Place {
    std::string location;
    u64 offset;
  };

  bool read(Bytes bytes, pb::TensorProto& tensor) {
    Bytes data;
    const auto keep = [&](Bytes raw) {
      data = raw;
      return true;
    };
    if (!parse_around(bytes, pb::TensorProto::kRawDataFieldNumber, tensor, keep)) return false;
    if (data.empty() || tensor.data_location() == pb::TensorProto::EXTERNAL) return true;
    const std::optional<Place> place = data.size() < 16384 ? std::nullopt : place_for(tensor, data);
    if (!place) {
      tensor.mutable_raw_data()->assign(reinterpret_cast<const char*>(data.data()), data.size());
      if (data.size() >= 1U << 18U) release_pages(file_);
      return true;
    }
    tensor.set_data_location(pb::TensorProto::EXTERNAL);
    for (const auto& [key, value] :
         std::map<std::string, std::string>{{"location", place->location},
                                            {"offset", std::to_string(place->offset)},
                                            {"length", std::to_string(data.size())}}) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    return true;
  }

  /// A weight that is held already is not written again.
  std::optional<Place> place_for(const pb::TensorProto& tensor, Bytes data) {
    const Content content{element_from_onnx(tensor.data_type()).value_or(ElementType::opaque),
                          data};
    const auto [entry, is_new] = places_.try_emplace(content);
    std::optional<Place>& place = entry->second;
    if (is_new) {
      const Memory held = shared_ != nullptr ? shared_->find(content) : Memory();
      const u64 offset = round_up(end_, 4096);
      if (held) {
        place = {"/shared/" + std::to_string(places_.size()), 0};
        files_.add(place->location, held);
        release_pages(held);
      } else if (move_to_scratch(data, offset)) {
        end_ = offset + data.size();
        return place = {scratch_name, offset};
      }
    }
    release_pages(file_);  // Comparing has read them.
    return place;
  }

  /// False if there is no scratch file, or no room in it.
  bool move_to_scratch(Bytes data, u64 offset) const {
    const auto from = static_cast<u64>(data.data() - file_.data());
    return scratch_ && os::seek(scratch_.get(), offset) &&
           copy_all(scratch_.get(), file_.file_descriptor(), from, data.size());
  }

  Memory file_;
  const onnx::SharedWeights* shared_;
  ExternalData& files_;
  std::map<Content, std::optional<Place>> places_;
  FileDescriptor scratch_;
  u64 end_ = 0;
};

}  // namespace stepgraph::detail::onnx_import
