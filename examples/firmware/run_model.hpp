// Runs a baked model once, from the host's input.bin to its output.bin.
#pragma once

#include <cstddef>
#include <cstdint>

#include "board.hpp"

namespace board {

/// The files hold the raw bytes of each input, and of each output, in the model's order.
template <class Plan>
bool run_model(Plan& plan) {
  const HostFile inputs("input.bin", HostFile::for_reading);
  for (std::uint32_t i = 0; i != Plan::input_count; ++i) {
    const auto input = plan.input_tensor(i);
    if (!input || !inputs.read(input->data(), static_cast<std::size_t>(input->length())))
      return false;
  }
  if (!plan.compute()) return false;
  const HostFile outputs("output.bin", HostFile::for_writing);
  for (std::uint32_t i = 0; i != Plan::output_count; ++i) {
    const auto output = plan.output_tensor(i);
    if (!output || !outputs.write(output->data(), static_cast<std::size_t>(output->length())))
      return false;
  }
  return true;
}

}  // namespace board
