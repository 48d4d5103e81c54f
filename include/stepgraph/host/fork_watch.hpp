// Telling a forked copy of an object from the original.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

namespace stepgraph::detail {

/// It keeps a page that the kernel clears in a child, so asking takes no system call. Without such
/// a page it compares process ids. Thread-safe.
class ForkWatch {
 public:
  ForkWatch() {
    void* const page =
        ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return;
    if (::madvise(page, 1, MADV_WIPEONFORK) != 0) {
      ::munmap(page, 1);
      return;
    }
    mark_ = static_cast<char*>(page);
    *mark_ = 1;
  }
  ForkWatch(const ForkWatch&) = delete;
  ForkWatch& operator=(const ForkWatch&) = delete;
  ~ForkWatch() {
    if (mark_ != nullptr) ::munmap(mark_, 1);
  }

  /// Whether this was made by another process than the one that asks.
  bool is_inherited() const { return mark_ != nullptr ? *mark_ == 0 : ::getpid() != maker_; }

 private:
  char* mark_ = nullptr;
  ::pid_t maker_ = ::getpid();
};

}  // namespace stepgraph::detail
