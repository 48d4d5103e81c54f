// What a device's arithmetic, and CLBlast on that device, can be trusted with.
#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "stepgraph/backends/opencl/api.hpp"
#include "stepgraph/core/arithmetic.hpp"

// After the above, which chooses OpenCL's version.
#include <clblast.h>

namespace stepgraph::detail::ocl {

inline constexpr std::tuple clblast_version{CLBLAST_VERSION_MAJOR, CLBLAST_VERSION_MINOR,
                                            CLBLAST_VERSION_PATCH};

inline Status checked(clblast::StatusCode code, std::string_view call) {
  return checked(static_cast<cl_int>(code), call);
}

/// CLBlast's caches are the process's. Before 1.6.1, filling them can race.
inline std::mutex& clblast_cache_mutex() {
  static std::mutex mutex;
  return mutex;
}

struct Hardware {
  bool has_nan = false;         ///< And infinity. OpenCL's embedded profile need not.
  bool exact_division = false;  ///< It can round quotients and square roots correctly, if asked.
  bool convgemm_builds = false;
  /// CLBlast gives a product of fewer multiplications to its direct kernel.
  u64 direct_gemm_below = 0;
};

/// Gives the device's `direct_gemm_below`. Before 1.6.3, CLBlast's indirect kernel writes out of
/// bounds where it is tuned for register tiling with oblong tiles. On such a device this overrides
/// the tuning, for the whole process, so that every product takes the direct kernel.
inline Result<u64> choose_gemm_kernels(cl_device_id device) {
  constexpr auto single = clblast::Precision::kSingle;
  constexpr std::size_t never = std::size_t{1} << 21U;  // Its cube is within 64 bits.
  const std::scoped_lock lock(clblast_cache_mutex());
  std::unordered_map<std::string, std::size_t> tuning;
  for (const char* kernel : {"Xgemm", "GemmRoutine"}) {
    STEPGRAPH_TRY(checked(clblast::RetrieveParameters(device, kernel, single, tuning),
                          "CLBlast's RetrieveParameters"));
  }
  const bool faulty = clblast_version < std::tuple(1, 6, 3) && tuning["GEMMK"] == 1 &&
                      tuning["MWG"] != tuning["NWG"];
  std::size_t& side = tuning["XGEMM_MIN_INDIRECT_SIZE"];
  if (faulty && side != never) {
    side = never;
    STEPGRAPH_TRY(checked(clblast::OverrideParameters(device, "GemmRoutine", single, tuning),
                          "CLBlast's OverrideParameters"));
  }
  return u64{side} * side * side;
}

inline Result<Hardware> set_up_hardware(cl_device_id device) {
  const Result<u64> direct_gemm_below = choose_gemm_kernels(device);
  if (!direct_gemm_below) return direct_gemm_below.error();
  const auto arithmetic = device_number<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  // For these CLBlast runs a preprocessor of its own, which misreads Convgemm before 1.6.2.
  const bool arm_gpu =
      text_of(clGetDeviceInfo, device, cl_device_info{CL_DEVICE_VENDOR}) == "ARM" &&
      (device_number<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  return Hardware{.has_nan = (arithmetic & CL_FP_INF_NAN) != 0,
                  .exact_division = (arithmetic & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
                  .convgemm_builds = !arm_gpu || clblast_version >= std::tuple(1, 6, 2),
                  .direct_gemm_below = *direct_gemm_below};
}

}  // namespace stepgraph::detail::ocl
