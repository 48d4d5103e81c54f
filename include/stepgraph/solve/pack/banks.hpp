// Shares buffers out between banks: each bank in turn takes the most-used bytes that are left.
#pragma once

#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "stepgraph/core/arithmetic.hpp"
#include "stepgraph/core/compiler.hpp"
#include "stepgraph/core/vector.hpp"
#include "stepgraph/solve/pack/add_details.hpp"
#include "stepgraph/solve/pack/bank_filler.hpp"
#include "stepgraph/solve/pack/budget.hpp"
#include "stepgraph/solve/pack/make_timeline.hpp"
#include "stepgraph/solve/pack/solver.hpp"
#include "stepgraph/solve/packing_problem.hpp"

namespace stepgraph::detail::packing {

class BankSolver {
 public:
  /// There is at least one bank before the last.
  STEPGRAPH_COLD constexpr BankSolver(std::span<const Buffer> buffers, const PackOptions& options)
      : buffers_(buffers),
        budget_(options),
        capacities_(options.banks),
        last_(count(options.banks)),
        all_(make_timeline(buffers)) {
    capacities_.push_back(options.capacity);
    u64 room = 0;
    u64 largest = 0;
    for (const u64 capacity : capacities_) {
      room = add(room, capacity);
      if (capacity > largest) largest = capacity;
    }
    impossible_ = all_.least > room;
    for (const Item& item : all_.items) {
      const u32 bank = pinned_bank(item.buffer);
      const u64 top = item.top(item.pin != none ? all_.pins[item.pin] : 0);
      impossible_ = impossible_ || top > (bank != none ? capacities_[bank] : largest);
    }
  }

  /// An effort above the default goes into several attempts, each with more than the one before,
  /// so that `stop` finds every bank cared for.
  STEPGRAPH_COLD STEPGRAPH_NOINLINE constexpr Packing solve() {
    u64 effort = PackOptions::default_effort;
    do {
      const Budget::Part part(budget_, effort);
      attempt();
      effort = multiply(effort, 3);
    } while (!(best_.settled && (best_.excess == 0 || impossible_)) && !budget_.exhausted() &&
             budget_.left() > PackOptions::default_effort);

    std::vector<u64> offsets(buffers_.size());
    std::vector<u32> banks(buffers_.size());
    for (u32 i = 0; i < buffers_.size(); ++i) {
      const bool placed = best_.banks[i] != none;
      offsets[i] = placed ? best_.offsets[i] : buffers_[i].offset.value_or(0);
      banks[i] = placed ? best_.banks[i] : buffers_[i].bank.value_or(0);
    }
    u64 size = 0;
    for (const u64 bytes : best_.sizes) size = add(size, bytes);
    const PackOutcome success = size <= all_.least ? PackOutcome::optimal : PackOutcome::fits;
    const PackOutcome failure = impossible_ ? PackOutcome::cannot_fit : PackOutcome::out_of_effort;
    return {std::move(offsets),
            std::move(banks),
            {best_.sizes.begin(), best_.sizes.end()},
            all_.least,
            best_.excess == 0 ? success : failure};
  }

 private:
  struct Assignment {
    Vector<u32> banks{};    ///< For each buffer. `none` until it has one, or if it takes no memory.
    Vector<u64> offsets{};  ///< For each buffer.
    Vector<u64> sizes{};    ///< For each bank.
    u64 excess = 0;         ///< The bytes over the capacities.
    bool settled = true;    ///< Whether more effort would fill the banks no better.
  };

  constexpr u32 pinned_bank(u32 index) const {
    const Buffer& buffer = buffers_[index];
    if (buffer.bank) return *buffer.bank;
    return buffer.offset ? 0 : none;
  }

  /// Where the last bank overflows, bytes count for more and more beside uses. If that is not
  /// enough, uses are given up for a fit.
  STEPGRAPH_COLD constexpr void attempt() {
    const bool may_overflow = capacities_[last_] != unlimited;
    const u64 effort = budget_.left();
    Vector<u64> uses(buffers_.size());
    u64 most = 1;
    for (const Item& item : all_.items) most |= buffers_[item.buffer].uses;
    const auto zeros = static_cast<u32>(std::countl_zero(most));
    for (const Item& item : all_.items) {
      uses[item.buffer] = buffers_[item.buffer].uses << zeros >> 32U;
    }
    for (u32 round = 0; round < 6; ++round) {
      const Budget::Part part(budget_, may_overflow ? effort / (round == 0 ? 3 : 20) : effort);
      Assignment found = fill_banks(uses);
      const bool again = may_overflow && found.sizes[last_] > capacities_[last_];
      if (again) blame(found, uses);
      offer(std::move(found));
      if (!again || best_.excess == 0 || effort / 20 < 100 * all_.items.size()) break;
    }
    if (best_.excess != 0 && !impossible_) pack_end_to_end(uses);
  }

  /// Halves the uses, and adds to them by how long each buffer lives where the last bank overflows.
  STEPGRAPH_COLD constexpr void blame(const Assignment& found, Vector<u64>& uses) const {
    Vector<u32> overfull_before(all_.sections() + 1);
    for (u32 s = 0, i = 0, until = 0; s < all_.sections(); ++s) {
      for (; i < all_.starts[s + 1]; ++i) {
        const Item& item = all_.items[i];
        if (found.banks[item.buffer] != last_ || item.end <= until) continue;
        if (item.top(found.offsets[item.buffer]) > capacities_[last_]) until = item.end;
      }
      overfull_before[s + 1] = overfull_before[s] + (s < until ? 1 : 0);
    }
    u32 longest = 1;
    for (const Item& item : all_.items) {
      const u32 length = overfull_before[item.end] - overfull_before[item.first];
      if (length > longest) longest = length;
    }
    for (const Item& item : all_.items) {
      const u32 length = overfull_before[item.end] - overfull_before[item.first];
      const bool too_large = item.top(0) > capacities_[last_];
      const u64 boost = too_large ? most_uses / 2 : most_uses / 4 * length / longest;
      uses[item.buffer] = (uses[item.buffer] / 2) + boost;
    }
  }

  /// For each bank its bytes times their uses. More in a faster bank is better.
  STEPGRAPH_COLD constexpr Vector<u64> gains(const Assignment& assignment) const {
    Vector<u64> sums(capacities_.size());
    for (const Item& item : all_.items) {
      u64& sum = sums[assignment.banks[item.buffer]];
      sum = add(sum, multiply(item.top(0), buffers_[item.buffer].uses));
    }
    return sums;
  }

  STEPGRAPH_COLD constexpr void offer(Assignment found) {
    for (u32 bank = 0; bank <= last_; ++bank) {
      const u64 size = found.sizes[bank];
      if (size > capacities_[bank]) found.excess = add(found.excess, size - capacities_[bank]);
    }
    bool better = best_.sizes.empty() || found.excess < best_.excess;
    if (!better && found.excess == best_.excess) {
      const Vector<u64> now = gains(found);
      const Vector<u64> before = gains(best_);
      u32 bank = 0;
      while (bank < last_ && now[bank] == before[bank]) ++bank;
      better = bank < last_ ? now[bank] > before[bank] : found.sizes[bank] <= best_.sizes[bank];
    }
    best_.settled = found.settled;
    if (better) best_ = std::move(found);
  }

  STEPGRAPH_COLD constexpr Assignment blank() const {
    return {.banks = Vector<u32>(buffers_.size(), none),
            .offsets = Vector<u64>(buffers_.size()),
            .sizes = Vector<u64>(capacities_.size())};
  }

  /// Gives the bank to the items of `line` whose offsets are not `unlimited`.
  STEPGRAPH_COLD static constexpr void assign(Assignment& to, u32 bank, const Timeline& line,
                                              const Vector<u64>& offsets) {
    to.sizes[bank] = 0;
    for (u32 i = 0; i < offsets.size(); ++i) {
      if (offsets[i] == unlimited) continue;
      const Item& item = line.items[i];
      to.banks[item.buffer] = bank;
      to.offsets[item.buffer] = offsets[i];
      if (item.top(offsets[i]) > to.sizes[bank]) to.sizes[bank] = item.top(offsets[i]);
    }
  }

  /// The buffers that are in no faster bank, and could be in this one. `more` says whether any
  /// buffer is left for a slower one even so.
  STEPGRAPH_COLD constexpr Vector<u32> candidates(const Assignment& so_far, u32 bank,
                                                  bool& more) const {
    Vector<u32> subset;
    more = false;
    for (const Item& item : all_.items) {
      if (so_far.banks[item.buffer] < bank) continue;
      const u32 pinned = pinned_bank(item.buffer);
      if (pinned != none ? pinned == bank : bank == last_ || item.top(0) <= capacities_[bank]) {
        subset.push_back(item.buffer);
      } else {
        more = true;
      }
    }
    return subset;
  }

  STEPGRAPH_COLD constexpr Vector<u64> uses_of(const Timeline& line,
                                               const Vector<u64>& uses) const {
    Vector<u64> result;
    for (const Item& item : line.items) {
      result.push_back(pinned_bank(item.buffer) != none ? pinned_uses : uses[item.buffer]);
    }
    return result;
  }

  /// Whether the bank now holds all of `line`. The last one does, even if it overflows.
  STEPGRAPH_COLD constexpr bool take_all(Assignment& to, u32 bank, const Timeline& line,
                                         bool more) {
    if (bank != last_ && line.bound > capacities_[bank]) return false;
    const u64 left = budget_.left();
    for (u64 target = capacities_[bank];; target = unlimited) {
      const bool final = bank == last_ || target == unlimited;
      const Budget::Part part(budget_, final && !more ? left : left / 2);
      Solver solver(line, target, budget_);
      solver.solve();
      const PackOutcome outcome = solver.outcome();
      const bool again = target != capacities_[bank];
      if (!again || solver.size() < to.sizes[bank]) {
        if (solver.fits() || bank == last_) assign(to, bank, line, solver.offsets());
      }
      const bool proven = outcome == PackOutcome::optimal || outcome == PackOutcome::cannot_fit;
      // With no capacity for the last bank the smallest packing is sought, whichever bank ends it.
      if (final || !solver.fits() || proven || more || capacities_[last_] != unlimited) {
        to.settled = to.settled && (proven || (solver.fits() && target != unlimited));
        return solver.fits() || bank == last_;
      }
    }
  }

  STEPGRAPH_COLD constexpr Assignment fill_banks(const Vector<u64>& uses) {
    Assignment found = blank();
    bool more = true;
    for (u32 bank = 0; bank <= last_ && more; ++bank) {
      const Vector<u32> subset = candidates(found, bank, more);
      if (subset.empty()) continue;
      const Timeline line = make_timeline(buffers_, &subset);
      budget_.spend(100 * subset.size());
      if (take_all(found, bank, line, more)) continue;
      more = true;
      const u64 needed = 1 + (line.bound / (capacities_[bank] | 1U));
      const u64 to_fill = needed < last_ - bank ? needed : last_ - bank;
      const Budget::Part part(budget_, budget_.left() / ((4 * to_fill) + 1) * 4);
      const Vector<u64> own_uses = uses_of(line, uses);
      BankFiller filler(buffers_, line, own_uses, capacities_[bank], budget_);
      filler.fill();
      assign(found, bank, line, filler.offsets());
      found.settled = found.settled && filler.settled();
    }
    return found;
  }

  /// Packs all banks as one arena in which no item may cross from one to the next. That finds a fit
  /// or proves that there is none, given the effort. Then buffers move up into faster banks' gaps.
  STEPGRAPH_COLD constexpr void pack_end_to_end(const Vector<u64>& uses) {
    Timeline line = all_;
    if (line.details.empty()) add_details(line, buffers_);
    u64 ample = line.least;
    for (const Item& item : line.items) ample += item.size + item.alignment - 1;
    u64 begin = 0;
    for (const u64 capacity : capacities_) {
      line.banks.push_back(
          {.begin = begin, .end = add(begin, capacity < ample ? capacity : ample)});
      begin = round_up(line.banks.back().end, line.grain);
    }
    if (add(begin, ample) >> 62U != 0) return;
    for (u32 i = 0; i < line.items.size(); ++i) {
      const u32 bank = line.details[i].bank = pinned_bank(line.items[i].buffer);
      if (line.items[i].pin != none) line.pins[line.items[i].pin] += line.banks[bank].begin;
    }
    Solver solver(line, line.banks.back().end, budget_);
    solver.solve();
    impossible_ = solver.outcome() == PackOutcome::cannot_fit;
    if (!solver.fits()) return;

    Assignment found = blank();
    found.settled = best_.settled;
    for (u32 i = 0; i < line.items.size(); ++i) {
      u32& bank = found.banks[line.items[i].buffer] = 0;
      while (solver.offsets()[i] >= line.banks[bank].end) ++bank;
      found.offsets[line.items[i].buffer] = solver.offsets()[i] - line.banks[bank].begin;
    }
    bool more = true;
    for (u32 bank = 0; bank <= last_; ++bank) {
      const Vector<u32> subset = candidates(found, bank, more);
      if (subset.empty()) continue;
      const Timeline own = make_timeline(buffers_, &subset);
      Vector<u64> offsets;
      for (const Item& item : own.items) {
        offsets.push_back(found.banks[item.buffer] == bank ? found.offsets[item.buffer]
                                                           : unlimited);
      }
      const Vector<u64> own_uses = uses_of(own, uses);
      BankFiller filler(buffers_, own, own_uses, capacities_[bank], budget_);
      filler.top_up(offsets);
      assign(found, bank, own, filler.offsets());
    }
    offer(std::move(found));
  }

  std::span<const Buffer> buffers_;
  Budget budget_;
  Vector<u64> capacities_;
  u32 last_;
  Timeline all_;
  bool impossible_ = false;  ///< Proven: no packing is within the capacities.
  Assignment best_;
};

}  // namespace stepgraph::detail::packing
