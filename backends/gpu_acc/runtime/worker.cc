#include "backends/gpu_acc/runtime/worker.h"

#include "backends/gpu_acc/runtime/program_cache.h"
#include "base/error.h"

namespace partita::gpu_acc {
namespace {

// The work-groups and the extent.
constexpr int32_t kLaunchScalars = 2;

const format::Module* verified(const PartitaModuleSource& source) {
  const auto* bytes = static_cast<const uint8_t*>(source.bytes);
  if (source.size < FLATBUFFERS_MAX_BUFFER_SIZE) {
    flatbuffers::Verifier verifier(bytes, source.size);
    if (format::VerifyModuleBuffer(verifier)) return format::GetModule(bytes);
  }
  fail(ErrorCode::kInvalidFile, "GpuAcc's part of the artifact is malformed");
}

void checkRequirements(const format::Module& module, const DeviceFacts& device) {
  const auto refuse = [&](const std::string& need) {
    fail(ErrorCode::kUnavailable,
         "the model was compiled for a GPU with {}, which {} lacks; compile it for this device, or "
         "with --target portable",
         need, device.name);
  };
  if (module.needs_doubles() && !device.hasDoubles) refuse("float64");
  // Elsewhere the matrix instructions are emulated, which is of use only for checking results.
  if (module.needs_nvidia_mma() && !device.hasNvidiaMma && device.isGpu) {
    refuse("NVIDIA's matrix units");
  }
  if (module.needs_nvidia_wgmma() && !device.hasNvidiaWgmma && device.isGpu) {
    refuse("the matrix instructions of NVIDIA's Hopper generation");
  }
  if (module.local_memory_bytes() > device.localMemoryBytes) {
    refuse(fmt::format("{} bytes of local memory", module.local_memory_bytes()));
  }
  for (const format::Kernel* kernel : *module.kernels()) {
    if (kernel->work_group_size() > device.maxWorkGroupSize) {
      refuse(fmt::format("work-groups of {} items", kernel->work_group_size()));
    }
    // The numbers can go in one more buffer.
    if (const int64_t bytes = kernel->pointer_bytes() + int64_t{sizeof(cl_mem)};
        bytes > device.maxArgumentBytes) {
      fail(ErrorCode::kUnavailable, "a kernel needs {} bytes of arguments, but {} has room for {}",
           bytes, device.name, device.maxArgumentBytes);
    }
  }
}

OwnedKernel makeKernel(cl_program program, const format::Kernel& kernel) {
  return OwnedKernel(checked("create a kernel", clCreateKernel, program, kernel.name()->c_str()));
}

// A kernel with many registers allows fewer work-items than the device does, and a driver may take
// local memory of its own. Only the built kernel tells.
void checkBuiltKernel(cl_program program, const format::Kernel& kernel, const DeviceFacts& device) {
  const OwnedKernel built = makeKernel(program, kernel);
  const auto ask = [&](cl_kernel_work_group_info property, auto answer) {
    check(
        clGetKernelWorkGroupInfo(built.get(), device.id, property, sizeof answer, &answer, nullptr),
        "describe a kernel");
    return static_cast<int64_t>(answer);
  };
  if (const int64_t most = ask(CL_KERNEL_WORK_GROUP_SIZE, size_t{});
      kernel.work_group_size() > most) {
    fail(ErrorCode::kUnavailable,
         "a kernel needs work-groups of {} items, but {} runs it with at most {}; compile for a "
         "profile with that max_work_group_size",
         kernel.work_group_size(), device.name, most);
  }
  if (const int64_t bytes = ask(CL_KERNEL_LOCAL_MEM_SIZE, cl_ulong{});
      bytes > device.localMemoryBytes) {
    fail(ErrorCode::kUnavailable,
         "a kernel takes {} bytes of local memory, but {} has {}; compile for a profile with a "
         "smaller local_memory_bytes",
         bytes, device.name, device.localMemoryBytes);
  }
}

}  // namespace

Module::Module(const Device& device, const PartitaModuleSource& source)
    : device(device), description(verified(source)) {
  checkRequirements(*description, device.facts());
  if (description->kernels()->empty()) return;
  program = buildProgram(device, {description->source()->c_str(), description->source()->size()},
                         description->needs_nvidia_wgmma() && device.facts().hasNvidiaWgmma);
  for (const format::Kernel* kernel : *description->kernels())
    checkBuiltKernel(program.get(), *kernel, device.facts());
}

Worker::Worker(const Module& module, std::span<const PartitaStep> steps)
    : module_(module), steps_(steps), queue_(module.device) {
  const auto& kernels = *module.description->kernels();
  for (const PartitaStep& step : steps) {
    if (static_cast<uint32_t>(step.kernel) >= kernels.size() ||
        step.scalar_count < kLaunchScalars) {
      fail(ErrorCode::kInvalidFile, "a step does not fit GpuAcc's part of the artifact");
    }
    const format::Kernel& kernel = *kernels[step.kernel];
    launches_.push_back(
        {makeKernel(module.program.get(), kernel), static_cast<size_t>(kernel.work_group_size())});
  }
  if (const int32_t count = module.description->ticket_count(); count > 0) {
    const std::vector<cl_int> zeros(count);
    const auto bytes = static_cast<int64_t>(count * sizeof(cl_int));
    tickets_ = module.device.allocate(bytes);
    module.device.write(tickets_.get(), 0, zeros.data(), bytes);
  }
}

void Worker::bind(int32_t index) {
  const PartitaStep& step = steps_[index];
  Launch& launch = launches_[index];
  if (const auto limit = static_cast<int64_t>(format::Limit::NarrowExtent);
      step.scalars[1] > limit) {
    fail(ErrorCode::kResourceExhausted,
         "a tensor has {} elements, past the {} that its GPU kernel can index; compile with --dim "
         "NAME=MIN:TYPICAL:MAX",
         step.scalars[1], limit);
  }
  cl_uint position = 0;
  const auto pass = [&](size_t size, const void* argument) {
    check(clSetKernelArg(launch.kernel.get(), position++, size, argument),
          "set a kernel's argument");
  };
  // Every argument makes each launch dearer, so the numbers go as one.
  numbers_.assign(step.offsets, step.offsets + step.buffer_count);
  numbers_.insert(numbers_.end(), step.scalars + kLaunchScalars, step.scalars + step.scalar_count);
  const format::Kernel& kernel = *module_.description->kernels()->Get(step.kernel);
  const size_t numberBytes = numbers_.size() * sizeof(int64_t);
  if (int64_t{kernel.number_bytes()} + kernel.pointer_bytes() <=
      module_.device.facts().maxArgumentBytes) {
    pass(numberBytes, numbers_.data());
  } else {
    // A new buffer, since launches that read the last one may still be queued.
    cl_mem numbers = checked("allocate memory", clCreateBuffer, module_.device.context(),
                             cl_mem_flags{CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR}, numberBytes,
                             numbers_.data());
    launch.numbers.reset(numbers);
    pass(sizeof(cl_mem), &numbers);
  }
  for (int32_t i = 0; i < step.buffer_count; ++i) pass(sizeof(cl_mem), &step.buffers[i]);
  cl_mem tickets = tickets_.get();
  if (kernel.counts_tickets()) pass(sizeof(cl_mem), &tickets);
  launch.workItems = std::max<int64_t>(step.scalars[0], 0) * launch.groupSize;
}

void Worker::enqueue(int32_t first, int32_t count) {
  cl_command_queue queue = queue_.forCommand();
  for (const Launch& launch : std::span(launches_).subspan(first, count)) {
    if (launch.workItems == 0) continue;
    check(clEnqueueNDRangeKernel(queue, launch.kernel.get(), 1, nullptr, &launch.workItems,
                                 &launch.groupSize, 0, nullptr, nullptr),
          "launch a kernel");
  }
}

int64_t Worker::timeNanoseconds(int32_t step) {
  constexpr std::string_view kAction = "time a kernel";
  const Launch& launch = launches_[step];
  if (launch.workItems == 0) return 0;
  // Profiling slows every launch down, so it has a queue of its own.
  if (!timingQueue_) {
    constexpr cl_int kRounds = 15000;
    delay_.reset(checked(kAction, clCreateKernel, module_.program.get(), "delay"));
    check(clSetKernelArg(delay_.get(), 0, sizeof(cl_mem), nullptr), kAction);
    check(clSetKernelArg(delay_.get(), 1, sizeof kRounds, &kRounds), kAction);
    timingQueue_ = module_.device.makeQueue(CL_QUEUE_PROFILING_ENABLE);
  }
  queue_.finish();
  // On an idle device, a kernel's time would include the host's part of its launch.
  const size_t one = 1;
  check(clEnqueueNDRangeKernel(timingQueue_.get(), delay_.get(), 1, nullptr, &one, &one, 0, nullptr,
                               nullptr),
        kAction);
  cl_event event = nullptr;
  check(clEnqueueNDRangeKernel(timingQueue_.get(), launch.kernel.get(), 1, nullptr,
                               &launch.workItems, &launch.groupSize, 0, nullptr, &event),
        kAction);
  const OwnedEvent owner(event);
  check(clWaitForEvents(1, &event), kAction);
  const auto timeOf = [&](cl_profiling_info moment) {
    cl_ulong time = 0;
    check(clGetEventProfilingInfo(event, moment, sizeof time, &time, nullptr), kAction);
    return static_cast<int64_t>(time);
  };
  return timeOf(CL_PROFILING_COMMAND_END) - timeOf(CL_PROFILING_COMMAND_START);
}

}  // namespace partita::gpu_acc
