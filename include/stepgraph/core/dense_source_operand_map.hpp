// The dense form of `SourceOperandMap`. It needs no Boost, so the planner needs none.
#pragma once

#include <cstddef>
#include <utility>

#include "stepgraph/core/index.hpp"
#include "stepgraph/core/vector.hpp"

namespace stepgraph {

/// One flat array, with a row in it for each graph: constant-time, and `constexpr`.
struct DenseStorage {};

/// `operator[]` adds a default value where there is none, and may move the other values.
template <class T, class Storage = DenseStorage>
class SourceOperandMap {
 public:
  constexpr SourceOperandMap() = default;

  /// For the library: `value` for every operand of a `GraphData`, in the order of `Operand::id()`.
  template <class GraphData>
  constexpr SourceOperandMap(const GraphData& model, const T& value)
      : entries_(model.operands.size(), Entry{value, true}), size_(entries_.size()) {
    for (const auto& graph : model.graphs) {
      rows_.push_back({graph.first_operand, graph.operand_count});
    }
  }
  /// For the library: by `Operand::id()`, in a map that has the operands of a model and no others.
  constexpr T& by_id(detail::u32 id) { return entries_.data()[id].value; }
  constexpr const T& by_id(detail::u32 id) const { return entries_.data()[id].value; }

  constexpr T& operator[](SourceOperandIndex key) {
    if (key.model.value() >= rows_.size()) rows_.resize(key.model.value() + std::size_t{1});
    Row& row = rows_[key.model.value()];
    if (key.operand.value() >= row.size) widen(row, key.operand.value() + std::size_t{1});
    Entry& entry = entries_[row.begin + key.operand.value()];
    if (!entry.present) ++size_;
    entry.present = true;
    return entry.value;
  }

  constexpr const T* find(SourceOperandIndex key) const {
    if (key.model.value() >= rows_.size()) return nullptr;
    const Row row = rows_[key.model.value()];
    if (key.operand.value() >= row.size) return nullptr;
    const Entry& entry = entries_[row.begin + key.operand.value()];
    return entry.present ? &entry.value : nullptr;
  }

  constexpr std::size_t size() const { return size_; }

 private:
  struct Row {
    std::size_t begin = 0;
    std::size_t size = 0;
  };
  struct Entry {
    T value = T();
    bool present = false;
  };

  /// Only the last row can grow where it is. Another moves to the end and at least doubles, so keys
  /// in any order take amortised constant time.
  constexpr void widen(Row& row, std::size_t size) {
    if (row.begin + row.size != entries_.size()) {
      const std::size_t from = std::exchange(row.begin, entries_.size());
      if (size < 2 * row.size) size = 2 * row.size;
      entries_.reserve(row.begin + size);
      for (std::size_t i = 0; i < row.size; ++i) entries_.push_back(std::move(entries_[from + i]));
    }
    entries_.resize(row.begin + size);
    row.size = size;
  }

  detail::Vector<Row> rows_;
  detail::Vector<Entry> entries_;
  std::size_t size_ = 0;
};

}  // namespace stepgraph
