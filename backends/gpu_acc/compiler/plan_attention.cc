// Attention in one kernel, or where its heads are too deep for that, as two products and a softmax.
#include "backends/gpu_acc/compiler/rows.h"
#include "backends/gpu_acc/compiler/runs.h"
#include "backends/gpu_acc/compiler/sides.h"
#include "backends/gpu_acc/compiler/templates.h"
#include "base/rounding.h"
#include "compiler/codegen/element_types.h"

namespace partita::gpu_acc {
namespace {

// A work-item keeps its share of a query's result in registers.
constexpr int64_t kDeepestFusedHead = 128;

struct Attention {
  explicit Attention(const Group& group)
      : root(group.root),
        element(root.result().element()),
        sum(computeType(element)),
        batchAxes(root.result().shape().begin(), root.result().shape().end() - 2),
        batches(product(batchAxes)),
        queries(root.operand(0).dim(-2)),
        keys(root.operand(1).dim(-2)),
        keyDepth(root.operand(0).dim(-1)),
        valueDepth(root.result().dim(-1)),
        query(matrixSide(group, {root.operand(0)}, batchAxes, false)),
        key(matrixSide(group, {root.operand(1)}, batchAxes, false)),
        value(matrixSide(group, {root.operand(2)}, batchAxes, false)) {}

  Position positionOf(const Position& at, int lanes) const {
    return joined(unflatten(at[0], batchAxes), {at[1], at[2] + lane(lanes)});
  }

  Expr readBias(GroupAccess& access, const Position& at, int lanes) const {
    if (root.operandCount() < 4) return access.builder().number(sum, 0);
    return access.read(root.operand(3),
                       broadcastFrom(positionOf(at, lanes), root.operand(3).shape()));
  }

  double arithmetic(int64_t tileQ, int64_t tileT) const {
    return 2.0 * static_cast<double>(batches.typical() * roundUp(queries.typical(), tileQ)) *
           static_cast<double>(roundUp(keys.typical(), tileT) * (keyDepth + valueDepth).typical());
  }

  // What both templates are given.
  void define(KernelWriter& writer, int tileT, int64_t paddedValueDepth, int longestRun,
              int biasLanes) const {
    const int lanes = runDividing(valueDepth, longestRun);
    writer.defineSum(sum);
    writer.define("QUERIES", queries);
    writer.define("KEYS", keys);
    writer.define("TILE_T", tileT);
    writer.define("VALUE_DEPTH", valueDepth);
    writer.define("PADDED_VALUE_DEPTH", paddedValueDepth);
    writer.define("SCALE", realLiteral(sum, root.real("scale")));
    writer.define("FINISH_WIDTH", lanes);
    writer.addLoader(
        "loadBias", {{"batch", batches}, {"query", queries}, {"key", keys, biasLanes}}, biasLanes,
        [&](GroupAccess& access, const Position& at) { return readBias(access, at, biasLanes); });
    writer.addConsumer("finish",
                       {{"batch", batches}, {"query", queries}, {"column", valueDepth, lanes}},
                       {sum, lanes}, [&](GroupAccess& access, const Position& at, Expr values) {
                         access.write(positionOf(at, lanes), values);
                       });
  }

  Parameters chunksOf(const Dim& rows, const ChunkFormat& format) const {
    return {{"batch", batches}, {"row", rows}, {"k", format.overrun, format.lanes}};
  }

  Op root;
  DType element, sum;
  Shape batchAxes;
  Dim batches, queries, keys, keyDepth, valueDepth;
  Side query, key, value;
};

double fusedMicroseconds(const Attention& attention, int tileQ, int tileT, double rate,
                         const GpuProfile& gpu) {
  const double work = attention.arithmetic(tileQ, tileT) / rate;
  const double groups =
      std::max<double>((attention.batches * ceilDiv(attention.queries, tileQ)).typical(), 1);
  const double waiting =
      (2 + 1.5 * std::ceil(static_cast<double>(attention.keys.typical()) / tileT)) * kLoadLatency /
      cyclesPerMicrosecond(gpu);
  return std::max(work, waiting + work * gpu.computeUnits / groups);
}

std::optional<PlannedKernel> planOnMatrixUnits(const Attention& attention, int tileQ, int keyRuns,
                                               const GpuProfile& gpu) {
  if (gpu.matrixUnits == MatrixUnits::kNone || attention.sum != DType::kF32) return std::nullopt;
  const int lanes = 16 / bytesOf(attention.element), tileT = keyRuns * lanes, threads = 2 * tileQ;
  const int64_t keyChunks = roundUp(divideUp(attention.keyDepth.value(), lanes), 4),
                valueDepth = roundUp(attention.valueDepth.value(), 32);
  // The queries and two stages of keys and values, and in their place at the end the results.
  const int64_t localChunks = std::max(
      tileQ * keyChunks + 2 * tileT * (keyChunks + valueDepth / lanes), tileQ * valueDepth / 4);
  const int64_t localBytes = 16 * (localChunks + threads);
  if (!fitsDevice(threads, localBytes, gpu)) return std::nullopt;
  const bool asTf32 = roundsToTf32(attention.element, gpu);
  const double rate = gpu.float16Rate / (asTf32 ? 10 : attention.element == DType::kF32 ? 13 : 2.8);
  return PlannedKernel{
      .detail = "on the matrix units",
      .threads = threads,
      .workGroups = attention.batches * ceilDiv(attention.queries, tileQ),
      .localBytes = localBytes,
      .needs = MatrixUnits::kNvidiaMma,
      .computeMicroseconds = fusedMicroseconds(attention, tileQ, tileT, rate, gpu),
      .write = [=](KernelWriter& writer) {
        const DType element = attention.element;
        const ChunkFormat keyFormat{element, lanes, true, static_cast<int>(keyChunks * lanes)};
        const ChunkFormat valueFormat{element, lanes, true, static_cast<int>(valueDepth)};
        const int biasLanes = runDividing(attention.keys, lanes);
        attention.define(writer, tileT, valueDepth, lanes, biasLanes);
        writer.define("BIAS_WIDTH", biasLanes);
        writer.define("KEY_CHUNKS", keyChunks);
        writer.define("LOCAL_CHUNKS", localChunks);
        writer.define("CHUNK", lanes);
        defineMultiply(writer, element, asTf32);
        writer.define("FRAGMENT_OF_SUMS", fmt::format("fragmentOfSums_{}", element));
        writer.define("TURNED_FRAGMENT", fmt::format("turnedFragment_{}", bitsOf(element)));
        writer.define("EXPONENTIAL", element == DType::kF32 ? "exp" : "coarse_exp");
        addStager(writer, "stageQuery", attention.chunksOf(attention.queries, keyFormat),
                  attention.query, keyFormat);
        addStager(writer, "stageKey", attention.chunksOf(attention.keys, keyFormat), attention.key,
                  keyFormat);
        addStager(writer, "stageValue", attention.chunksOf(attention.keys, valueFormat),
                  attention.value, valueFormat);
        writer.include(templates::kAttentionMatrix);
      }};
}

std::optional<PlannedKernel> planPortable(const Attention& attention, int tileQ, int tileT,
                                          const GpuProfile& gpu) {
  const int64_t keyDepth = roundUp(attention.keyDepth.value(), 4),
                valueDepth = roundUp(attention.valueDepth.value(), tileT);
  const int threads = tileQ * tileT / 16;
  const int64_t localBytes =
      bytesOf(attention.sum) *
      (keyDepth * tileQ + (std::max(keyDepth, valueDepth) + tileQ + 4) * tileT + 4 * threads);
  if (!fitsDevice(threads, localBytes, gpu)) return std::nullopt;
  return PlannedKernel{
      .threads = threads,
      .workGroups = attention.batches * ceilDiv(attention.queries, tileQ),
      .localBytes = localBytes,
      .computeMicroseconds = fusedMicroseconds(attention, tileQ, tileT, 0.3 * gpu.float32Rate, gpu),
      .write = [=](KernelWriter& writer) {
        const ChunkFormat keyFormat{attention.sum, 4, false, static_cast<int>(keyDepth)};
        const ChunkFormat valueFormat{attention.sum, 4, false, static_cast<int>(valueDepth)};
        attention.define(writer, tileT, valueDepth, 4, 1);
        writer.define("TILE_Q", tileQ);
        writer.define("KEY_DEPTH", keyDepth);
        addLoader(writer, "loadQuery", attention.chunksOf(attention.queries, keyFormat),
                  attention.query, keyFormat);
        addLoader(writer, "loadKey", attention.chunksOf(attention.keys, keyFormat), attention.key,
                  keyFormat);
        addLoader(writer, "loadValue", attention.chunksOf(attention.keys, valueFormat),
                  attention.value, valueFormat);
        writer.include(templates::kAttentionPortable);
      }};
}

std::optional<PlannedKernel> planFused(const Attention& attention, const GpuProfile& gpu) {
  for (const Dim& depth : {attention.keyDepth, attention.valueDepth}) {
    if (!depth.isStatic() || depth == 0 || depth.value() > kDeepestFusedHead) return std::nullopt;
  }
  const auto groupsOf = [&](int tileQ) {
    return (attention.batches * ceilDiv(attention.queries, tileQ)).typical();
  };
  // More queries to a work-group read the keys less often, if enough work-groups remain.
  const bool takes128 = bytesOf(attention.element) == 2 && groupsOf(64) == 2 * groupsOf(128);
  for (const int tileQ : {128, 64, 32}) {
    if (groupsOf(tileQ) < tileQ / 64 * gpu.computeUnits || (tileQ == 128 && !takes128)) continue;
    for (const int keyRuns : {8, 4}) {
      if (auto kernel = planOnMatrixUnits(attention, tileQ, keyRuns, gpu)) return kernel;
    }
  }
  const bool fillsDevice = groupsOf(64) >= 2 * gpu.computeUnits;
  for (const auto& [tileQ, tileT] :
       {fillsDevice ? std::pair(64, 32) : std::pair(32, 64), {32, 32}, {16, 32}}) {
    if (auto kernel = planPortable(attention, tileQ, tileT, gpu)) return kernel;
  }
  return std::nullopt;
}

PlannedKernels planInParts(const Attention& attention, const Group& group, const GpuProfile& gpu) {
  const Shape shape{attention.batches, attention.queries, attention.keys};
  const DType sum = attention.sum;
  const auto scratch = [=](KernelWriter& writer, GroupAccess& access, const char* name,
                           bool written) {
    return writer.sharedScratch(access.builder(), name, sum, product(shape), written);
  };
  PlannedKernels kernels = planProduct(
      {.batches = shape[0],
       .rows = shape[1],
       .columns = shape[2],
       .depth = attention.keyDepth,
       .sum = sum,
       .left = attention.query,
       .right = attention.key,
       .finish =
           [=](KernelWriter& writer, GroupAccess& access, const Position& at, Expr sums, bool) {
             const Expr scores =
                 sums * attention.root.real("scale") + attention.readBias(access, at, sums.lanes());
             access.builder().store(scratch(writer, access, "scores", true),
                                    flatten(at, shape) + lane(sums.lanes()), scores);
           }},
      gpu);
  kernels.push_back(planSoftmax(
      {.count = shape[0] * shape[1],
       .length = shape[2],
       .element = sum,
       .read =
           [=](KernelWriter& writer, GroupAccess& access, const Dim& row, const Dim& key) {
             return access.builder().load(scratch(writer, access, "scores", false),
                                          row * shape[2] + key);
           },
       .write =
           [=](KernelWriter& writer, GroupAccess& access, const Dim& row, const Dim& key,
               Expr weight) {
             access.builder().store(scratch(writer, access, "weights", true), row * shape[2] + key,
                                    weight);
           }},
      false, gpu));
  kernels.back().traffic = 4 * product(shape).typical() * bytesOf(sum);

  const auto readWeights = [=](KernelWriter& writer, GroupAccess& access, const Position& at,
                               const ChunkFormat& format) {
    KernelBuilder& builder = access.builder();
    std::vector<Expr> weights;
    for (int i = 0; i < format.lanes; ++i) {
      weights.push_back(builder.choose(
          builder.isBelow(at[2] + i, shape[2]), {sum},
          [&] {
            return builder.load(scratch(writer, access, "weights", false), flatten(at, shape) + i);
          },
          [&] { return builder.number(sum, 0); }));
    }
    return concatenate(weights);
  };
  std::ranges::move(
      planProduct(
          {.batches = shape[0],
           .rows = shape[1],
           .columns = attention.valueDepth,
           .depth = shape[2],
           .sum = sum,
           .left = {.read = readWeights, .isGathered = true},
           .right = matrixSide(group, {attention.root.operand(2)}, attention.batchAxes, true),
           .finish = [=](KernelWriter&, GroupAccess& access, const Position& at, Expr sums,
                         bool) { access.write(attention.positionOf(at, sums.lanes()), sums); }},
          gpu),
      std::back_inserter(kernels));
  for (PlannedKernel& kernel : kernels) kernel.extent = product(shape);
  return kernels;
}

}  // namespace

PlannedKernels planAttention(const Group& group, const GpuProfile& gpu) {
  const Attention attention(group);
  const std::optional<PlannedKernel> fused = planFused(attention, gpu);
  PlannedKernels kernels = fused ? PlannedKernels{*fused} : planInParts(attention, group, gpu);
  kernels[0].traffic = trafficOf(group);
  return kernels;
}

}  // namespace partita::gpu_acc
