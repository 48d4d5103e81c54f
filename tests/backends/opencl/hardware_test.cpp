// The OpenCL device on hardware that is not here. This file's definitions of two OpenCL functions
// stand before the loader's for the whole program, CLBlast included, and pass every call on.
#include <dlfcn.h>

#include <cstddef>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "backends/opencl/trial.hpp"
#include "stepgraph/backends/opencl/hardware.hpp"
#include "stepgraph/backends/opencl/recorder.hpp"

namespace opencl_hardware_test {

using namespace opencl_support;

/// While it lives, the driver gives other answers to this thread.
class Pose {
 public:
  Pose() { current = this; }
  Pose(const Pose&) = delete;
  Pose& operator=(const Pose&) = delete;
  ~Pose() { current = nullptr; }

  void text(cl_device_info what, const std::string& value) { answers[what] = value + '\0'; }
  void bits(cl_device_info what, cl_bitfield value) {
    answers[what].assign(reinterpret_cast<const char*>(&value), sizeof value);
  }

  static inline thread_local Pose* current = nullptr;
  std::map<cl_device_info, std::string> answers;
  std::string build_options;  ///< Of the last program.
};

template <class Function>
Function* loaders(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace opencl_hardware_test

// NOLINTBEGIN(readability-identifier-naming)
extern "C" cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name,
                                  std::size_t param_value_size, void* param_value,
                                  std::size_t* param_value_size_ret) {
  using namespace opencl_hardware_test;
  if (Pose::current == nullptr || !Pose::current->answers.contains(param_name)) {
    return loaders<decltype(clGetDeviceInfo)>("clGetDeviceInfo")(
        device, param_name, param_value_size, param_value, param_value_size_ret);
  }
  const std::string& answer = Pose::current->answers[param_name];
  if (param_value_size_ret != nullptr) *param_value_size_ret = answer.size();
  if (param_value == nullptr) return CL_SUCCESS;
  if (param_value_size < answer.size()) return CL_INVALID_VALUE;
  answer.copy(static_cast<char*>(param_value), answer.size());
  return CL_SUCCESS;
}

extern "C" cl_int clBuildProgram(cl_program program, cl_uint num_devices,
                                 const cl_device_id* device_list, const char* options,
                                 void(CL_CALLBACK* pfn_notify)(cl_program, void*),
                                 void* user_data) {
  using namespace opencl_hardware_test;
  if (Pose::current != nullptr && options != nullptr) Pose::current->build_options = options;
  return loaders<decltype(clBuildProgram)>("clBuildProgram")(program, num_devices, device_list,
                                                             options, pfn_notify, user_data);
}
// NOLINTEND(readability-identifier-naming)

namespace opencl_hardware_test {

using Tuning = std::unordered_map<std::string, std::size_t>;

/// Puts back the tuning that CLBlast had for one kernel.
class SavedTuning {
 public:
  SavedTuning(cl_device_id device, std::string kernel)
      : device_(device), kernel_(std::move(kernel)) {
    clblast::RetrieveParameters(device_, kernel_, clblast::Precision::kSingle, saved_);
  }
  SavedTuning(const SavedTuning&) = delete;
  SavedTuning& operator=(const SavedTuning&) = delete;
  ~SavedTuning() { change({}); }

  clblast::StatusCode change(Tuning changes) const {
    changes.insert(saved_.begin(), saved_.end());
    return clblast::OverrideParameters(device_, kernel_, clblast::Precision::kSingle, changes);
  }

 private:
  cl_device_id device_;
  std::string kernel_;
  Tuning saved_;
};

TEST_CASE("opencl: no product takes the CLBlast kernel that writes out of bounds") {
  cl_device_id id = nullptr;
  REQUIRE(clGetCommandQueueInfo(shared_device().queue(), CL_QUEUE_DEVICE, sizeof(cl_device_id),
                                static_cast<void*>(&id), nullptr) == CL_SUCCESS);
  // Only the indirect kernel needs a workspace.
  const auto takes_indirect_kernel = [&](const Tuning& tuning) {
    const SavedTuning kernel(id, "Xgemm");
    const SavedTuning routine(id, "GemmRoutine");
    REQUIRE(kernel.change(tuning) == clblast::StatusCode::kSuccess);
    REQUIRE(routine.change({{"XGEMM_MIN_INDIRECT_SIZE", 128}}) == clblast::StatusCode::kSuccess);
    const sg::opencl::Device device = open_or_skip();
    return sg::detail::ocl::GemmCall{{40'001, 40'001, 40'001}}
               .workspace_bytes(device.queue())
               .value() != 0;
  };
  const bool mended = sg::detail::ocl::clblast_version >= std::tuple(1, 6, 3);
  CHECK(takes_indirect_kernel({{"GEMMK", 1}, {"MWG", 32}, {"NWG", 64}}) == mended);
  CHECK(takes_indirect_kernel({{"GEMMK", 1}, {"MWG", 64}, {"NWG", 16}}) == mended);
  CHECK(takes_indirect_kernel({{"GEMMK", 1}, {"MWG", 64}, {"NWG", 64}}));
  CHECK(takes_indirect_kernel({{"GEMMK", 0}, {"MWG", 32}, {"NWG", 64}}));
}

TEST_CASE("opencl: a convolution runs on an Arm GPU") {
  std::ignore = shared_device();
  Pose pose;
  pose.text(CL_DEVICE_VENDOR, "ARM");
  pose.text(CL_DEVICE_NAME, "A GPU that CLBlast has not built for");
  pose.bits(CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU);
  Trial(support::onnx_model("g (float[1,3,6,6] x, float[4,3,3,3] w) => (float[1,4,6,6] y) {"
                            "y = Conv<pads=[1,1,1,1]>(x, w) }"),
        {open_or_skip()})
      .run();
}

TEST_CASE("opencl: it asks for correctly rounded division, or declines to divide") {
  const auto model = support::onnx_model(
      "g (float[2] x) => (float[2] y) { a = Div(x, x) b = Reciprocal(a) c = Sqrt(b) y = Neg(c) }");
  const auto accepted = [&](const sg::opencl::Device& device) {
    std::string types;
    for (const auto op : model.source_model().operations()) {
      if (device.supports(op).reason().empty()) types += op->type();
    }
    return types;
  };
  std::ignore = shared_device();
  Pose pose;
  pose.bits(CL_DEVICE_SINGLE_FP_CONFIG, CL_FP_ROUND_TO_NEAREST);
  CHECK(accepted(open_or_skip()).empty());
  pose.bits(CL_DEVICE_SINGLE_FP_CONFIG, CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN);
  CHECK(accepted(open_or_skip()) == "Neg");

  pose.answers.clear();
  const sg::opencl::Device real = open_or_skip();
  if (accepted(real) == "Neg") SKIP("the OpenCL device cannot round a quotient correctly");
  Trial(model, {real}).run();
  CHECK(pose.build_options.find("-cl-fp32-correctly-rounded-divide-sqrt") != std::string::npos);
}

}  // namespace opencl_hardware_test
