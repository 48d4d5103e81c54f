// Writes the tables of tables.hpp as C++ source.
#pragma once

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "stepgraph/core/text.hpp"
#include "stepgraph/static/tables.hpp"

namespace stepgraph::detail {

class SourceWriter {
 public:
  template <class... Parts>
  void put(const Parts&... parts) {
    (write(text_, parts), ...);
  }

  template <class... Parts>
  void member(const Parts&... parts) {
    put("  static constexpr ", parts..., ";\n");
  }

  /// `type` is that of an element.
  template <class Items>
  void array(std::string_view type, std::string_view name, const Items& items) {
    put("  static constexpr ::std::array<", type, ", ", items.size(), "> ", name, "{");
    std::size_t line = 0;
    for (const auto& each : items) {
      if (line == 0) put("{");
      if (line == 0 || text_.size() - line > 50) {
        put("\n     ");
        line = text_.size();
      }
      put(" ");
      item(each);
      put(",");
    }
    put(items.empty() ? "};\n" : "}};\n");
  }

  /// As one string literal, which a compiler reads a hundred times as fast as a list of numbers.
  void bytes(std::string_view name, std::span<const std::byte> all) {
    put("static constexpr ::std::array<char, ", all.size() + 1, "> ", name, "{");
    constexpr std::size_t line = 1024;
    for (std::size_t at = 0; at == 0 || at < all.size(); at += line) {
      put("\n      ");
      quoted(all.subspan(at, all.size() - at < line ? all.size() - at : line));
    }
    put("};\n");
  }

  std::string take() { return std::move(text_); }

 private:
  /// No byte of it can end the literal, or start a trigraph.
  void quoted(std::span<const std::byte> all) {
    text_ += '"';
    for (const std::byte byte : all) {
      const auto c = static_cast<unsigned char>(byte);
      if (c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?') {
        text_ += static_cast<char>(c);
        continue;
      }
      text_ += '\\';
      for (const int shift : {6, 3, 0}) text_ += static_cast<char>('0' + ((c >> shift) & 7));
    }
    text_ += '"';
  }

  /// Left out if it is `usual`, which is the member's default.
  void field(std::string_view name, u64 value, u64 usual) {
    if (value != usual) put(", .", name, " = ", value);
  }
  void field(std::string_view name, Range range) {
    put(", .", name, " = ");
    item(range);
  }

  void item(const std::string& source) { put(source); }
  void item(const Text& text) { quoted(std::as_bytes(std::span(text.view()))); }
  void item(u32 value) { put(value, "U"); }
  void item(u64 value) { put(value, "U"); }
  void item(i64 value) { put(value); }
  void item(std::int32_t value) { put(value); }
  void item(Range range) { put("{", range.begin, ", ", range.end, "}"); }
  void item(Use use) { put("{", use.slot, ", ", use.operand, "}"); }

  void item(float value) {
    if (!std::isfinite(value))
      return put("::std::bit_cast<float>(", std::bit_cast<u32>(value), "U)");
    std::array<char, 32> digits{};
    char* const first = digits.data();
    const auto end =
        std::to_chars(first, first + digits.size(), value, std::chars_format::scientific);
    put(std::string_view(first, end.ptr), "F");
  }

  void item(const SlotRecord& slot) {
    put("{.kind = ::stepgraph::LocationKind{", static_cast<u32>(slot.kind), "}");
    if (slot.swapped) put(", .swapped = true");
    field("operand", slot.operand, none);
    field("position", slot.position, none);
    field("bank", slot.bank, 0);
    field("offset", slot.offset, 0);
    field("bytes", slot.bytes, 0);
    put(", .preference = {.alignment = ", slot.preference.alignment, "}}");
  }

  void item(const CallRecord& call) {
    put("{.kind = ::stepgraph::detail::CallKind{", static_cast<u32>(call.kind), "}");
    field("step", call.step, none);
    field("device", call.device, none);
    field("operation", call.operation, none);
    field("reads", call.reads);
    field("writes", call.writes);
    field("scratch", call.scratch, none);
    field("target", call.target, none);
    put("}");
  }

  void item(const OperandFacts& facts) {
    put("{.source = {::stepgraph::SourceModelIndex(", facts.source.model.value(),
        "), ::stepgraph::OperandIndex(", facts.source.operand.value(),
        ")}, .element = ::stepgraph::ElementType{", static_cast<u32>(facts.element), "}");
    if (facts.has_rank) put(", .has_rank = true");
    if (facts.fixed) put(", .fixed = true");
    field("length", facts.length, 0);
    field("sizes", facts.sizes);
    field("scales", facts.scales);
    field("zero_points", facts.zero_points);
    put(", .axis = ", facts.axis);
    field("copied_at", facts.copied_at, none);
    put("}");
  }

  std::string text_;
};

}  // namespace stepgraph::detail
