// One set of banks for several workspaces that take turns.
#pragma once

#include <algorithm>

#include "stepgraph/core/vector.hpp"
#include "stepgraph/run/workspace.hpp"

namespace stepgraph::detail {

/// Include them all, and then give to each.
class SharedArenas {
 public:
  /// It gives up its own banks now, to make room.
  Status include(Workspace& workspace) {
    u32 failed_device = none;
    STEPGRAPH_TRY(workspace.check_devices(failed_device));
    return for_each_bank(workspace, [&](Bank& bank, const SpaceRecord& space, u32 index) {
      bank.bytes = (std::max)(bank.bytes, workspace.records().banks[index].bytes);
      bank.preference = bank.preference | space.preference;
      workspace.release_bank(index);
      return Status();
    });
  }

  Status give(Workspace& workspace) {
    return for_each_bank(workspace, [&](Bank& bank, const SpaceRecord& space, u32 index) -> Status {
      if (!bank.memory) {
        const SpaceAllocator allocator{.device = workspace.erased(space.device),
                                       .bank = bank.stated};
        const Result<Memory> memory = allocator.allocate(bank.bytes, bank.preference);
        STEPGRAPH_TRY(memory);
        bank.memory = *memory;
      }
      return workspace.set_arena(bank.memory, index - space.banks.begin);
    });
  }

 private:
  struct Bank {
    const void* space = nullptr;  // Null for the host.
    u32 stated = 0;
    u32 piece = 0;  // Among the allocations in that stated bank.
    u64 bytes = 0;
    MemoryPreference preference{};
    Memory memory{};
  };

  template <class Visit>
  Status for_each_bank(const Workspace& workspace, const Visit& visit) {
    const Vector<BankRecord>& all = workspace.records().banks;
    for (const SpaceRecord& space : workspace.records().spaces) {
      for (u32 index = space.banks.begin, piece = 0; index < space.banks.end; ++index, ++piece) {
        if (piece != 0 && all[index].stated != all[index - 1].stated) piece = 0;
        if (all[index].bytes == 0) continue;
        const ErasedDevice* device = workspace.erased(space.device);
        const Bank wanted{device == nullptr ? nullptr : device->space()->identity(),
                          all[index].stated, piece};
        STEPGRAPH_TRY(visit(find(wanted), space, index));
      }
    }
    return {};
  }

  Bank& find(const Bank& wanted) {
    for (Bank& bank : banks_) {
      if (bank.space == wanted.space && bank.stated == wanted.stated && bank.piece == wanted.piece)
        return bank;
    }
    return banks_.emplace_back(wanted);
  }

  Vector<Bank> banks_;
};

}  // namespace stepgraph::detail
