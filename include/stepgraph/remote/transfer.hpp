// Getting bytes to a driver and back. Each of these is called during a turn.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "stepgraph/device/slot_calls.hpp"
#include "stepgraph/host/mapped_memory.hpp"
#include "stepgraph/model/graph.hpp"
#include "stepgraph/remote/session.hpp"

namespace stepgraph::detail::rpc {

inline Result<Handle> allocate_pool(Session& session, u64 bytes) {
  Handle pool(session.shared_from_this());
  session.begin(Call::allocate).number(pool.id()).number(bytes);
  STEPGRAPH_TRY(session.confirm());
  return pool;
}

inline Status write_pool(Session& session, Place to, const void* from) {
  const ByteView bytes(static_cast<const std::byte*>(from), to_size(to.length));
  for (u64 done = 0; done < to.length; done += chunk_bytes) {
    session.begin(Call::write)
        .number(to.pool)
        .number(to.offset + done)
        .blob(bytes.subspan(to_size(done), to_size((std::min)(chunk_bytes, to.length - done))));
    STEPGRAPH_TRY(session.confirm());
  }
  return {};
}

inline Status read_pool(Session& session, Place from, void* to) {
  for (u64 done = 0; done < from.length; done += chunk_bytes) {
    const u64 length = (std::min)(chunk_bytes, from.length - done);
    session.begin(Call::read).place({from.pool, from.offset + done, length});
    Result<Reader> reply = session.exchange();
    if (!reply) return std::move(reply).error();
    const ByteView bytes = reply->blob();
    if (!reply->finished() || bytes.size() != length) return session.nonsense();
    copy_bytes(static_cast<std::byte*>(to) + done, bytes.data(), length);
  }
  return {};
}

/// Where a driver finds a step's weights. Those in a mapped file stay there, if the driver can map
/// it; the rest go to one new pool, which the driver's model keeps once this has let go of it.
class Shipment {
 public:
  Status send(Session& session, std::span<const Operand> weights) {
    const auto stays = [&session](Operand weight) {
      return session.shares_memory() && weight.memory().file_descriptor() >= 0;
    };
    u64 total = 0;
    for (const Operand weight : weights) total += stays(weight) ? 0 : room_for(weight);
    const Result<u64> pool = total == 0 ? Result<u64>(u64{0}) : make_pool(session, total);
    if (!pool) return pool.error();
    u64 offset = 0;
    for (const Operand weight : weights) {
      const ByteView bytes = weight.values();
      if (stays(weight)) {
        const Result<u64> file = session.share(weight.memory());
        if (!file) return file.error();
        places_.push_back({*file, weight.memory().offset(), bytes.size()});
        continue;
      }
      places_.push_back({*pool, offset, bytes.size()});
      if (shared_) {
        copy_bytes(shared_.data() + offset, bytes.data(), bytes.size());
      } else {
        STEPGRAPH_TRY(write_pool(session, places_.back(), bytes.data()));
      }
      offset += room_for(weight);
    }
    return {};
  }

  std::span<const Place> places() const { return places_; }

 private:
  static u64 room_for(Operand weight) { return round_up(weight.values().size(), 64); }

  Result<u64> make_pool(Session& session, u64 bytes) {
    if (session.shares_memory()) {
      const Result<Memory> memory = shared_memory(bytes);
      if (!memory) return memory.error();
      shared_ = *memory;
      return session.share(shared_);
    }
    Result<Handle> pool = allocate_pool(session, bytes);
    if (!pool) return std::move(pool).error();
    return far_.emplace(std::move(*pool)).id();
  }

  Memory shared_;
  std::optional<Handle> far_;
  std::vector<Place> places_;
};

/// Of a tensor in the driver's own memory.
inline Place far_place(ConstTensor tensor, u64 length) {
  if (length == 0) return {};
  return {static_cast<const Handle*>(tensor.pool().handle())->id(), tensor.offset(), length};
}

/// Tells the driver where tensors are. A caller's plain buffer, which the driver cannot reach, is
/// stood in for by a part of one shared pool, the stage.
class Placer {
 public:
  /// Forgets the last places.
  void clear() {
    places_.clear();
    staged_.clear();
    staged_bytes_ = 0;
  }

  Status add(Session& session, ConstTensor tensor, u64 length) {
    if (length == 0 || !tensor.pool().is_on_host()) {
      places_.push_back(far_place(tensor, length));
    } else if (tensor.pool().file_descriptor() >= 0) {
      const Result<u64> pool = session.share(tensor.pool());
      if (!pool) return pool.error();
      places_.push_back({*pool, tensor.offset(), length});
    } else {
      staged_.push_back(places_.size());
      places_.push_back({0, staged_bytes_, length});
      staged_bytes_ += round_up(length, 64);
    }
    return {};
  }

  /// Call after the last `add()`.
  Status make_stage(Session& session) {
    if (staged_.empty()) return {};
    Result<std::shared_ptr<const Memory>> stage = session.stage(staged_bytes_);
    if (!stage) return stage.error();
    stage_ = std::move(*stage);
    const Result<u64> pool = session.share(*stage_);
    if (!pool) return pool.error();
    stage_id_ = *pool;
    for (const std::size_t index : staged_) places_[index].pool = stage_id_;
    return {};
  }

  Place operator[](std::size_t index) const { return places_[index]; }
  /// Null unless that tensor has a stand-in.
  std::byte* stand_in(std::size_t index) const {
    const bool staged = !staged_.empty() && places_[index].pool == stage_id_;
    return staged ? stage_->data() + places_[index].offset : nullptr;
  }

 private:
  std::vector<Place> places_;
  std::vector<std::size_t> staged_;
  u64 staged_bytes_ = 0;
  std::shared_ptr<const Memory> stage_;
  u64 stage_id_ = 0;
};

}  // namespace stepgraph::detail::rpc
