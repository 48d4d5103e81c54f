// Lets the models of several files hold their equal weights once.
#pragma once

#include <map>
#include <mutex>

#include "stepgraph/core/memory.hpp"
#include "stepgraph/host/content.hpp"
#include "stepgraph/host/pages.hpp"

namespace stepgraph::detail::onnx_import {
class EqualWeights;
class ModelFile;
}  // namespace stepgraph::detail::onnx_import

namespace stepgraph::onnx {

/// Give one to several loads, as `LoadOptions::shared_weights`. It keeps the weights of their
/// models alive, and the models do not need it, so let it go after the last load. Thread-safe.
class SharedWeights {
  friend class detail::onnx_import::EqualWeights;
  friend class detail::onnx_import::ModelFile;

  /// The memory that holds the same, or an empty one.
  Memory find(const detail::Content& content) const {
    const std::scoped_lock lock(mutex_);
    const auto found = weights_.find(content);
    return found != weights_.end() ? found->second : Memory();
  }

  /// The first memory that was given with these elements.
  Memory share(ElementType element, const Memory& memory) {
    const std::scoped_lock lock(mutex_);
    return weights_.try_emplace({element, detail::bytes_in(memory)}, memory).first->second;
  }

  /// Comparing has brought pages of mapped weights into memory.
  void release_pages() const {
    const std::scoped_lock lock(mutex_);
    for (const auto& [content, memory] : weights_) detail::release_pages(memory);
  }

  mutable std::mutex mutex_;
  std::map<detail::Content, Memory> weights_;
};

}  // namespace stepgraph::onnx
