// Finds OpenCL devices, says what they can do, and owns an open one's context.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/gpu_acc/runtime/opencl.h"
#include "runtime/plugin.h"

namespace partita::gpu_acc {

struct DeviceFacts {
  cl_device_id id = nullptr;
  int32_t platform = 0, index = 0;
  bool isGpu = false;
  std::string name;
  // Changes whenever a built program may stop being valid.
  std::string driverIdentity;
  int64_t memoryBytes = 0;
  int64_t maxAllocationBytes = 0;
  int64_t alignmentBytes = 0;
  int64_t localMemoryBytes = 0;
  int64_t maxWorkGroupSize = 0;
  int64_t maxArgumentBytes = 0;
  bool hasDoubles = false;
  bool hasNvidiaMma = false;
  bool hasNvidiaWgmma = false;
  bool dividesExactly = false;
  bool sharesHostMemory = false;
  std::string capabilities;  // JSON

  // Points into this object.
  PartitaDeviceInfo info() const;
};

// Empty where no driver is installed.
std::vector<DeviceFacts> findDevices();

// Any thread may use it.
class Device {
 public:
  explicit Device(const PartitaDeviceRequest& request);

  const DeviceFacts& facts() const { return facts_; }
  cl_context context() const { return context_.get(); }
  const std::string& cacheDirectory() const { return cacheDirectory_; }
  // The application's queue if it gave one, else a new one.
  OwnedQueue queueForWorker() const;
  OwnedQueue makeQueue(cl_command_queue_properties properties) const;

  OwnedMemory allocate(int64_t size) const;
  // These return when the copy is done.
  void write(cl_mem memory, int64_t offset, const void* data, int64_t size) const;
  void read(cl_mem memory, int64_t offset, void* data, int64_t size) const;

 private:
  DeviceFacts facts_;
  std::string cacheDirectory_;
  OwnedContext context_;
  OwnedQueue queue_;
  bool queueIsApplications_ = false;
};

}  // namespace partita::gpu_acc
