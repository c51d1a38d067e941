#include "backends/gpu_acc/runtime/queue.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/rounding.h"

namespace partita::gpu_acc {
namespace {

// For a larger one, the driver's own staging overlaps the device's part with the host's.
constexpr int64_t kLargestStagedCopy = int64_t{1} << 20;
constexpr int64_t kMostStagingBytes = int64_t{16} << 20;
constexpr int64_t kStagingAlignment = 256;

}  // namespace

Queue::Queue(const Device& device) : device_(device), queue_(device.queueForWorker()) {}

Queue::~Queue() {
  releaseStaging();
  clFinish(queue_.get());
}

cl_command_queue Queue::forCommand() {
  if (lastEventNeedsMarker_) {
    cl_event marker = nullptr;
    check(clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &marker), "mark its queue");
    markers_.push_back({recorded_, OwnedEvent(marker)});
    lastEventNeedsMarker_ = false;
  }
  return queue_.get();
}

void Queue::upload(cl_mem memory, int64_t offset, const void* data, int64_t size) {
  if (device_.facts().sharesHostMemory) return copyMapped(memory, offset, size, data, nullptr);
  const bool isStaged = size <= kLargestStagedCopy;
  if (isStaged) data = std::memcpy(stage(size), data, size);
  check(clEnqueueWriteBuffer(forCommand(), memory, isStaged ? CL_FALSE : CL_TRUE, offset, size,
                             data, 0, nullptr, nullptr),
        "copy to the device");
}

void Queue::download(cl_mem memory, int64_t offset, void* data, int64_t size) {
  if (device_.facts().sharesHostMemory) return copyMapped(memory, offset, size, nullptr, data);
  void* target = data;
  if (size <= kLargestStagedCopy) {
    std::byte* staged = stage(size);
    downloads_.push_back({recorded_ + 1, data, staged, size});
    target = staged;
  }
  check(clEnqueueReadBuffer(forCommand(), memory, CL_FALSE, offset, size, target, 0, nullptr,
                            nullptr),
        "copy from the device");
}

PartitaEvent Queue::record() {
  checkOrDrain(clFlush(queue_.get()), "start its queue");
  lastEventNeedsMarker_ = true;
  return ++recorded_;
}

void Queue::wait(PartitaEvent event) {
  if (event <= completed_) return;
  const auto marker =
      std::ranges::find_if(markers_, [&](const Marker& m) { return m.event >= event; });
  if (marker == markers_.end()) return finish();
  cl_event handle = marker->handle.get();
  checkOrDrain(clWaitForEvents(1, &handle), "run the model");
  completed_ = marker->event;
  markers_.erase(markers_.begin(), marker + 1);
  deliverDownloads(completed_);
}

void Queue::finish() {
  const cl_int status = clFinish(queue_.get());
  if (status != CL_SUCCESS) downloads_.clear();
  deliverDownloads(recorded_ + 1);
  markers_.clear();
  completed_ = recorded_;
  lastEventNeedsMarker_ = false;
  stagingUsed_ = 0;
  check(status, "run the model");
}

// The run ends here, and no download may reach its destination afterwards.
void Queue::checkOrDrain(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  downloads_.clear();
  finish();
  throwOpenClError(status, action);
}

std::byte* Queue::stage(int64_t size) {
  size = roundUp(size, kStagingAlignment);
  if (stagingUsed_ + size > stagingSize_) {
    const auto wanted = static_cast<int64_t>(std::bit_ceil<uint64_t>(stagingUsed_ + size));
    finish();
    if (wanted <= std::min(kMostStagingBytes, device_.facts().maxAllocationBytes)) {
      const int64_t grown = std::max(wanted, kLargestStagedCopy);
      releaseStaging();
      stagingMemory_.reset(checked("allocate pinned memory", clCreateBuffer, device_.context(),
                                   CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, grown, nullptr));
      staging_ = static_cast<std::byte*>(
          checked("map pinned memory", clEnqueueMapBuffer, queue_.get(), stagingMemory_.get(),
                  CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, grown, 0U, nullptr, nullptr));
      stagingSize_ = grown;
    }
  }
  stagingUsed_ += size;
  return staging_ + stagingUsed_ - size;
}

void Queue::releaseStaging() {
  if (staging_) {
    clEnqueueUnmapMemObject(queue_.get(), stagingMemory_.get(), staging_, 0, nullptr, nullptr);
  }
  staging_ = nullptr;
  stagingSize_ = 0;
}

void Queue::deliverDownloads(PartitaEvent upTo) {
  std::erase_if(downloads_, [&](const Download& download) {
    if (download.event > upTo) return false;
    std::memcpy(download.destination, download.staged, download.size);
    return true;
  });
}

// No kernel may use a buffer while it is mapped, so the copy cannot be left for later.
void Queue::copyMapped(cl_mem memory, int64_t offset, int64_t size, const void* from, void* to) {
  const cl_map_flags flags = from ? CL_MAP_WRITE_INVALIDATE_REGION : CL_MAP_READ;
  void* mapped = checked("map a buffer", clEnqueueMapBuffer, forCommand(), memory, CL_TRUE, flags,
                         offset, size, 0U, nullptr, nullptr);
  std::memcpy(to ? to : mapped, from ? from : mapped, size);
  check(clEnqueueUnmapMemObject(queue_.get(), memory, mapped, 0, nullptr, nullptr),
        "unmap a buffer");
}

}  // namespace partita::gpu_acc
