// A map from the operands of all of a model's graphs.
#pragma once

#include <cstddef>
#include <iterator>  // Boost 1.74 needs it first when exceptions are off.
#include <optional>
#include <vector>

#include <boost/container/flat_map.hpp>

#include "stepgraph/core/index.hpp"

namespace stepgraph {

/// A table for each graph: constant-time, and `constexpr`.
struct DenseStorage {};
/// A sorted list, for when few operands have an entry.
struct SparseStorage {};

/// `operator[]` adds a default value where there is none, and may move the other values.
template <class T, class Storage = DenseStorage>
class SourceOperandMap {
 public:
  constexpr T& operator[](SourceOperandIndex key) {
    if (key.model.value() >= tables_.size()) tables_.resize(key.model.value() + std::size_t{1});
    auto& table = tables_[key.model.value()];
    if (key.operand.value() >= table.size()) table.resize(key.operand.value() + std::size_t{1});
    std::optional<T>& entry = table[key.operand.value()];
    if (entry) return *entry;
    ++size_;
    return entry.emplace();
  }

  constexpr const T* find(SourceOperandIndex key) const {
    if (key.model.value() >= tables_.size()) return nullptr;
    const auto& table = tables_[key.model.value()];
    if (key.operand.value() >= table.size()) return nullptr;
    const std::optional<T>& entry = table[key.operand.value()];
    return entry ? &*entry : nullptr;
  }

  constexpr std::size_t size() const { return size_; }

 private:
  std::vector<std::vector<std::optional<T>>> tables_;
  std::size_t size_ = 0;
};

template <class T>
class SourceOperandMap<T, SparseStorage> {
 public:
  T& operator[](SourceOperandIndex key) { return entries_[key]; }

  const T* find(SourceOperandIndex key) const {
    const auto entry = entries_.find(key);
    return entry == entries_.end() ? nullptr : &entry->second;
  }

  std::size_t size() const { return entries_.size(); }

 private:
  boost::container::flat_map<SourceOperandIndex, T> entries_;
};

}  // namespace stepgraph
