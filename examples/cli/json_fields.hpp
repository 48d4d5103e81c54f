// Reading JSON that a user wrote: every mistake is named by its place, as in `devices[1].link`.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "console.hpp"
#include "stepgraph/core/cost.hpp"
#include "stepgraph/core/limits.hpp"

namespace cli {

/// Sees a text before it is stored, to refuse deep nesting and keys that would hide each other.
class JsonScreen : public nlohmann::json::json_sax_t {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool start_object(std::size_t /*size*/) override {
    if (keys_.size() == 16) bad_input("it nests more than 16 deep");
    keys_.emplace_back();
    return true;
  }
  bool end_object() override {
    keys_.pop_back();
    return true;
  }
  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) bad_input("'", name.substr(0, 64), "' is given twice");
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();
    bad_input("it is not JSON in UTF-8: ", message.substr(message.find(']') + 2, 240));
  }

 private:
  std::vector<std::set<std::string>> keys_;
};

/// A byte-order mark and comments are allowed.
inline nlohmann::json parse_json(std::string_view content) {
  if (content.empty()) bad_input("the file is empty");
  // The parser would take a zero byte for the end.
  if (content.find('\0') != content.npos) bad_input("it is binary or UTF-16; save it as UTF-8");
  JsonScreen screen;
  nlohmann::json::sax_parse(content, &screen, nlohmann::json::input_format_t::json, true, true);
  return nlohmann::json::parse(content, nullptr, true, true);
}

/// With commas between them.
template <class Names>
std::string comma_list(const Names& names) {
  std::string list;
  for (const std::string_view name : names) list += text(list.empty() ? "" : ", ", name);
  return list;
}

/// A value and its place. A member that is `null` counts as left out.
class Field {
 public:
  explicit Field(const nlohmann::json& value, std::string place = {})
      : value_(&value), place_(std::move(place)) {}

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    bad_input(place_.empty() ? "the file" : place_, " ", parts...);
  }

  std::optional<Field> find(const std::string& key) const {
    expect(value_->is_object(), "an object");
    const auto found = value_->find(key);
    if (found == value_->end() || found->is_null()) return std::nullopt;
    return Field(*found, place_.empty() ? key : place_ + "." + key);
  }
  Field operator[](const std::string& key) const {
    const std::optional<Field> found = find(key);
    if (!found) refuse("has no '", key, "'");
    return *found;
  }

  std::vector<std::string> keys() const {
    expect(value_->is_object(), "an object");
    std::vector<std::string> names;
    for (const auto& member : value_->items()) names.push_back(member.key());
    return names;
  }
  /// A misspelt key would otherwise leave its default in force unnoticed.
  void allow_only(std::initializer_list<std::string_view> known) const {
    for (const std::string& key : keys()) {
      if (std::ranges::count(known, key) != 0) continue;
      refuse("has the unknown key '", key.substr(0, 64), "'; it takes ", comma_list(known));
    }
  }

  /// The length of a list.
  std::size_t size(std::size_t most = sg::limits::operands) const {
    expect(value_->is_array(), "a list");
    if (value_->size() > most) refuse("has ", value_->size(), " items; the limit is ", most);
    return value_->size();
  }
  Field at(std::size_t index) const {
    return Field(value_->at(index), place_ + '[' + std::to_string(index) + ']');
  }

  bool is(std::string_view word) const {
    return value_->is_string() && value_->get_ref<const std::string&>() == word;
  }
  bool flag() const {
    expect(value_->is_boolean(), "true or false");
    return value_->get<bool>();
  }
  std::string name() const {
    expect(value_->is_string() && !is(""), "a name in quotes");
    const auto& content = value_->get_ref<const std::string&>();
    if (content.size() > 1024) refuse("is longer than 1024 bytes");
    return content;
  }
  double number(double least, double most) const {
    const double given = value_->is_number() ? value_->get<double>() : std::nan("");
    if (given >= least && given <= most) return given;
    mismatch(text("a number from ", least, " to ", most));
  }
  /// `4.0` and `1e6` are whole too.
  std::uint64_t whole(std::uint64_t most) const {
    const double given = value_->is_number() ? value_->get<double>() : -1;
    if (given < 0 || given > static_cast<double>(most) || given != std::floor(given)) {
      mismatch(text("a whole number from 0 to ", most));
    }
    return static_cast<std::uint64_t>(given);
  }
  sg::Duration microseconds() const { return sg::Duration::from_microseconds(number(0, 1e12)); }
  double rate() const { return number(1e-6, 1e18); }

 private:
  [[noreturn]] void mismatch(std::string_view wanted) const {
    const std::string found = value_->is_primitive() ? value_->dump(-1, ' ', true).substr(0, 40)
                                                     : text("an ", value_->type_name());
    refuse("must be ", wanted, ", not ", found);
  }
  void expect(bool holds, std::string_view wanted) const {
    if (!holds) mismatch(wanted);
  }

  const nlohmann::json* value_;
  std::string place_;
};

}  // namespace cli
