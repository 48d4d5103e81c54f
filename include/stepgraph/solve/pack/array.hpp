// A growable array and a sort, for solvers that the compiler has to run. `std::vector` goes through
// several calls for each element that it makes or destroys, which constant evaluation pays for.
#pragma once

#include <cstddef>

#include "stepgraph/core/arithmetic.hpp"

namespace stepgraph::detail::packing {

/// New elements are value-initialised. It is copied only on request.
template <class T>
class Array {
 public:
  constexpr Array() = default;
  constexpr explicit Array(u32 length)
      : data_(new T[length == 0 ? 1 : length]()), size_(length), capacity_(length) {}
  constexpr Array(Array&& other) noexcept { swap(other); }
  constexpr Array& operator=(Array&& other) noexcept {
    swap(other);
    return *this;
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  constexpr ~Array() { delete[] data_; }

  constexpr u32 size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr T& operator[](u32 index) { return data_[index]; }
  constexpr const T& operator[](u32 index) const { return data_[index]; }
  constexpr T& back() { return data_[size_ - 1]; }
  constexpr T* begin() { return data_; }
  constexpr T* end() { return data_ + size_; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }

  constexpr void push(T value) {
    if (size_ == capacity_) grow();
    data_[size_++] = value;
  }
  constexpr T pop() { return data_[--size_]; }
  constexpr void truncate(u32 length) { size_ = length; }

  constexpr Array copy() const {
    Array result(size_);
    for (u32 i = 0; i < size_; ++i) result.data_[i] = data_[i];
    return result;
  }

  constexpr void swap(Array& other) noexcept {
    T* const data = data_;
    const u32 size = size_;
    const u32 capacity = capacity_;
    data_ = other.data_;
    size_ = other.size_;
    capacity_ = other.capacity_;
    other.data_ = data;
    other.size_ = size;
    other.capacity_ = capacity;
  }

 private:
  constexpr void grow() {
    capacity_ = capacity_ > none / 2 ? none : (2 * capacity_) + 1;
    T* const larger = new T[capacity_]();
    for (u32 i = 0; i < size_; ++i) larger[i] = data_[i];
    delete[] data_;
    data_ = larger;
  }

  T* data_ = nullptr;
  u32 size_ = 0;
  u32 capacity_ = 0;
};

/// The indexes of `keys`, by ascending key. Equal keys keep their order.
constexpr Array<u32> sorted_indexes(const Array<u64>& keys) {
  const u32 length = keys.size();
  const u64* const key = keys.begin();
  Array<u32> indexes(length);
  Array<u32> spare(length);
  for (u32 i = 0; i < length; ++i) indexes[i] = i;
  for (u32 run = 1; run < length; run *= 2) {
    const u32* const from = indexes.begin();
    u32* const to = spare.begin();
    for (u32 out = 0; out < length;) {
      const u32 middle = length - out > run ? out + run : length;
      const u32 end = length - middle > run ? middle + run : length;
      u32 left = out;
      u32 right = middle;
      while (left < middle && right < end) {
        to[out++] = key[from[right]] < key[from[left]] ? from[right++] : from[left++];
      }
      while (left < middle) to[out++] = from[left++];
      while (right < end) to[out++] = from[right++];
    }
    indexes.swap(spare);
  }
  return indexes;
}

}  // namespace stepgraph::detail::packing
