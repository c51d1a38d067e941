#include "backends/gpu_acc/compiler/product.h"

#include "backends/gpu_acc/compiler/rows.h"
#include "backends/gpu_acc/compiler/runs.h"
#include "backends/gpu_acc/compiler/templates.h"

namespace partita::gpu_acc {
namespace {

// The rows for which a tile is chosen where the typical number is streamed.
constexpr int64_t kRowsBeyondStreaming = 128;
constexpr int kPortableLanes = 4;
// Every work-group reads all of so small a right operand, and they would queue for the same lines
// of the shared cache. A larger one passes through each unit's cache more slowly.
constexpr int64_t kLargestCachedOperand = 48 * 1024;

Dim roundedUp(const Dim& size, int64_t multiple) { return ceilDiv(size, multiple) * multiple; }

// Each sum is a reduction of its own.
PlannedKernels planStreamed(const Product& product, const GpuProfile& gpu) {
  const int lanes =
      product.right.areRowsAdjacent ? 1 : longestRun(product.matrixOperand.value_or(product.sum));
  const ChunkFormat format{product.sum, lanes, false, lanes};
  const Shape shape{product.batches, product.rows, product.columns};
  return planReduction(
      {.count = partita::product(shape),
       .length = roundedUp(product.depth, lanes),
       .element = product.sum,
       .lanes = lanes,
       .areAdjacent = product.right.areRowsAdjacent,
       .read =
           [=](KernelWriter& writer, GroupAccess& access, const Dim& sum, const Dim& k) {
             const Position at = unflatten(sum, shape);
             const Expr left = product.left.read(writer, access, {at[0], at[1], k}, format);
             return left * product.right.read(writer, access, {at[0], at[2], k}, format);
           },
       .write =
           [=](KernelWriter& writer, GroupAccess& access, const Dim& sum, const Dim&, Expr total) {
             product.finish(writer, access, unflatten(sum, shape), total, false);
           }},
      Combiner::kSum, gpu);
}

void defineTiling(KernelWriter& writer, const Product& product, const ProductTile& tile,
                  const ChunkFormat& format) {
  writer.defineSum(product.sum);
  writer.define("ROWS", product.rows);
  writer.define("COLUMNS", product.columns);
  writer.define("DEPTH", product.depth);
  writer.define("TILE_M", tile.m);
  writer.define("TILE_N", tile.n);
  writer.define("TILE_K", tile.k);
  writer.define("SPLITS", tile.splits);
  writer.define("CHUNK", format.lanes);
  writer.define("LEFT_ROWS_ADJACENT", product.left.areRowsAdjacent);
  writer.define("RIGHT_ROWS_ADJACENT", product.right.areRowsAdjacent);
  writer.include(templates::kProductTiling);
}

Parameters chunkParameters(const Product& product, const Dim& rows, const ChunkFormat& format) {
  // An empty product still fetches its first tiles.
  return {{"batch", product.batches},
          {"row", rows},
          {"k", roundedUp(max(product.depth, 1), format.overrun), format.lanes}};
}

void addLoaders(KernelWriter& writer, const Product& product, const ChunkFormat& format) {
  addLoader(writer, "loadLeft", chunkParameters(product, product.rows, format), product.left,
            format);
  addLoader(writer, "loadRight", chunkParameters(product, product.columns, format), product.right,
            format);
}

Memory partialSums(KernelWriter& writer, GroupAccess& access, const Product& product, int splits,
                   bool written) {
  return writer.sharedScratch(access.builder(), "partial sums", product.sum,
                              product.batches * splits * product.rows * product.columns, written);
}

void writePortable(KernelWriter& writer, const Product& product, const ProductTile& tile) {
  const ChunkFormat format{product.sum, kPortableLanes, false, tile.k};
  const int lanes = runDividing(product.columns, kPortableLanes);
  defineTiling(writer, product, tile, format);
  writer.define("ITEM_M", tile.partM);
  writer.define("ITEM_N", tile.partN);
  writer.define("FINISH_WIDTH", lanes);
  addLoaders(writer, product, format);
  const Shape shape{product.batches * tile.splits, product.rows, product.columns};
  writer.addConsumer(
      "finish", {{"batch", shape[0]}, {"row", shape[1]}, {"column", shape[2], lanes}},
      {product.sum, lanes}, [&](GroupAccess& access, const Position& at, Expr sums) {
        if (tile.splits == 1) return product.finish(writer, access, at, sums, false);
        access.builder().store(partialSums(writer, access, product, tile.splits, true),
                               flatten(at, shape) + lane(lanes), sums);
      });
  writer.include(templates::kProductPortable);
}

// OpenCL 1.2 lets no work-group see another's writes, so a second kernel adds up the splits.
PlannedKernel planJoining(const Product& product, int splits, const GpuProfile& gpu) {
  const int lanes = runDividing(product.columns, kPortableLanes);
  const Shape runs{product.batches, product.rows, floorDiv(product.columns, lanes)};
  PlannedKernel kernel =
      planItems(partita::product(runs), 60 + 8 * splits, gpu,
                [=](KernelWriter& writer, GroupAccess& access, const Dim& item) {
                  Position at = unflatten(item, runs);
                  at[2] = at[2] * lanes;
                  const Memory partial = partialSums(writer, access, product, splits, false);
                  Expr total;
                  for (int split = 0; split < splits; ++split) {
                    const Dim offset =
                        ((at[0] * splits + split) * product.rows + at[1]) * product.columns + at[2];
                    const Expr part = access.builder().load(partial, offset + lane(lanes));
                    total = total ? total + part : part;
                  }
                  product.finish(writer, access, at, total, false);
                });
  kernel.detail = "joining the splits";
  return kernel;
}

void defineWarpGroups(KernelWriter& writer, DType operand, int columns) {
  std::vector<std::string> blocks, registers;
  for (int block = 0; block < columns / 16; ++block)
    blocks.push_back(fmt::format("BLOCK_SUMS(s[{}])", block));
  for (int sum = 0; sum < columns / 2; ++sum) registers.push_back(fmt::format("%{}", sum + 2));
  const std::string_view types = operand == DType::kF16    ? "k16.f32.f16.f16"
                                 : operand == DType::kBF16 ? "k16.f32.bf16.bf16"
                                 : operand == DType::kI8   ? "k32.s32.s8.s8"
                                                           : "k32.s32.u8.s8";
  writer.define("SUM_KIND", isFloat(operand) ? "\"+f\"" : "\"+r\"");
  writer.define("GROUP_SUMS(s)", fmt::to_string(fmt::join(blocks, ", ")));
  writer.define("GROUP_INSTRUCTION",
                fmt::format("\"m64n{}{} {{{}}}, %0, %1, 1{}\"", columns, types,
                            fmt::join(registers, ", "), isFloat(operand) ? ", 1, 1, 0, 0" : ""));
}

void writeMatrix(KernelWriter& writer, const Product& product, const ProductSize& size,
                 const ProductTile& tile, const Dim& workGroups) {
  const DType operand = size.operand;
  const ChunkFormat format{operand, 16 / bytesOf(operand), true, tile.k};
  const int run = longestRun(operand), lanes = runDividing(product.columns, run);
  defineTiling(writer, product, tile, format);
  writer.define("WARPS_M", tile.m / tile.partM);
  writer.define("WARPS_N", tile.n / tile.partN);
  writer.define("WARPS_K", tile.warpsK);
  writer.define("WARP_GROUPS", tile.usesWarpGroups);
  writer.define("STAGES", tile.stages);
  writer.define("LOCAL_CHUNKS", tile.localBytes(size) / 16);
  defineMultiply(writer, operand, size.roundsToTf32);
  writer.define("RUN", run);
  writer.define("FINISH_WIDTH", lanes);
  if (tile.usesWarpGroups) defineWarpGroups(writer, operand, tile.partN);
  if (tile.splits > 1) {
    writer.defineScratch("PARTIAL_SUMS", workGroups * tile.m * tile.n * bytesOf(product.sum));
    writer.countTickets();
  }
  addStager(writer, "stageLeft", chunkParameters(product, product.rows, format), product.left,
            format);
  addStager(writer, "stageRight", chunkParameters(product, product.columns, format), product.right,
            format, size.columns * size.depth * bytesOf(operand) <= kLargestCachedOperand);
  writer.define("ROUNDS_OPERANDS", operand == DType::kF32);
  if (operand == DType::kF32) addLoaders(writer, product, format);
  writer.addConsumer(
      "finish",
      {{"batch", product.batches}, {"row", product.rows}, {"column", product.columns, lanes}},
      {product.sum, lanes}, [&](GroupAccess& access, const Position& at, Expr sums) {
        product.finish(writer, access, at, sums, true);
      });
  writer.include(templates::kProductMatrix);
}

PlannedKernels planTiled(const Product& product, int64_t rows, const GpuProfile& gpu) {
  const bool onMatrixUnits = product.matrixOperand && gpu.matrixUnits != MatrixUnits::kNone;
  const auto typical = [](const Dim& size) { return std::max<int64_t>(size.typical(), 1); };
  const ProductSize size{
      .batches = typical(product.batches),
      .rows = std::max<int64_t>(rows, 1),
      .columns = typical(product.columns),
      .depth = typical(product.depth),
      .tilesVary = !isStatic(Shape{product.batches, product.rows, product.columns}),
      .depthVaries = !product.depth.isStatic(),
      .onMatrixUnits = onMatrixUnits,
      .operand = onMatrixUnits ? *product.matrixOperand : product.sum,
      .roundsToTf32 = onMatrixUnits && roundsToTf32(*product.matrixOperand, gpu),
      .gathersLeft = product.left.isGathered,
      .leftTaps = product.leftTaps,
      .resultBytes = product.resultBytes};
  const ProductTile tile = chooseTile(size, gpu);
  const Dim workGroups = product.batches * ceilDiv(product.rows, tile.m) *
                         ceilDiv(product.columns, tile.n) * tile.splits;
  PlannedKernels kernels{{.detail = fmt::format("{}, {}", size.key(), tile.str()),
                          .threads = tile.threads(size),
                          .workGroups = workGroups,
                          .localBytes = tile.localBytes(size),
                          .needs = !onMatrixUnits        ? MatrixUnits::kNone
                                   : tile.usesWarpGroups ? MatrixUnits::kNvidiaWgmma
                                                         : MatrixUnits::kNvidiaMma,
                          .computeMicroseconds = computeMicroseconds(size, tile, gpu),
                          .product = size,
                          .write = [=](KernelWriter& writer) {
                            onMatrixUnits ? writeMatrix(writer, product, size, tile, workGroups)
                                          : writePortable(writer, product, tile);
                          }}};
  if (!onMatrixUnits && tile.splits > 1) kernels.push_back(planJoining(product, tile.splits, gpu));
  return kernels;
}

}  // namespace

PlannedKernels planProduct(const Product& product, const GpuProfile& gpu) {
  const int64_t rows = product.rows.typical();
  if (rows > kMostStreamedRows) return planTiled(product, rows, gpu);
  PlannedKernels kernels = planStreamed(product, gpu);
  if (provablyLessEqual(product.rows, kMostStreamedRows)) return kernels;
  // Both are compiled, and the number of rows decides which one gets any work-groups.
  const Dim isTiled = min(max(product.rows - kMostStreamedRows, 0), 1);
  for (PlannedKernel& kernel : kernels) kernel.workGroups = kernel.workGroups * (1 - isTiled);
  for (PlannedKernel& kernel : planTiled(product, kRowsBeyondStreaming, gpu)) {
    kernel.workGroups = kernel.workGroups * isTiled;
    kernels.push_back(std::move(kernel));
  }
  return kernels;
}

void defineMultiply(KernelWriter& writer, DType operand, bool asTf32) {
  writer.define("MULTIPLY", fmt::format("multiply_{}", asTf32 ? "tf32" : nameOf(operand)));
}

void addStager(KernelWriter& writer, const std::string& name, const Parameters& parameters,
               const Side& side, const ChunkFormat& format, bool isCached) {
  if (side.copy) {
    writer.addCopier(name, parameters, isCached, [&](GroupAccess& access, const Position& at) {
      return side.copy(writer, access, at, format);
    });
  } else {
    writer.addStager(name, parameters, [&](GroupAccess& access, const Position& at) {
      return splat(side.read(writer, access, at, format), format.lanes);
    });
  }
}

void addLoader(KernelWriter& writer, const std::string& name, const Parameters& parameters,
               const Side& side, const ChunkFormat& format) {
  writer.addLoader(name, parameters, format.lanes, [&](GroupAccess& access, const Position& at) {
    return side.read(writer, access, at, format);
  });
}

}  // namespace partita::gpu_acc
