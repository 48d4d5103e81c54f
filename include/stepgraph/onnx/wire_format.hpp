// Parsing a protobuf message without copying its large fields.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <cstddef>
#include <span>

#include "stepgraph/core/arithmetic.hpp"

namespace stepgraph::detail {

/// Parses `bytes` into `message`, except that `take(content)` gets each `field` of them.
template <class Take>
bool parse_around(std::span<const std::byte> bytes, int field,
                  google::protobuf::MessageLite& message, const Take& take) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const u8*>(bytes.data()),
                                            static_cast<int>(bytes.size()));
  const auto position = [&] { return static_cast<std::size_t>(in.CurrentPosition()); };
  std::size_t merged = 0;
  const auto merge_up_to = [&](std::size_t end) {
    return message.MergeFromString(
        {reinterpret_cast<const char*>(bytes.data()) + merged, end - merged});
  };
  while (position() < bytes.size()) {
    const std::size_t start = position();
    const u32 tag = in.ReadTag();
    if (tag != Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED)) {
      if (!Wire::SkipField(&in, tag)) return false;
      continue;
    }
    int length = 0;
    if (!merge_up_to(start) || !in.ReadVarintSizeAsInt(&length) || !in.Skip(length)) return false;
    merged = position();
    if (!take(bytes.first(merged).last(static_cast<std::size_t>(length)))) return false;
  }
  return merge_up_to(bytes.size());
}

}  // namespace stepgraph::detail
