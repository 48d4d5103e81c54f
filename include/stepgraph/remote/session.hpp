// The client's side of one driver: taking turns, checking replies, and starting it again.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stepgraph/core/memory.hpp"
#include "stepgraph/host/fork_watch.hpp"
#include "stepgraph/host/mapped_memory.hpp"
#include "stepgraph/remote/answers.hpp"
#include "stepgraph/remote/channel.hpp"

namespace stepgraph::detail::rpc {

struct SessionOptions {
  std::function<Result<std::unique_ptr<Channel>>()> connect{};
  Duration timeout{};
  u64 restarts = 0;
  /// Whether the driver can map our memory. If not, it holds memory for us.
  bool shares_memory = false;
};

/// A driver serves one request at a time, so a thread holds a `Turn` while it talks to it. A
/// forked copy never does, and takes no lock: the connection is its parent's.
class Session : public std::enable_shared_from_this<Session> {
 public:
  struct EndTurn {
    void operator()(Session* session) const { session->end_turn(); }
  };
  using Turn = std::unique_ptr<Session, EndTurn>;

  static Result<std::shared_ptr<Session>> open(SessionOptions options) {
    auto session = std::make_shared<Session>(std::move(options));
    STEPGRAPH_TRY(session->connect());
    return session;
  }
  explicit Session(SessionOptions options) : options_(std::move(options)) {}

  // For any thread.

  const DeviceProfile& profile() const { return profile_; }
  bool shares_memory() const { return options_.shares_memory; }
  u64 new_id() { return ++last_id_; }

  /// Waits for the driver to be free, and starts it again if it is gone.
  Result<Turn> take_turn(const Request* request = nullptr) {
    if (origin_.is_inherited()) {
      return Error(ErrorCode::device_failed,
                   "the driver belongs to another process; start one after fork()");
    }
    STEPGRAPH_TRY(wait_for_turn(request));
    Turn turn(this);
    if (!channel_) STEPGRAPH_TRY(restart());
    return turn;
  }

  /// Sends a call that has no reply: now, or else at the end of the turn in progress.
  void post(Call call, u64 id) {
    if (origin_.is_inherited()) return;
    std::unique_lock lock(mutex_);
    posted_.emplace_back(call, id);
    if (std::exchange(busy_, true)) return;
    lock.unlock();
    end_turn();
  }

  // For the thread whose turn it is.

  /// Changes with each start, after which the driver knows nothing.
  u64 generation() const { return generation_; }

  Writer& begin(Call call) {
    request_.clear();
    return request_.choice(call).number(++sequence_ % 128);
  }

  /// Sends what follows `begin()`, and gives the reply's results, which last until the next call.
  Result<Reader> exchange(const Request* run = nullptr, int file = -1) {
    if (request_.view().size() > most_message_bytes) {
      return Error(ErrorCode::limit_exceeded, "a message has at most ", most_message_bytes,
                   " bytes");
    }
    Patience patience(options_.timeout, run);
    if (run != nullptr && run->burst() != 0) channel_->expect_soon();
    if (const Status sent = channel_->send(request_.view(), file, patience); !sent) {
      return give_up(sent.error());
    }
    if (const Status received = channel_->receive(reply_, patience); !received) {
      const bool faulty = received.error().code() == ErrorCode::device_failed;
      return !faulty && channel_->abandon_reply() ? received.error() : give_up(received.error());
    }
    Reader in(reply_.bytes);
    if (in.number() != sequence_ % 128) return nonsense();
    const u64 outcome = in.number(1 + static_cast<u64>(ErrorCode::io));
    if (in && outcome == 0) return in;
    const std::string_view cause = in.text();
    if (!in.finished()) return nonsense();
    return Error(static_cast<ErrorCode>(outcome - 1), cause.substr(0, 4096));
  }

  /// For a call that has no results.
  Status confirm(const Request* run = nullptr, int file = -1) {
    const Result<Reader> reply = exchange(run, file);
    if (!reply) return reply.error();
    return reply->finished() ? Status() : nonsense();
  }

  /// A driver that breaks the protocol once is not trusted again.
  Error nonsense(std::string_view what = "its reply is malformed") {
    return give_up(Error(ErrorCode::device_failed, "the driver answered nonsense: ", what));
  }

  /// Shared memory of at least `bytes`, for what the driver cannot reach. All its holders share it,
  /// so its place and its content last only for the turn. It goes away with the last of them.
  Result<std::shared_ptr<const Memory>> stage(u64 bytes) {
    std::shared_ptr<Memory> memory = stage_.lock();
    if (!memory) stage_ = memory = std::make_shared<Memory>();
    if (bytes <= memory->size()) return memory;
    const Result<Memory> larger = shared_memory((std::max)(bytes, 2 * memory->size()));
    if (!larger) return larger.error();
    *memory = *larger;
    return memory;
  }

  /// The id of a pool that has a file descriptor. The driver maps it once, until it is released.
  Result<u64> share(const Memory& memory) {
    std::unique_lock lock(mutex_);
    const auto [entry, is_new] = shared_.try_emplace(memory.pool_id());
    SharedPool& pool = entry->second;  // It stays while `memory` does.
    lock.unlock();
    if (is_new) {
      pool.id = new_id();
      memory.on_release([session = weak_from_this(), key = memory.pool_id()] {
        if (const std::shared_ptr<Session> alive = session.lock()) alive->unshare(key);
      });
    }
    if (pool.generation == generation_) return pool.id;
    begin(Call::map).place({pool.id, memory.file_offset(), memory.whole().size()});
    request_.choice(memory.is_writable());
    STEPGRAPH_TRY(confirm(nullptr, memory.file_descriptor()));
    pool.generation = generation_;
    return pool.id;
  }

 private:
  struct SharedPool {
    u64 id = 0;
    u64 generation = 0;
  };

  /// A turn that ends is handed to a waiter, so that a thread in a tight loop starves no other.
  Status wait_for_turn(const Request* request) {
    std::unique_lock lock(mutex_);
    if (!std::exchange(busy_, true)) return {};
    ++waiters_;
    Status status;
    while (status) {
      handed_over_.wait_for(lock, std::chrono::milliseconds(10));
      if (std::exchange(offered_, false)) break;
      if (request != nullptr) status = request->check();
    }
    --waiters_;
    return status;
  }

  void end_turn() {
    std::unique_lock lock(mutex_);
    while (!posted_.empty()) {
      const auto [call, id] = posted_.back();
      posted_.pop_back();
      lock.unlock();
      if (channel_) {
        Patience patience(options_.timeout);
        const Status sent = channel_->send(begin(call).number(id).view(), -1, patience);
        if (!sent) give_up(sent.error());
      }
      lock.lock();
    }
    busy_ = offered_ = waiters_ != 0;
    if (offered_) handed_over_.notify_one();
  }

  void unshare(const void* key) {
    if (origin_.is_inherited()) return;
    std::unique_lock lock(mutex_);
    const u64 id = shared_.extract(key).mapped().id;
    lock.unlock();
    post(Call::release, id);
  }

  Error give_up(const Error& cause) {
    if (!channel_) return cause;
    const Error error = cause.with_note(std::exchange(channel_, nullptr)->cut_off());
    // Stopping a run that the caller cancelled is no fault of the driver's.
    restart_is_free_ = cause.code() == ErrorCode::cancelled;
    last_failure_ = Text(error.cause());
    return error;
  }

  Status restart() {
    if (!std::exchange(restart_is_free_, false)) {
      if (restarts_ == options_.restarts) {
        return Error(ErrorCode::device_failed, "the driver is gone for good, after ", restarts_,
                     " restarts: ", last_failure_);
      }
      ++restarts_;
    }
    const Status status = connect();
    return status ? status : Error(ErrorCode::device_failed, status.error().cause());
  }

  Status connect() {
    Result<std::unique_ptr<Channel>> channel = options_.connect();
    if (!channel) return std::move(channel).error();
    channel_ = std::move(*channel);
    ++generation_;
    const Status greeted = greet();
    return greeted ? greeted : give_up(Error(ErrorCode::device_failed, greeted.error().cause()));
  }

  Status greet() {
    write_greeting(begin(Call::hello));
    Result<Reader> reply = exchange();
    if (!reply) return std::move(reply).error();
    STEPGRAPH_TRY(read_greeting(*reply, "the driver"));
    const DeviceProfile profile = read_profile(*reply);
    if (!reply->finished()) return nonsense();
    if (generation_ == 1) profile_ = profile;
    if (profile.name == profile_.name && profile.version == profile_.version &&
        profile.cpp_type == profile_.cpp_type) {
      return {};
    }
    return Error(ErrorCode::device_failed, "the driver came back as another device or version");
  }

  SessionOptions options_;
  ForkWatch origin_;
  DeviceProfile profile_;
  std::atomic<u64> last_id_{0};

  std::mutex mutex_;  // For this group, and never held while talking to the driver.
  std::condition_variable handed_over_;
  bool busy_ = false;
  bool offered_ = false;
  u32 waiters_ = 0;
  std::vector<std::pair<Call, u64>> posted_;
  std::unordered_map<const void*, SharedPool> shared_;

  std::unique_ptr<Channel> channel_;
  Writer request_;
  Message reply_;
  u64 sequence_ = 0;
  u64 generation_ = 0;
  u64 restarts_ = 0;
  bool restart_is_free_ = false;
  Text last_failure_;
  std::weak_ptr<Memory> stage_;
};

/// Names a pool, a step or an execution in the driver, which frees it when this goes away.
class Handle {
 public:
  explicit Handle(std::shared_ptr<Session> session)
      : session_(std::move(session)), id_(session_->new_id()) {}
  Handle(Handle&&) = default;
  ~Handle() {
    if (session_) session_->post(Call::release, id_);
  }

  Session& session() const { return *session_; }
  u64 id() const { return id_; }

 private:
  std::shared_ptr<Session> session_;
  u64 id_;
};

}  // namespace stepgraph::detail::rpc
