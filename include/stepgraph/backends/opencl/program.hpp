// Builds the device's own kernels, from their source or from a saved binary.
#pragma once

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <span>
#include <vector>

#include "stepgraph/backends/opencl/api.hpp"
#include "stepgraph/backends/opencl/kernels.hpp"
#include "stepgraph/device/prepare_context.hpp"

namespace stepgraph::detail::ocl {

/// A kernel object holds its arguments, so only one thread may use it at a time.
struct KernelObject {
  Owned<cl_kernel> kernel;
  std::size_t group_size = 1;
};

/// One for a device, built by the first step that is prepared. Thread-safe.
class Program {
 public:
  Program(cl_context context, cl_device_id device, bool exact_division)
      : context_(context),
        device_(device),
        options_(exact_division ? "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt"
                                : "-cl-std=CL1.2") {}

  Status prepare(PrepareContext& step) {
    const std::scoped_lock lock(mutex_);
    bool save = step.is_caching() && step.cached().empty();
    if (!program_ && !step.cached().empty()) {
      loaded_ = load(step.cached()).has_value();
      save = !loaded_;
    }
    if (!program_) STEPGRAPH_TRY(compile());
    if (save && binary_.empty()) binary_ = read_binary();
    if (save) step.save(binary_);
    return {};
  }

  bool was_loaded() const {
    const std::scoped_lock lock(mutex_);
    return loaded_;
  }

  /// Only after `prepare()`.
  Result<KernelObject> make_kernel(KernelId id) const {
    cl_int code = CL_SUCCESS;
    const char* name = kernel_names[static_cast<std::size_t>(id)];
    KernelObject made{own(clCreateKernel(program_.get(), name, &code), clReleaseKernel)};
    STEPGRAPH_TRY(checked(code, "clCreateKernel"));
    STEPGRAPH_TRY(
        checked(clGetKernelWorkGroupInfo(made.kernel.get(), device_, CL_KERNEL_WORK_GROUP_SIZE,
                                         sizeof made.group_size, &made.group_size, nullptr),
                "clGetKernelWorkGroupInfo"));
    // One size for all launches: PoCL compiles a kernel again for each size that it meets.
    made.group_size = std::clamp<std::size_t>(made.group_size, 1, 64);
    return made;
  }

 private:
  Status compile() {
    const char* text = kernel_source.data();
    const std::size_t length = kernel_source.size();
    cl_int code = CL_SUCCESS;
    const auto program =
        own(clCreateProgramWithSource(context_, 1, &text, &length, &code), clReleaseProgram);
    STEPGRAPH_TRY(checked(code, "clCreateProgramWithSource"));
    return build(program);
  }

  Status load(std::span<const std::byte> binary) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    const std::size_t length = binary.size();
    cl_int code = CL_SUCCESS;
    const auto program =
        own(clCreateProgramWithBinary(context_, 1, &device_, &length, &bytes, nullptr, &code),
            clReleaseProgram);
    STEPGRAPH_TRY(checked(code, "clCreateProgramWithBinary"));
    STEPGRAPH_TRY(build(program));
    binary_.assign(binary.begin(), binary.end());
    return {};
  }

  Status build(const Owned<cl_program>& program) {
    const cl_int code = clBuildProgram(program.get(), 1, &device_, options_, nullptr, nullptr);
    if (const Status status = checked(code, "clBuildProgram"); !status) {
      return status.error().with_note(": " + text_of(clGetProgramBuildInfo, program.get(), device_,
                                                     cl_program_build_info{CL_PROGRAM_BUILD_LOG}));
    }
    program_ = program;
    return {};
  }

  /// Empty if the driver gives none.
  std::vector<std::byte> read_binary() const {
    std::size_t length = 0;
    clGetProgramInfo(program_.get(), CL_PROGRAM_BINARY_SIZES, sizeof length, &length, nullptr);
    std::vector<std::byte> binary(length);
    std::byte* bytes = binary.data();
    if (length == 0 || clGetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof bytes,
                                        static_cast<void*>(&bytes), nullptr) != CL_SUCCESS) {
      return {};
    }
    return binary;
  }

  cl_context context_;
  cl_device_id device_;
  const char* options_;
  mutable std::mutex mutex_;
  Owned<cl_program> program_;
  std::vector<std::byte> binary_;
  bool loaded_ = false;
};

}  // namespace stepgraph::detail::ocl
