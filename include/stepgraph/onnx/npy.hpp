// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/onnx/tensor_value.hpp"

namespace stepgraph::detail::npy {

inline constexpr std::string_view magic = "\x93NUMPY";

inline constexpr auto codes = [] {
  using enum ElementType;
  return std::to_array<std::pair<std::string_view, ElementType>>({{"b1", boolean},
                                                                  {"i1", i8},
                                                                  {"u1", u8},
                                                                  {"i2", i16},
                                                                  {"u2", u16},
                                                                  {"i4", i32},
                                                                  {"u4", u32},
                                                                  {"i8", i64},
                                                                  {"u8", u64},
                                                                  {"f2", f16},
                                                                  {"f4", f32},
                                                                  {"f8", f64},
                                                                  {"c8", c64},
                                                                  {"c16", c128}});
}();

template <class... Parts>
Error bad(const Parts&... parts) {
  return Error(ErrorCode::invalid_argument, parts...);
}

inline std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr((std::min)(text.find_first_not_of(characters), text.size()));
}

/// The header is a Python dictionary. This gives the text from the value of `key` on.
inline std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  return at == std::string_view::npos ? "" : skip(header.substr(at + key.size()), "'\": ");
}

inline Result<std::vector<i64>> shape_of(std::string_view text) {
  if (!text.starts_with('(')) return bad("its header has no shape");
  std::vector<i64> shape;
  for (text = skip(text.substr(1), " "); !text.starts_with(')');) {
    const auto [end, failure] =
        std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (failure != std::errc()) return bad("its shape is not a list of 64-bit integers");
    text = skip(text.substr(static_cast<std::size_t>(end - text.data())), "L, ");
  }
  return shape;
}

/// Writes the column-major `source` over `tensor`.
inline void from_fortran_order(std::string_view source, const onnx::TensorValue& tensor) {
  const Shape& shape = tensor.shape();
  const std::size_t size = bits_of(tensor.element_type()) / 8;
  for (u64 from = 0, elements = shape.elements(); from < elements; ++from) {
    u64 to = 0;
    u64 rest = from;
    for (const i64 extent : shape) {
      to = (to * static_cast<u64>(extent)) + (rest % static_cast<u64>(extent));
      rest /= static_cast<u64>(extent);
    }
    std::memcpy(tensor.memory().data() + (to * size), &source[to_size(from * size)], size);
  }
}

inline void swap_bytes(const onnx::TensorValue& tensor) {
  const unsigned unit = natural_alignment(tensor.element_type());
  std::byte* data = tensor.memory().data();
  for (u64 at = 0; at < tensor.memory().size(); at += unit)
    std::reverse(data + at, data + at + unit);
}

/// `file` starts with `magic`.
inline Result<onnx::TensorValue> read(std::string_view file) {
  if (file.size() < 12) return bad("it ends within its header");
  if (file[6] < 1 || file[6] > 3) return bad("its format version is not 1, 2 or 3");
  const std::size_t start = file[6] == 1 ? 10 : 12;
  u32 length = 0;
  std::memcpy(&length, &file[8], start - 8);
  if (length > file.size() - start) return bad("it ends within its header");
  const std::string_view header = file.substr(start, length);
  const std::string_view data = file.substr(start + length);

  std::string_view type = value_of(header, "descr");
  type = type.substr(0, type.find_first_of("'\""));
  const auto code = std::ranges::find(codes, skip(type, "<>|="), [](auto c) { return c.first; });
  if (code == codes.end()) return bad("its type '", type, "' is not a plain number or a bool");
  const std::string_view order = value_of(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) {
    return bad("its header has no fortran_order");
  }
  const Result<std::vector<i64>> shape = shape_of(value_of(header, "shape"));
  STEPGRAPH_TRY(shape);

  auto tensor = onnx::TensorValue::copy(code->second, *shape, std::as_bytes(std::span(data)));
  if (tensor && order.starts_with("True")) from_fortran_order(data, *tensor);
  if (tensor && type.starts_with('>')) swap_bytes(*tensor);
  return tensor;
}

/// All that comes before the elements.
inline Result<std::string> header_for(const onnx::TensorValue& tensor) {
  const auto code =
      std::ranges::find(codes, tensor.element_type(), [](auto c) { return c.second; });
  if (code == codes.end()) return bad("NumPy has no type for ", name_of(tensor.element_type()));
  std::string text(concat("{'descr': '<", code->first, "', 'fortran_order': False, 'shape': ("));
  for (const i64 size : tensor.shape()) text += std::to_string(size) + ", ";
  text += "), }";
  text.resize(to_size(round_up(text.size() + 11, 64)) - 11, ' ');
  text += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size() % 256),
                                       static_cast<char>(text.size() / 256)};
  return std::string(magic) + version_and_length + text;
}

}  // namespace stepgraph::detail::npy
