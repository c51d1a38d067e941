#include "backends/gpu_acc/compiler/program_builder.h"

#include "backends/gpu_acc/compiler/templates.h"
#include "backends/gpu_acc/module_generated.h"
#include "base/error.h"

namespace partita::gpu_acc {
namespace {

// The most elements that the group indexes in one tensor.
Dim extentOf(const Group& group, const PlannedKernel& kernel) {
  std::vector<Dim> counts{kernel.extent, group.destination.type().count()};
  for (const Value input : group.inputs) counts.push_back(input.type().count());
  for (const Op op : group.ops) counts.push_back(op.result().type().count());
  Dim extent;
  for (const Dim& count : counts) extent = max(extent, count);
  return extent;
}

}  // namespace

void ProgramBuilder::add(const Group& group, const PlannedKernels& kernels, StepSink& sink) {
  std::unordered_map<std::string, std::vector<std::pair<Dim, BufferId>>> scratch;
  const auto sharedScratch = [&](const std::string& name, const Dim& bytes) {
    auto& made = scratch[name];
    if (made.empty() || made.back().first != bytes) made.emplace_back(bytes, sink.scratch(bytes));
    return made.back().second;
  };
  const auto doesArithmetic = std::ranges::find(kernels, false, &PlannedKernel::onlyPrepares);
  for (const PlannedKernel& planned : kernels) {
    if (planned.workGroups == 0) continue;
    // 64-bit division is many times slower, so it serves only where the sizes are known to need it.
    const Dim extent = extentOf(group, planned);
    const int64_t limit = static_cast<int64_t>(format::Limit::NarrowExtent);
    const int64_t most = extent.bounds().max;
    const bool isWide =
        extent.typical() > limit / 2 ||
        (most > limit && std::ranges::all_of(extent.symbols(), [](const Symbol& symbol) {
           return symbol.bounds.max < Symbol::kLargest;
         }));
    KernelWriter writer(group, isWide, sharedScratch);
    planned.write(writer);
    if (writer.usesDoubles() && !gpu_.hasDoubles) {
      fail(ErrorCode::kUnsupported, "{} is computed in float64, which {} lacks",
           group.ops[0].describeSource(), gpu_.name);
    }
    Step step = stepFor(group);
    if (&planned != &*doesArithmetic) step.arithmetic = 0;
    step.kernel = intern(writer, planned, step.label);
    if (!planned.detail.empty()) step.label += fmt::format(" ({})", planned.detail);
    writer.arguments().fill(step, sink);
    step.scalars.insert(step.scalars.begin(), {planned.workGroups, isWide ? Dim(0) : extent});
    sink.addStep(std::move(step));
  }
}

int32_t ProgramBuilder::intern(KernelWriter& writer, const PlannedKernel& planned,
                               const std::string& label) {
  const auto [entry, isNew] = byText_.emplace(writer.finish(planned.threads), kernels_.size());
  if (isNew) {
    kernels_.push_back({planned.threads, writer.countsTickets(), writer.argumentBytes()});
    kernelSource_ += fmt::format("\n// ---- {} ----\n\n#define OWN(name) name##_{}\n{}#undef OWN\n",
                                 label, entry->second, entry->first);
    needs_ = std::max(needs_, planned.needs);
    localBytes_ = std::max(localBytes_, planned.localBytes);
    needsDoubles_ |= writer.usesDoubles();
  }
  return entry->second;
}

std::string ProgramBuilder::source() const {
  const bool usesMatrixUnits = needs_ != MatrixUnits::kNone;
  return fmt::format("#define MATRIX_UNITS {:d}\n{}{}{}{}{}", usesMatrixUnits, templates::kPrelude,
                     templates::kDivision, usesMatrixUnits ? templates::kMatrixUnits : "",
                     needs_ == MatrixUnits::kNvidiaWgmma ? templates::kWarpGroups : "",
                     kernelSource_);
}

std::vector<std::byte> ProgramBuilder::serialize() const {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<format::Kernel>> kernels;
  for (const auto [threads, countsTickets, argumentBytes] : kernels_) {
    kernels.push_back(
        format::CreateKernelDirect(builder, fmt::format("step_{}", kernels.size()).c_str(), threads,
                                   countsTickets, argumentBytes.numbers, argumentBytes.pointers));
  }
  const int tickets = std::ranges::any_of(kernels_, &Kernel::countsTickets) ? kTicketCount : 0;
  format::FinishModuleBuffer(
      builder, format::CreateModuleDirect(builder, source().c_str(), &kernels, tickets, localBytes_,
                                          needsDoubles_, needs_ != MatrixUnits::kNone,
                                          needs_ == MatrixUnits::kNvidiaWgmma));
  const std::span bytes = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  return {bytes.begin(), bytes.end()};
}

}  // namespace partita::gpu_acc
