// The devices that a plan may use.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace stepgraph {
namespace detail {

template <class D>
constexpr const D& device_of(const D& device) {
  return device;  // NOLINT(bugprone-return-const-ref-from-parameter): the set owns it.
}
template <class D>
constexpr const D& device_of(const std::reference_wrapper<D>& device) {
  return device.get();
}
template <class D>
const D& device_of(const std::shared_ptr<D>& device) {
  return *device;
}

template <class Held>
using DeviceOf = std::remove_cvref_t<decltype(device_of(std::declval<const Held&>()))>;

template <class T, class... Ts>
constexpr std::size_t first_index() {
  std::size_t index = 0;
  (void)((std::is_same_v<T, Ts> || (++index, false)) || ...);
  return index;
}

}  // namespace detail

/// Most preferred first; the last is the fallback. The types are fixed, but `add()` gives any
/// number of each. A device is owned, or is referred to by `std::ref` or a `std::shared_ptr`.
template <class... Held>
class DeviceSet {
 public:
  constexpr DeviceSet() = default;
  constexpr explicit DeviceSet(Held... devices)
    requires(sizeof...(Held) > 0)
  {
    devices_.reserve(sizeof...(Held));
    (add(std::move(devices)), ...);
  }

  template <class One>
    requires(std::is_same_v<One, Held> || ...)
  constexpr void add(One device) {
    devices_.emplace_back(std::in_place_index<detail::first_index<One, Held...>()>,
                          std::move(device));
  }

  constexpr std::size_t size() const { return devices_.size(); }

  /// Calls `function(device)`, with the device's own type.
  template <class Function>
  constexpr decltype(auto) visit(std::size_t index, Function&& function) const {
    return std::visit(
        [&](const auto& held) -> decltype(auto) { return function(detail::device_of(held)); },
        devices_[index]);
  }

 private:
  std::vector<std::variant<Held...>> devices_;
};

}  // namespace stepgraph
