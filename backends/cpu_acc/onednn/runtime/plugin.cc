// CpuAcc's runtime half for a plan that calls oneDNN. It passes the generated steps on to a copy of
// the plain plug-in, so that only such a plan loads oneDNN.
#include "runtime/plugin.h"

#include "backends/cpu_acc/onednn/runtime/runner.h"
#include "backends/cpu_acc/runtime/generated_steps.h"
#include "base/rounding.h"
#include "runtime/plugin_boundary.h"

namespace partita::onednn {
namespace {

constexpr size_t kPageBytes = 4096;

const PartitaPlugin& plain() { return cpu_acc::generatedSteps(); }

struct Module {
  explicit Module(const PartitaModuleSource& whole)
      : library(whole), generatedSource{whole, &whole} {
    const size_t table =
        flatbuffers::GetSizePrefixedBufferLength(static_cast<const uint8_t*>(whole.bytes));
    const size_t start = std::min(whole.size, roundUp(table, kPageBytes));
    generatedSource.bytes = static_cast<const std::byte*>(whole.bytes) + start;
    generatedSource.size -= start;
    generatedSource.release_pages = [](const PartitaModuleSource* self, const void* pages,
                                       size_t size) {
      const PartitaModuleSource* source = static_cast<const Part*>(self)->whole;
      source->release_pages(source, pages, size);
    };
  }
  ~Module() {
    if (generated) plain().unload_module(generated);
  }

  struct Part : PartitaModuleSource {
    const PartitaModuleSource* whole;
  };

  Library library;
  Part generatedSource;
  void* generated = nullptr;
};

struct Worker {
  Worker(Module& module, std::span<const PartitaStep> steps, const PartitaThreads& threads)
      : steps(steps), runner(module.library, steps, threads) {
    for (const PartitaStep& step : steps) {
      generatedIndex.push_back(static_cast<int32_t>(generatedSteps.size()));
      if (!callsOneDnn(step)) generatedSteps.push_back(step);
    }
  }
  ~Worker() {
    if (generated) plain().destroy_worker(generated);
  }

  std::span<const PartitaStep> steps;
  Runner runner;
  std::vector<PartitaStep> generatedSteps;
  // Where each of `steps` is in `generatedSteps`.
  std::vector<int32_t> generatedIndex;
  void* generated = nullptr;
};

// Throws what the plain plug-in reported.
void check(PartitaStatus status, const PartitaMessage* error) {
  if (status != PARTITA_OK) throw Error(static_cast<ErrorCode>(status), error->text);
}

PartitaStatus loadModule(void* device, const PartitaModuleSource* source, void** handle,
                         PartitaMessage* error) {
  return reportingTo(error, [&] {
    auto module = std::make_unique<Module>(*source);
    check(plain().load_module(device, &module->generatedSource, &module->generated, error), error);
    *handle = module.release();
  });
}

PartitaStatus createWorker(void* moduleHandle, const PartitaStep* steps, int32_t stepCount,
                           const PartitaThreads* threads, void** handle, PartitaMessage* error) {
  return reportingTo(error, [&] {
    Module& module = *static_cast<Module*>(moduleHandle);
    auto worker = std::make_unique<Worker>(module, std::span(steps, stepCount), *threads);
    check(plain().create_worker(module.generated, worker->generatedSteps.data(),
                                static_cast<int32_t>(worker->generatedSteps.size()), threads,
                                &worker->generated, error),
          error);
    *handle = worker.release();
  });
}

PartitaStatus bind(void* handle, int32_t step, int32_t reshaped, PartitaMessage* error) {
  Worker& worker = *static_cast<Worker*>(handle);
  if (callsOneDnn(worker.steps[step])) {
    return reshaped ? reportingTo(error, [&] { worker.runner.reshape(step); }) : PARTITA_OK;
  }
  const int32_t index = worker.generatedIndex[step];
  worker.generatedSteps[index] = worker.steps[step];
  return plain().bind ? plain().bind(worker.generated, index, reshaped, error) : PARTITA_OK;
}

PartitaStatus enqueue(void* handle, int32_t first, int32_t count, PartitaMessage* error) {
  return reportingTo(error, [&] {
    Worker& worker = *static_cast<Worker*>(handle);
    for (int32_t step = first; step < first + count; ++step) {
      if (callsOneDnn(worker.steps[step])) {
        worker.runner.run(step);
      } else {
        check(plain().enqueue(worker.generated, worker.generatedIndex[step], 1, error), error);
      }
    }
  });
}

constexpr PartitaPlugin kPlugin{
    .version = PARTITA_PLUGIN_VERSION,
    .load_module = loadModule,
    .unload_module = [](void* module) { delete static_cast<Module*>(module); },
    .create_worker = createWorker,
    .destroy_worker = [](void* worker) { delete static_cast<Worker*>(worker); },
    .bind = bind,
    .enqueue = enqueue,
};

}  // namespace
}  // namespace partita::onednn

const PartitaPlugin* partita_plugin() { return &partita::onednn::kPlugin; }
