// The part of `std::vector` that the planner uses. The planner is compiled in every file that calls
// it, and is also run by the compiler, so the depth of the standard one's templates costs seconds.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "stepgraph/core/compiler.hpp"

namespace stepgraph::detail {

/// Such elements are assigned into their storage. `std::construct_at` goes through several calls,
/// which constant evaluation pays for.
template <class T>
concept PlainElement = std::is_trivially_copyable_v<T> && std::is_copy_assignable_v<T> &&
                       std::is_default_constructible_v<T>;

template <class T>
class Vector {
 public:
  using value_type = T;

  constexpr Vector() = default;
  constexpr explicit Vector(std::size_t size) { resize(size); }
  constexpr Vector(std::size_t size, const T& value) { resize(size, value); }
  constexpr Vector(const T* first, const T* last) { append(first, last); }
  constexpr Vector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  constexpr explicit Vector(std::span<const T> items) {
    append(items.data(), items.data() + items.size());
  }
  constexpr Vector(const Vector& other) { append(other.begin(), other.end()); }
  constexpr Vector(Vector&& other) noexcept { swap(other); }
  constexpr Vector& operator=(const Vector& other) {
    if (this != &other) assign(other.begin(), other.end());
    return *this;
  }
  constexpr Vector& operator=(Vector&& other) noexcept {
    Vector taken;
    taken.swap(other);
    swap(taken);
    return *this;
  }
  constexpr ~Vector() {
    if (data_ != nullptr) free();
  }

  constexpr std::size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr T* data() { return data_; }
  constexpr const T* data() const { return data_; }
  constexpr T* begin() { return data_; }
  constexpr const T* begin() const { return data_; }
  constexpr T* end() { return data_ + size_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr auto rbegin() const { return std::reverse_iterator(end()); }
  constexpr auto rend() const { return std::reverse_iterator(begin()); }
  constexpr T& operator[](std::size_t index) { return data_[index]; }
  constexpr const T& operator[](std::size_t index) const { return data_[index]; }
  constexpr T& back() { return data_[size_ - 1]; }
  constexpr const T& back() const { return data_[size_ - 1]; }

  /// `value` may be one of its own elements.
  constexpr void push_back(const T& value) { push_back(T(value)); }
  constexpr void push_back(T&& value) {
    if (size_ == capacity_) [[unlikely]]
      grow(size_ + 1);
    if constexpr (PlainElement<T>) {
      data_[size_++] = value;
    } else {
      std::construct_at(data_ + size_, static_cast<T&&>(value));
      ++size_;
    }
  }
  template <class... Arguments>
  constexpr T& emplace_back(Arguments&&... arguments) {
    push_back(T(static_cast<Arguments&&>(arguments)...));
    return back();
  }
  constexpr void pop_back() {
    --size_;
    if constexpr (!PlainElement<T>) data_[size_].~T();
  }
  /// Removes the last element, and returns it.
  constexpr T take_back() {
    static_assert(PlainElement<T>);
    return data_[--size_];
  }
  /// Keeps the first `size` elements. It has at least that many.
  constexpr void truncate(std::size_t size) {
    if constexpr (!std::is_trivially_destructible_v<T>) {
      while (size_ > size) pop_back();
    }
    size_ = size;
  }
  constexpr void clear() { truncate(0); }

  STEPGRAPH_NOINLINE constexpr void resize(std::size_t size) {
    if constexpr (PlainElement<T>) {
      resize(size, T());
    } else {
      if (size <= size_) return truncate(size);
      for (reserve(size); size_ < size; ++size_) std::construct_at(data_ + size_);
    }
  }
  /// `value` is not one of its own elements.
  STEPGRAPH_NOINLINE constexpr void resize(std::size_t size, const T& value) {
    if (size <= size_) return truncate(size);
    reserve(size);
    if constexpr (PlainElement<T>) {
      const T copy = value;
      for (T *to = data_ + size_, *const last = data_ + size; to != last; ++to) *to = copy;
      size_ = size;
    } else {
      for (; size_ < size; ++size_) std::construct_at(data_ + size_, value);
    }
  }
  constexpr void reserve(std::size_t size) {
    if (size > capacity_) grow(size);
  }
  constexpr void assign(std::size_t size, const T& value) {
    clear();
    resize(size, value);
  }
  constexpr void assign(const T* first, const T* last) {
    clear();
    append(first, last);
  }
  STEPGRAPH_NOINLINE constexpr void append(const T* first, const T* last) {
    reserve(size_ + static_cast<std::size_t>(last - first));
    if constexpr (PlainElement<T>) {
      T* to = data_ + size_;
      size_ += static_cast<std::size_t>(last - first);
      while (first != last) *to++ = *first++;
    } else {
      for (; first != last; ++first, ++size_) std::construct_at(data_ + size_, *first);
    }
  }

  constexpr void swap(Vector& other) noexcept {
    T* const data = data_;
    const std::size_t size = size_;
    const std::size_t capacity = capacity_;
    data_ = other.data_;
    size_ = other.size_;
    capacity_ = other.capacity_;
    other.data_ = data;
    other.size_ = size;
    other.capacity_ = capacity;
  }

  friend constexpr bool operator==(const Vector& a, const Vector& b) {
    bool same = a.size_ == b.size_;
    for (std::size_t i = 0; same && i < a.size_; ++i) same = a.data_[i] == b.data_[i];
    return same;
  }

 private:
  /// Out of line, so that `push_back()` is small enough to be inlined.
  STEPGRAPH_NOINLINE constexpr void grow(std::size_t needed) {
    const std::size_t capacity = needed > 2 * capacity_ ? needed : 2 * capacity_;
    T* const moved = allocate(capacity);
    const std::size_t size = size_;
    T* const from = data_;
    for (std::size_t i = 0; i < size; ++i) {
      if constexpr (PlainElement<T>) {
        moved[i] = from[i];
      } else {
        std::construct_at(moved + i, static_cast<T&&>(from[i]));
      }
    }
    if (data_ != nullptr) free();
    data_ = moved;
    size_ = size;
    capacity_ = capacity;
  }

  /// Constant evaluation can assign only to elements that have been made.
  static constexpr T* allocate(std::size_t capacity) {
    if constexpr (PlainElement<T>) {
      if (std::is_constant_evaluated()) return new T[capacity];
    }
    return std::allocator<T>().allocate(capacity);
  }

  STEPGRAPH_NOINLINE constexpr void free() {
    if constexpr (PlainElement<T>) {
      if (std::is_constant_evaluated()) return delete[] data_;
    } else {
      clear();
    }
    std::allocator<T>().deallocate(data_, capacity_);
  }

  T* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace stepgraph::detail
