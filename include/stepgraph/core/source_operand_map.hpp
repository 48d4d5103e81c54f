// A map from the operands of all of a model's graphs, in its dense and its sparse form.
#pragma once

#include <cstddef>
#include <iterator>  // Boost 1.74 needs it first when exceptions are off.

#include <boost/container/flat_map.hpp>

#include "stepgraph/core/dense_source_operand_map.hpp"
#include "stepgraph/core/index.hpp"

namespace stepgraph {

/// A sorted list, for when few operands have an entry.
struct SparseStorage {};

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
