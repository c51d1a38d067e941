#include "backends/gpu_acc/runtime/device.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace partita::gpu_acc {
namespace {

// The process that first called the drivers. Their threads and handles do not survive a fork.
pid_t driversProcess() {
  static const pid_t first = getpid();
  return first;
}

template <class Number>
Number numberOf(cl_device_id device, cl_device_info property) {
  Number value{};
  check(clGetDeviceInfo(device, property, sizeof(Number), &value, nullptr), "describe a device");
  return value;
}

std::string textOf(cl_device_id device, cl_device_info property) {
  size_t size = 0;
  check(clGetDeviceInfo(device, property, 0, nullptr, &size), "describe a device");
  std::string text(size, '\0');
  check(clGetDeviceInfo(device, property, size, text.data(), nullptr), "describe a device");
  text.resize(std::min(size, text.find('\0')));
  return text;
}

std::string asJsonString(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    json += plain ? std::string(1, c) : fmt::format("\\u{:04x}", static_cast<unsigned char>(c));
  }
  return json + '"';
}

// As in "90" for sm_90; 0 for another vendor's device.
int nvidiaComputeCapability(cl_device_id device, std::string_view extensions) {
  if (extensions.find("cl_nv_device_attribute_query") == std::string_view::npos) return 0;
  return static_cast<int>(10 * numberOf<cl_uint>(device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) +
                          numberOf<cl_uint>(device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
}

DeviceFacts factsOf(cl_device_id id, int32_t platform, int32_t index) {
  const std::string extensions = textOf(id, CL_DEVICE_EXTENSIONS);
  const auto has = [&](std::string_view name) { return extensions.find(name) != extensions.npos; };
  const auto bytes = [&](cl_device_info property) {
    return static_cast<int64_t>(numberOf<cl_ulong>(id, property));
  };
  const int computeCapability = nvidiaComputeCapability(id, extensions);
  const std::string driver = textOf(id, CL_DRIVER_VERSION);
  DeviceFacts facts{
      .id = id,
      .platform = platform,
      .index = index,
      .isGpu = (numberOf<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
      .name = textOf(id, CL_DEVICE_NAME),
      .memoryBytes = bytes(CL_DEVICE_GLOBAL_MEM_SIZE),
      .maxAllocationBytes = bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .alignmentBytes =
          std::max<int64_t>(numberOf<cl_uint>(id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8, 64),
      .localMemoryBytes = bytes(CL_DEVICE_LOCAL_MEM_SIZE),
      .maxWorkGroupSize = static_cast<int64_t>(numberOf<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE)),
      .maxArgumentBytes = static_cast<int64_t>(numberOf<size_t>(id, CL_DEVICE_MAX_PARAMETER_SIZE)),
      .hasDoubles = has("cl_khr_fp64"),
      .hasNvidiaMma = computeCapability >= 80,
      .hasNvidiaWgmma = computeCapability == 90,
      .dividesExactly = (numberOf<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) &
                         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
      .sharesHostMemory = numberOf<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE};
  // NVIDIA's driver reports 48 KB, but on Hopper a static array may be as large as this.
  if (facts.hasNvidiaWgmma) facts.localMemoryBytes = 200 * 1024;
  facts.driverIdentity =
      fmt::format("{}\n{}\n{}", facts.name, textOf(id, CL_DEVICE_VERSION), driver);
  facts.capabilities = fmt::format(
      R"({{"vendor": {}, "driver": {}, "compute_units": {}, "clock_mhz": {}, )"
      R"("max_work_group_size": {}, "local_memory_bytes": {}, "has_doubles": {}, )"
      R"("has_halves": {}, "shares_host_memory": {}, "matrix_units": "{}", )"
      R"("nvidia_compute_capability": {}}})",
      asJsonString(textOf(id, CL_DEVICE_VENDOR)), asJsonString(driver),
      numberOf<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS),
      numberOf<cl_uint>(id, CL_DEVICE_MAX_CLOCK_FREQUENCY), facts.maxWorkGroupSize,
      facts.localMemoryBytes, facts.hasDoubles, has("cl_khr_fp16"), facts.sharesHostMemory,
      facts.hasNvidiaWgmma ? "nvidia_wgmma"
      : facts.hasNvidiaMma ? "nvidia_mma"
                           : "none",
      computeCapability);
  return facts;
}

template <class Fact>
Fact queueFact(cl_command_queue queue, cl_command_queue_info property) {
  Fact fact{};
  check(clGetCommandQueueInfo(queue, property, sizeof(Fact), &fact, nullptr),
        "describe the application's queue");
  return fact;
}

cl_device_id firstDeviceOf(cl_context context) {
  constexpr std::string_view kAction = "describe the application's context";
  size_t size = 0;
  check(clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, nullptr, &size), kAction);
  std::vector<cl_device_id> devices(size / sizeof(cl_device_id));
  check(clGetContextInfo(context, CL_CONTEXT_DEVICES, size, devices.data(), nullptr), kAction);
  return devices.at(0);
}

DeviceFacts chooseDevice(const PartitaDeviceRequest& request) {
  if (driversProcess() != getpid()) {
    fail(ErrorCode::kUnavailable,
         "OpenCL was started before this process was forked, and cannot be used in the child; load "
         "the CPU plan, or start the process afresh");
  }
  cl_device_id wanted = nullptr;
  if (request.native_queue) {
    wanted = queueFact<cl_device_id>(static_cast<cl_command_queue>(request.native_queue),
                                     CL_QUEUE_DEVICE);
  } else if (request.native_context) {
    wanted = firstDeviceOf(static_cast<cl_context>(request.native_context));
  }
  for (DeviceFacts& facts : findDevices()) {
    const bool numbered = facts.platform == request.platform && facts.index == request.index;
    if (wanted ? facts.id == wanted : numbered) return std::move(facts);
  }
  // A sub-device is in no platform's list.
  if (wanted) return factsOf(wanted, 0, 0);
  fail(ErrorCode::kUnavailable, "there is no OpenCL device {}:{}; `partita devices` lists them",
       request.platform, request.index);
}

}  // namespace

PartitaDeviceInfo DeviceFacts::info() const {
  return {.type = isGpu ? PARTITA_GPU : PARTITA_CPU,
          .platform = platform,
          .index = index,
          .name = name.c_str(),
          .memory_bytes = memoryBytes,
          .max_allocation_bytes = maxAllocationBytes,
          .alignment_bytes = alignmentBytes,
          .capabilities = capabilities.c_str()};
}

std::vector<DeviceFacts> findDevices() {
  driversProcess();
  cl_uint platformCount = 0;
  const cl_int status = clGetPlatformIDs(0, nullptr, &platformCount);
  if (status == CL_PLATFORM_NOT_FOUND_KHR) return {};
  check(status, "list its platforms");
  if (platformCount == 0) return {};
  std::vector<cl_platform_id> platforms(platformCount);
  check(clGetPlatformIDs(platformCount, platforms.data(), nullptr), "list its platforms");

  std::vector<DeviceFacts> found;
  for (int32_t platform = 0; platform < std::ssize(platforms); ++platform) {
    cl_uint count = 0;
    // A driver whose hardware is absent must not hide the other platforms.
    if (clGetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) {
      continue;
    }
    std::vector<cl_device_id> ids(count);
    check(clGetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr),
          "list its devices");
    for (int32_t index = 0; index < std::ssize(ids); ++index) {
      found.push_back(factsOf(ids[index], platform, index));
    }
  }
  return found;
}

Device::Device(const PartitaDeviceRequest& request)
    : facts_(chooseDevice(request)), cacheDirectory_(request.cache_dir) {
  auto* context = static_cast<cl_context>(request.native_context);
  if (auto* queue = static_cast<cl_command_queue>(request.native_queue)) {
    if (queueFact<cl_command_queue_properties>(queue, CL_QUEUE_PROPERTIES) &
        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) {
      fail(ErrorCode::kInvalidArgument, "the OpenCL queue runs out of order; give one in order");
    }
    auto* queuesContext = queueFact<cl_context>(queue, CL_QUEUE_CONTEXT);
    if (context && context != queuesContext) {
      fail(ErrorCode::kInvalidArgument, "the OpenCL queue belongs to another context");
    }
    context = queuesContext;
    check(clRetainCommandQueue(queue), "share the application's queue");
    queue_.reset(queue);
    queueIsApplications_ = true;
  }
  if (context) {
    check(clRetainContext(context), "share the application's context");
    context_.reset(context);
  } else {
    context_.reset(
        checked("create a context", clCreateContext, nullptr, 1U, &facts_.id, nullptr, nullptr));
  }
  if (!queue_) queue_ = makeQueue(0);
}

OwnedQueue Device::makeQueue(cl_command_queue_properties properties) const {
  return OwnedQueue(
      checked("create a queue", clCreateCommandQueue, context(), facts_.id, properties));
}

OwnedQueue Device::queueForWorker() const {
  if (!queueIsApplications_) return makeQueue(0);
  check(clRetainCommandQueue(queue_.get()), "share the application's queue");
  return OwnedQueue(queue_.get());
}

OwnedMemory Device::allocate(int64_t size) const {
  if (size > facts_.maxAllocationBytes) {
    fail(ErrorCode::kResourceExhausted, "{} bytes are needed in one piece, but {} allows {}", size,
         facts_.name, facts_.maxAllocationBytes);
  }
  const cl_mem_flags flags =
      CL_MEM_READ_WRITE | (facts_.sharesHostMemory ? CL_MEM_ALLOC_HOST_PTR : 0);
  return OwnedMemory(checked("allocate memory", clCreateBuffer, context(), flags, size, nullptr));
}

void Device::write(cl_mem memory, int64_t offset, const void* data, int64_t size) const {
  check(
      clEnqueueWriteBuffer(queue_.get(), memory, CL_TRUE, offset, size, data, 0, nullptr, nullptr),
      "copy to the device");
  // A blocking write only promises to be done with `data`; other queues need it to have arrived.
  check(clFinish(queue_.get()), "copy to the device");
}

void Device::read(cl_mem memory, int64_t offset, void* data, int64_t size) const {
  check(clEnqueueReadBuffer(queue_.get(), memory, CL_TRUE, offset, size, data, 0, nullptr, nullptr),
        "copy from the device");
}

}  // namespace partita::gpu_acc
