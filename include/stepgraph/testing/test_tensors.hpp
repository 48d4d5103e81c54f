// How a test device reads, writes and inspects the tensors of a request.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stepgraph/core/support.hpp"
#include "stepgraph/device/request.hpp"
#include "stepgraph/host/memory_space.hpp"
#include "stepgraph/testing/test_device_options.hpp"

namespace stepgraph::detail {

class TestTensors {
  using Value = testing::Value;

 public:
  static constexpr std::byte poison{0xA5};

  /// Tensors that the library lays out are checked against `promised`.
  TestTensors(const testing::TestDeviceOptions& options, const MemorySpace& space,
              testing::Witness& witness, MemoryPreference promised)
      : options_(options), space_(space), witness_(witness), promised_(promised) {}

  u64 stored_size(ShapeView shape) const {
    return options_.header_bytes + (sizeof(std::int32_t) * element_count(shape));
  }

  Memory allocate(u64 bytes) const {
    const auto buffer = std::make_shared<std::vector<std::byte>>(to_size(bytes), poison);
    return space_.adopt(std::shared_ptr<void>(buffer, buffer->data()), bytes);
  }

  std::vector<std::byte> encode(const Value& value) const {
    Value scrambled{.items = {value.items.rbegin(), value.items.rend()}};
    for (std::int32_t& item : scrambled.items) item = ~item;
    std::vector<std::byte> bytes = scrambled.bytes();
    bytes.insert(bytes.begin(), to_size(options_.header_bytes), std::byte{1});
    return bytes;
  }

  Value decode(ElementType element, const Shape& shape, const std::byte* stored) const {
    Value value = Value::read(ElementType::i32, shape, stored + options_.header_bytes);
    std::reverse(value.items.begin(), value.items.end());
    for (std::int32_t& item : value.items) item = ~item;
    return Value::of(element, shape, std::move(value.items));
  }

  /// `own` says whether the tensor should be in the device's own memory.
  Value read(ConstTensor tensor, bool own) const {
    if (!inspect(tensor, own)) return {.shape = {1}, .items = {0}};
    return own ? decode(tensor.element_type(), tensor.shape(), bytes_of(tensor).data())
               : Value::read(tensor.element_type(), tensor.shape(), tensor.data());
  }

  /// Also spoils the padding, as a device may.
  void write(Tensor tensor, const Value& value, bool own) const {
    if (!inspect(tensor, own)) return;
    if (Shape(tensor.shape()) != value.shape) {
      complain("an output of shape ", Shape(tensor.shape()), " should be ", value.shape);
      return;
    }
    spoil(tensor);
    const std::vector<std::byte> bytes = own ? encode(value) : value.bytes();
    std::copy(bytes.begin(), bytes.end(), bytes_of(tensor).begin());
  }

  static void spoil(Tensor tensor) {
    const std::span<std::byte> bytes = bytes_of(tensor);
    std::fill(bytes.begin(), bytes.end(), poison);
  }

  void use_scratch(Tensor scratch) const {
    if (scratch.padded_length() < options_.scratch_bytes) complain("the scratch is too small");
    if (options_.scratch_bytes != 0) inspect_layout(scratch, options_.scratch_bytes);
    spoil(scratch);
  }

  /// That what may be written is apart from everything else.
  void inspect_overlaps(const Request& request, InPlace consent) const {
    std::vector<std::span<std::byte>> written{bytes_of(request.scratch())};
    for (std::size_t i = 0; i < request.output_count(); ++i) {
      const std::span<std::byte> output = bytes_of(request.output(i));
      for (const std::span<std::byte> other : written) {
        if (overlap(output, other)) complain("output ", i, " overlaps another, or the scratch");
      }
      written.push_back(output);
    }
    for (std::size_t i = 0; i < request.input_count(); ++i) {
      const ConstTensor input = request.input(i);
      const std::span<std::byte> bytes = bytes_of(input);
      for (std::size_t other = 0; other < written.size(); ++other) {
        const bool in_place = other == 1 && may_share(request, i, consent);
        if (overlap(bytes, written[other]) && !in_place) complain("input ", i, " may be written");
      }
    }
  }

  template <class... Parts>
  void complain(const Parts&... parts) const {
    witness_.complain(std::string(concat(options_.name, ": ", parts...)));
  }

 private:
  static std::span<std::byte> bytes_of(ConstTensor tensor) {
    if (tensor.padded_length() == 0) return {};
    if (tensor.pool().is_on_host()) {
      return {static_cast<std::byte*>(const_cast<void*>(tensor.data())),
              to_size(tensor.padded_length())};
    }
    return {static_cast<std::byte*>(tensor.pool().handle()) + tensor.offset(),
            to_size(tensor.padded_length())};
  }

  static bool may_share(const Request& request, std::size_t position, InPlace consent) {
    const std::byte* const input = bytes_of(request.input(position)).data();
    const std::byte* const output = bytes_of(request.output(0)).data();
    if (consent.input())
      return consent.input() == position &&
             address_of(output) + consent.lead() <= address_of(input);
    return consent.is_allowed() && input == output &&
           request.input(position).length() == request.output(0).length();
  }

  static bool overlap(std::span<std::byte> a, std::span<std::byte> b) {
    const std::less<> before;
    return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
           before(b.data(), a.data() + a.size());
  }

  /// Returns whether the tensor can be touched.
  bool inspect(ConstTensor tensor, bool own) const {
    const u64 length = byte_count(tensor.element_type(), element_count(tensor.shape()));
    const u64 needed = own ? stored_size(tensor.shape()) : length;
    const Memory& pool = tensor.pool();
    if (!tensor.has_shape() || tensor.length() != length || tensor.padded_length() < needed) {
      complain("a tensor of shape ", Shape(tensor.shape()), " has the length ", tensor.length(),
               " and room for ", tensor.padded_length());
    } else if (needed != 0 && (own ? !space_.contains(pool) : tensor.data() == nullptr)) {
      complain("a tensor is in the wrong memory");
    } else if (needed != 0 && pool &&
               tensor.offset() + tensor.padded_length() > pool.whole().size()) {
      complain("a tensor ends outside its pool");
    } else {
      inspect_layout(tensor, needed);
      return true;
    }
    return false;
  }

  void inspect_layout(ConstTensor tensor, u64 needed) const {
    const Memory& pool = tensor.pool();
    if (needed == 0 || !pool) return;
    const bool on_host = pool.is_on_host();
    if (on_host && pool.whole().data() + tensor.offset() != tensor.data()) {
      complain("a tensor is not at its offset in its pool");
    }
    if (!on_host && tensor.offset() != 0 && !space_.allows_offsets())
      complain("a tensor has an offset in a memory that has none");
    const u64 start = on_host ? reinterpret_cast<std::uintptr_t>(tensor.data()) : tensor.offset();
    if ((start % promised_.alignment != 0 ||
         tensor.padded_length() < round_up(needed, promised_.padding)) &&
        !witness_.is_exempt(on_host ? tensor.data() : pool.handle())) {
      complain("operand ", tensor.source().operand.value(), " of graph ",
               tensor.source().model.value(), " is misaligned, or lacks padding");
    }
  }

  const testing::TestDeviceOptions& options_;
  const MemorySpace& space_;
  testing::Witness& witness_;
  MemoryPreference promised_;
};

}  // namespace stepgraph::detail
