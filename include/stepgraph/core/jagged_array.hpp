// Many short lists of indexes in two allocations.
#pragma once

#include <span>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph::detail {

class JaggedArray {
 public:
  constexpr u32 size() const { return count(ends_); }

  constexpr std::span<const u32> operator[](u32 list) const {
    const u32 begin = list == 0 ? 0 : ends_[list - 1];
    return {items_.data() + begin, ends_[list] - begin};
  }

  /// Adds an item to the list that the next `close()` ends.
  constexpr void push(u32 item) { items_.push_back(item); }
  constexpr void close() { ends_.push_back(count(items_)); }

  constexpr void add(std::span<const u32> list) {
    for (const u32 item : list) push(item);
    close();
  }

  /// For each item below `items`, the lists that hold it, ascending, once for each occurrence.
  constexpr JaggedArray inverted(u32 items) const {
    JaggedArray result;
    result.ends_.resize(items);
    for (const u32 item : items_) {
      if (item != none) ++result.ends_[item];
    }
    u32 total = 0;
    for (u32& end : result.ends_) {
      const u32 length = end;
      end = total;
      total += length;
    }
    result.items_.resize(total);
    for (u32 list = 0; list < size(); ++list) {
      for (const u32 item : (*this)[list]) {
        if (item != none) result.items_[result.ends_[item]++] = list;
      }
    }
    return result;
  }

  friend constexpr bool operator==(const JaggedArray&, const JaggedArray&) = default;

 private:
  Vector<u32> ends_;
  Vector<u32> items_;
};

}  // namespace stepgraph::detail
