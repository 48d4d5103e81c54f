// The definitions for tflite/load.hpp.
#pragma once

#include <vector>

#include "stepgraph/device/slot_calls.hpp"
#include "stepgraph/host/files.hpp"
#include "stepgraph/tflite/importer.hpp"
#include "stepgraph/tflite/load.hpp"  // NOLINT(misc-header-include-cycle)

namespace stepgraph::tflite {

STEPGRAPH_DECL Result<Model<Op>> load(std::span<const std::byte> bytes) {
  using detail::tflite_import::most_bytes;
  if (bytes.size() > most_bytes)
    return Error(ErrorCode::limit_exceeded, "a model has at most ", most_bytes, " bytes");
  return detail::guarded(ErrorCode::invalid_model, [&]() -> Result<Model<Op>> {
    const Result<Memory> copy = Memory::allocate(bytes.size());
    STEPGRAPH_TRY(copy);
    detail::copy_bytes(copy->data(), bytes.data(), bytes.size());
    return detail::tflite_import::Importer(*copy).run();
  });
}

STEPGRAPH_DECL Result<Model<Op>> load(const std::filesystem::path& path) {
  const Result<std::vector<std::byte>> bytes =
      detail::read_whole(path, detail::tflite_import::most_bytes);
  STEPGRAPH_TRY(bytes);
  return load(std::span(*bytes));
}

}  // namespace stepgraph::tflite
