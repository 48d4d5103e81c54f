// `--calibrate` and `--cache`.
#include "console.hpp"
#include "planning.hpp"

namespace cli {

Planned tuned_plan(Model /*model*/, const std::vector<Device>& /*devices*/,
                   const sg::CompileOptions& /*options*/, const Settings& /*settings*/,
                   const Samples& /*samples*/) {
  bad_input(not_built("calibration and caches").message());
}

}  // namespace cli
