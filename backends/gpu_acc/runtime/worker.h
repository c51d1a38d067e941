// A built module, and one worker's launches of its kernels.
#pragma once

#include <span>
#include <vector>

#include "backends/gpu_acc/module_generated.h"
#include "backends/gpu_acc/runtime/queue.h"

namespace partita::gpu_acc {

struct Module {
  // Throws if the device lacks something that the kernels need, or fails to build them.
  Module(const Device& device, const PartitaModuleSource& source);

  const Device& device;
  const format::Module* description;
  OwnedProgram program;
};

class Worker {
 public:
  Worker(const Module& module, std::span<const PartitaStep> steps);

  Queue& queue() { return queue_; }
  void bind(int32_t step);
  void enqueue(int32_t first, int32_t count);
  int64_t timeNanoseconds(int32_t step);

 private:
  // Each step has a kernel object of its own, so that its arguments are set once.
  struct Launch {
    OwnedKernel kernel;
    size_t groupSize = 0;
    size_t workItems = 0;
    OwnedMemory numbers;  // only where they do not fit among the arguments
  };

  const Module& module_;
  std::span<const PartitaStep> steps_;
  std::vector<Launch> launches_;
  std::vector<int64_t> numbers_;
  OwnedMemory tickets_;
  OwnedKernel delay_;
  OwnedQueue timingQueue_;
  Queue queue_;
};

}  // namespace partita::gpu_acc
