// The symbols of one import, and how a size travels in an ONNX type.
//
// Each unknown dimension of each input is a symbol of its own. The name that the file gives it is a
// label only.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepgraph/onnx/import/size.hpp"
#include "stepgraph/onnx/tensor_proto.hpp"

namespace stepgraph::detail::onnx_import {

using Dim = pb::TensorShapeProto::Dimension;

inline Dim sized(i64 size) {
  Dim dim;
  dim.set_dim_value(size);
  return dim;
}

inline bool is_same(const Dim& a, const Dim& b) {
  return a.value_case() == b.value_case() && a.dim_value() == b.dim_value() &&
         a.dim_param() == b.dim_param();
}

/// Sizes point into it.
class SymbolTable {
 public:
  Size size(const Dim& dim) const {
    if (dim.has_dim_value()) return dim.dim_value() >= 0 ? dim.dim_value() : Size();
    const std::string& text = dim.dim_param();
    std::size_t number = sizes_.size();
    if (text.starts_with(mark)) std::from_chars(&text[1], text.data() + text.size(), number);
    return number < sizes_.size() ? sizes_[number]->simplified() : Size();
  }

  /// Around the making of each graph. What is learned of a symbol within one does not hold outside.
  void enter() { scopes_.push_back({count(entries_), narrowed_.size()}); }
  void leave() {
    const Scope scope = scopes_.back();
    scopes_.pop_back();
    for (; narrowed_.size() > scope.narrowed; narrowed_.pop_back()) {
      Entry& each = entries_[narrowed_.back().id - 1];
      const bool is_local =
          each.symbol.id > scope.symbols && each.definition.first != Function::none;
      if (!is_local) each.symbol = narrowed_.back();
    }
    for (; !recent_.empty() && recent_.back()->second->id > scope.symbols; recent_.pop_back())
      defined_.erase(recent_.back());
  }

  /// Empty unless the size is a symbol that the file names, or is one of several of one name.
  std::string_view label(const Size& size) const {
    return size.symbol() != nullptr ? entry(*size.symbol()).label : std::string_view();
  }

 protected:
  enum class Function : u8 {
    none,
    minimum,
    maximum,
    quotient,
    remainder,
    nonzero_or,
    seldom_zero,  // `nonzero_or`, with the bound of its first operand.
    one_or,
    broadcast
  };
  using Definition = std::pair<Function, Sizes>;

  struct Entry {
    Symbol symbol;
    Definition definition;
    std::string_view label;  // In the file's model.
  };

  const Entry& entry(const Symbol& symbol) const { return entries_[symbol.id - 1]; }

  /// libonnx passes a dimension on by its `dim_param`, so that is the number of its size here.
  Dim as_dim(const Size& size) {
    if (size.constant()) return sized(*size.constant());
    Dim result;
    if (!size.is_known()) return result;
    const auto [known, is_new] = numbers_.try_emplace(size, sizes_.size());
    if (is_new) sizes_.push_back(&known->first);
    result.set_dim_param(mark + std::to_string(known->second));
    return result;
  }

  /// Empty unless `size` is the result of that function.
  std::span<const Size> operands(const Size& size, Function function) const {
    if (size.symbol() == nullptr || entry(*size.symbol()).definition.first != function) return {};
    return entry(*size.symbol()).definition.second;
  }
  Size make(Symbol symbol, Definition definition, std::string_view label) {
    symbol.id = count(entries_) + 1;
    entries_.push_back({symbol, std::move(definition), label});
    return Size(entries_.back().symbol);
  }

  Size define(const Symbol& symbol, const Definition& definition, std::string_view label) {
    const auto [known, is_new] = defined_.try_emplace(definition);
    if (is_new) {
      known->second = make(symbol, definition, label).symbol();
      recent_.push_back(known);
    }
    return Size(*known->second).simplified();
  }

  void narrow(const Symbol& symbol, Interval range, double planned) {
    narrowed_.push_back(symbol);
    Symbol& own = entries_[symbol.id - 1].symbol;
    own.range = range;
    own.planned = {range.least, (std::max)(planned, range.least)};
  }

 private:
  static constexpr char mark = '\1';

  struct Scope {
    u32 symbols;
    std::size_t narrowed;
  };
  using Defined = std::map<Definition, const Symbol*>;

  std::deque<Entry> entries_;
  std::map<Size, std::size_t> numbers_;
  std::vector<const Size*> sizes_;  // By number.
  Defined defined_;
  std::vector<Defined::iterator> recent_;
  std::vector<Symbol> narrowed_;  // As each was before.
  std::vector<Scope> scopes_;
};

}  // namespace stepgraph::detail::onnx_import
