// Runs a baked model once, from the host's input.bin to its output.bin.
#pragma once

#include <cstddef>
#include <cstdint>

#include "board.hpp"

namespace board {

// These two are not inlined, so that their frames are off the stack while the model runs.

template <class Plan>
[[gnu::noinline]] bool read_inputs(Plan& plan) {
  const HostFile file("input.bin", HostFile::for_reading);
  for (std::uint32_t i = 0; i != Plan::input_count; ++i) {
    const auto input = plan.input_tensor(i);
    if (!input || !file.read(input->data(), static_cast<std::size_t>(input->length())))
      return false;
  }
  return true;
}

template <class Plan>
[[gnu::noinline]] bool write_outputs(Plan& plan) {
  const HostFile file("output.bin", HostFile::for_writing);
  for (std::uint32_t i = 0; i != Plan::output_count; ++i) {
    const auto output = plan.output_tensor(i);
    if (!output || !file.write(output->data(), static_cast<std::size_t>(output->length())))
      return false;
  }
  return true;
}

/// The files hold the raw bytes of each input, and of each output, in the model's order.
template <class Plan>
bool run_model(Plan& plan) {
  return read_inputs(plan) && plan.compute() && write_outputs(plan);
}

}  // namespace board
