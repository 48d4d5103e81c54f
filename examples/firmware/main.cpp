// The tone detector of ../signal as firmware: planned by the compiler, with no heap, no exceptions
// and no RTTI.
#include <array>
#include <cstdint>

#include "../signal/operations.hpp"
#include "stepgraph/static/static_plan.hpp"

namespace {

using Detector = stepgraph::StaticPlan<tones::detector, tones::Dsp, tones::Cpu>;
static_assert(Detector::arena_bytes <= 1536, "the arena is over its budget");
static_assert(sizeof(Detector) <= 4096, "the detector is over its budget");

Detector detector;
std::array<float, tones::frame> samples;
std::array<std::int32_t, tones::bins / 2> peaks;

}  // namespace

int main() {
  if (detector.compute()) return 1;  // Nothing is bound yet, and that error needs no heap either.
  if (!detector.set_input("samples", samples) || !detector.set_output("peaks", peaks)) return 1;
  tones::play(samples, 12, 40);
  for (int i = 0; i < 4; ++i) {
    if (!detector.compute()) return 1;
  }
  const auto found = detector.output_shape("peaks");
  return found && (*found)[0] == 2 && peaks[0] == 12 && peaks[1] == 40 ? 0 : 1;
}
