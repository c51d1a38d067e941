#include "compiler/driver/built_in_backends.h"

#include <algorithm>

#include "backends/cpu_acc/compiler/cpu_acc.h"
#include "backends/cpu_ref/compiler/cpu_ref.h"
#include "backends/gpu_acc/compiler/gpu_acc.h"
#include "base/error.h"
#include "compiler/driver/target.h"
#include "compiler/partition/backend_settings.h"

namespace partita {

std::vector<std::shared_ptr<const Backend>> builtInBackends(const DeviceProfile& target,
                                                            const CompileOptions& options) {
  std::vector<std::shared_ptr<const Backend>> backends;
  if (target.gpu) backends.push_back(makeGpuAcc(*target.gpu, options.dumpDir));
  const std::vector<std::string> sets = instructionSetsOf(target, options);
  const bool usesOneDnn = options.cpuKernels == "onednn";
  if (usesOneDnn && (target.cpu.architecture == "aarch64" || sets.front().starts_with("arm"))) {
    fail(ErrorCode::kUnsupported,
         "--cpu-kernels onednn is for x86-64: the Arm runtime has no oneDNN");
  }
  try {
    backends.push_back(makeCpuAcc({target.cpu, sets, options.dumpDir, usesOneDnn, options.trains}));
  } catch (const Error& error) {
    // A processor that is too old for CpuAcc can still have the others.
    if (error.code() != ErrorCode::kUnsupported || mayUse(options.placement, kCpuBackend)) throw;
  }
  backends.push_back(makeCpuRef());
  return backends;
}

std::vector<std::string> builtInBackendNames() {
  return {std::string(kGpuBackend), std::string(kCpuBackend), std::string(kReferenceBackend)};
}

std::vector<std::string> backendNames(const CompileOptions& options) {
  std::vector<std::string> names = builtInBackendNames();
  for (const auto& backend : options.extraBackends) {
    if (std::ranges::count(names, backend->name()) > 0)
      fail(ErrorCode::kInvalidArgument, "two backends are named {}", backend->name());
    names.push_back(backend->name());
  }
  return names;
}

std::vector<std::string> instructionSetsOf(const DeviceProfile& target,
                                           const CompileOptions& options) {
  if (!options.instructionSets.empty()) return options.instructionSets;
  if (options.immediate) return {"native"};
  if (target.cpu.architecture == "aarch64") return {"armv8-a", "armv8.2-a+dotprod"};
  return {"x86-64-v2", "x86-64-v3", "x86-64-v4"};
}

std::unique_ptr<Graph> newGraph() { return std::make_unique<Graph>(cpuRefEvaluator()); }

}  // namespace partita
