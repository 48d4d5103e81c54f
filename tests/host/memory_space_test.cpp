// The weights in a device's own memory.
#include "stepgraph/host/memory_space.hpp"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "stepgraph/model/model_builder.hpp"
#include "support/catch.hpp"

namespace memory_space_test {

namespace sg = stepgraph;
using Floats = std::vector<float>;

struct Op {};

/// A model whose one weight refers to `values`, and that weight's copy in a space.
struct Holder {
  Holder(const sg::MemorySpace& space, int& uploads, Floats given,
         const sg::TensorType& type = sg::f32({64}))
      : values(std::move(given)) {
    sg::ModelBuilder<Op> builder;
    builder.output("y", builder.add(Op{}, {builder.reference(type, values)}, type));
    model = std::move(builder).finish().value();
    const auto upload = [&]() -> sg::Result<sg::Memory> {
      ++uploads;
      return space.adopt(std::make_shared<Floats>(values), sizeof(float) * values.size());
    };
    copy = space.resident(model->operation(0).input(0), upload).value();
  }

  Floats values;
  std::optional<sg::Model<Op>> model;
  sg::Memory copy;
};

TEST_CASE("a space holds equal weights once, and tells apart any that differ") {
  const sg::MemorySpace space;
  int uploads = 0;
  const Holder first(space, uploads, Floats(64));
  const Holder second(space, uploads, Floats(64));
  CHECK(uploads == 1);
  CHECK(second.copy.handle() == first.copy.handle());

  Floats signed_zero(64);
  signed_zero[41] = -0.0F;
  const Holder other_bits(space, uploads, signed_zero);
  const Holder other_shape(space, uploads, Floats(64), sg::f32({8, 8}));
  const Holder other_space(sg::MemorySpace(), uploads, Floats(64));
  CHECK(uploads == 4);
}

TEST_CASE("a shared weight outlives the model that brought it, and goes with the last") {
  const sg::MemorySpace space;
  int uploads = 0;
  auto first = std::make_unique<Holder>(space, uploads, Floats(64, 1));
  auto second = std::make_unique<Holder>(space, uploads, Floats(64, 1));
  first->copy = {};
  first->values.assign(64, 2);  // Its owner is free to use the buffer again.
  const Holder twos(space, uploads, Floats(64, 2));
  CHECK(*static_cast<Floats*>(twos.copy.handle()) == Floats(64, 2));
  first.reset();
  CHECK(Holder(space, uploads, Floats(64, 1)).copy.handle() == second->copy.handle());
  CHECK(uploads == 2);
  second.reset();
  const Holder again(space, uploads, Floats(64, 1));
  CHECK(uploads == 3);
}

}  // namespace memory_space_test
