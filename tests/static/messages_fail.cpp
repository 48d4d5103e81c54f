// Each mistake here must stop the compiler with the words after "Says:".
#include <cstdint>
#include <utility>

#include "stepgraph/static/static_plan.hpp"
#include "support/counting.hpp"

using namespace counting;

// Says: a device needs `std::string_view name() const`
struct Nameless {
  sg::Support supports(sg::OperationView<Op>) const;
  sg::Status run(const Op&, sg::Request&) const;
};
static_assert(sg::check_device<Nameless, Op>());

// Says: a device needs `Status run(const Op&, Request&) const`
struct Mutating : Cpu {
  sg::Status run(const Op&, sg::Request&);
};
static_assert(sg::check_device<Mutating, Op>());

// Says: it must be `Cost launch_cost() const`
struct Overloaded : Cpu {
  sg::Cost launch_cost(int) const;
  sg::Cost launch_cost(float) const;
};
static_assert(sg::check_device<Overloaded, Op>());

// Says: it must be `std::uint32_t host_cores() const`
struct Uncounted : Cpu {
  void host_cores() const;
};
static_assert(sg::check_device<Uncounted, Op>());

// Says: it must be `InPlace in_place(OperationView<Op>) const`
struct Curt : Cpu {
  bool in_place(sg::OperationView<Op>) const;
};
static_assert(sg::check_device<Curt, Op>());

// Says: it must be `Result<std::vector<Support>> supports_model(const Model<Op>&) const`
struct Sweeping : Cpu {
  sg::Support supports_model(const Model&) const;
};
static_assert(sg::check_device<Sweeping, Op>());

// Says: no device can run operation 0 (Offset);  adder: only sums
constexpr Model fixed_chain() { return chain(2); }
sg::StaticPlan<fixed_chain, Adder> unsupported;

// Says: a static plan needs a maximum for every dimension
constexpr Model unbounded_chain() { return chain(sg::dynamic); }
sg::StaticPlan<unbounded_chain, Cpu> unbounded;

// Says: operand `lost` is never written
constexpr sg::Result<Model> malformed() {
  Builder builder;
  builder.temporary(ints(1), "lost");
  return std::move(builder).finish();
}
sg::StaticPlan<malformed, Cpu> bad_model;

// Says: these tables were baked for other devices, or for another order
struct ForAdder : sg::detail::CompiledTables<fixed_chain, sg::static_options, Cpu> {
  static constexpr std::array<std::string_view, 1> devices{"adder"};
};
sg::BakedPlan<ForAdder, Cpu> mismatched;
