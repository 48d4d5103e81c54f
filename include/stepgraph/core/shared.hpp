// Shared ownership that a literal type can hold: null during constant evaluation, and copied
// without allocating at run time.
#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

namespace stepgraph::detail {

class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

  void retain() const { owners_.fetch_add(1, std::memory_order_relaxed); }

  /// Fails once the last owner has let go. The caller keeps the destructor from finishing.
  bool try_retain() const {
    std::size_t owners = owners_.load();
    while (owners != 0 && !owners_.compare_exchange_weak(owners, owners + 1)) {
    }
    return owners != 0;
  }

  void release() const {
    if (owners_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }

 private:
  mutable std::atomic<std::size_t> owners_{0};
};

template <class T>
class Shared {
 public:
  constexpr Shared() = default;
  constexpr explicit Shared(T* object) : object_(object) {
    if (object_ != nullptr) object_->retain();
  }
  constexpr Shared(const Shared& other) : Shared(other.object_) {}
  constexpr Shared(Shared&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  constexpr Shared& operator=(Shared other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  constexpr ~Shared() {
    if (object_ != nullptr) object_->release();
  }

  constexpr T* get() const { return object_; }
  constexpr T* operator->() const { return object_; }
  constexpr T& operator*() const { return *object_; }
  constexpr explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

}  // namespace stepgraph::detail
