// Primitives whose code has been generated, and which of them are kept.
#pragma once

#include <algorithm>
#include <concepts>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include <oneapi/dnnl/dnnl.hpp>

#include "stepgraph/backends/onednn/view.hpp"

namespace stepgraph::detail::dnn {

/// Whether oneDNN works in the 16 registers of AVX2, where some of its own choices are slow.
inline bool has_few_registers() {
  using enum dnnl::cpu_isa;
  const dnnl::cpu_isa isa = dnnl::get_effective_cpu_isa();
  return isa == avx2 || isa == avx2_vnni || isa == avx2_vnni_2;
}

inline bool has_avx512() {
  const auto bits = [](dnnl::cpu_isa isa) { return static_cast<unsigned>(isa); };
  return (bits(dnnl::cpu_isa::avx512_core) & ~bits(dnnl::get_effective_cpu_isa())) == 0;
}

inline bool is_vectorised(const dnnl::primitive_desc_base& primitive) {
  return primitive.get(true) != nullptr &&
         std::string_view(primitive.impl_info_str()).find("ref") == std::string_view::npos;
}

/// It keeps no descriptor beside the primitive's own: that of a matrix product takes 300 KB.
struct Kernel {
  using Layouts = std::map<int, dnnl::memory::desc>;

  template <std::derived_from<dnnl::primitive_desc_base> Description>
  Kernel(const Description& given, const void* packed = nullptr)
      : primitive(given.get()), weights(packed), is_reference(!is_vectorised(given)) {}

  /// Of the argument with this name. It is empty if there is none.
  dnnl::memory::desc layout(int name) const {
    if (const auto found = layouts->find(name); found != layouts->end()) return found->second;
    dnnl_memory_desc_t copy = nullptr;
    dnnl::error::wrap_c_api(
        dnnl_memory_desc_clone(&copy, dnnl_primitive_desc_query_md(primitive.get_primitive_desc(),
                                                                   dnnl_query_exec_arg_md, name)),
        "oneDNN could not describe an argument");
    return (*layouts)[name] = dnnl::memory::desc(copy);
  }

  dnnl::primitive primitive;
  const void* weights;  // If it has packed ones.
  bool is_reference;
  std::shared_ptr<Layouts> layouts = std::make_shared<Layouts>();  // For all its calls.
};

/// Those that serve several shapes of a step, by all that they depend on.
using SharedKernels = std::map<std::vector<i64>, Kernel>;

/// oneDNN's own cache belongs to the process, and would hold the code of 1,024 primitives long
/// after their programs have gone. This drops all but the latest, and leaves its capacity as it is.
inline void trim_primitive_cache() {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const int capacity = dnnl::get_primitive_cache_capacity();
  dnnl::set_primitive_cache_capacity((std::min)(capacity, 64));
  dnnl::set_primitive_cache_capacity(capacity);
}

}  // namespace stepgraph::detail::dnn
