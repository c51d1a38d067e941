#include "backends/gpu_acc/compiler/product_tiles.h"

#include "base/error.h"
#include "base/rounding.h"

namespace partita::gpu_acc {
namespace {

// k is in bytes here, since the matrix units take 32 bytes of any type at a time.
constexpr ProductTile kMatrixTiles[] = {
    // m, n, k, partM, partN, warpsK, stages
    {128, 128, 128, 64, 64, 1, 3},
    {128, 128, 128, 64, 32, 1, 3},
    {128, 128, 64, 64, 32, 1, 4},
    {128, 96, 128, 32, 96, 1, 3},
    {128, 64, 128, 32, 64, 1, 3},
    {128, 64, 128, 32, 32, 1, 3},
    {128, 64, 64, 32, 64, 1, 4},
    {128, 32, 128, 32, 32, 1, 3},
    {128, 32, 64, 32, 32, 1, 4},
    {64, 128, 128, 32, 64, 1, 3},
    {64, 96, 64, 16, 96, 1, 4},
    {64, 64, 128, 32, 32, 1, 4},
    {64, 64, 64, 32, 32, 1, 4},
    {64, 64, 256, 32, 32, 2, 3},
    {64, 32, 128, 16, 32, 1, 4},
    {64, 32, 64, 16, 32, 1, 4},
    {64, 32, 256, 16, 32, 2, 4},
    {32, 64, 256, 16, 32, 2, 4},
    {32, 32, 128, 16, 32, 2, 4},
    {32, 32, 256, 16, 32, 4, 4},
    {16, 32, 256, 16, 32, 4, 4},
    {16, 32, 512, 16, 32, 8, 4},
    // For warp groups.
    {128, 256, 128, 16, 256, 1, 4, true},
    {128, 192, 128, 16, 192, 1, 4, true},
    {128, 128, 128, 16, 128, 1, 3, true},
    {128, 96, 128, 16, 96, 1, 3, true},
    {128, 64, 128, 16, 64, 1, 3, true},
    {64, 128, 128, 16, 128, 1, 3, true},
    {64, 64, 128, 16, 64, 1, 4, true},
    {64, 64, 128, 16, 64, 1, 8, true},
    {64, 32, 128, 16, 32, 1, 8, true},
};

constexpr ProductTile kPortableTiles[] = {
    {128, 128, 16, 8, 8},  {128, 128, 8, 8, 8}, {128, 64, 16, 8, 8}, {128, 64, 8, 8, 8},
    {64, 128, 16, 8, 8},   {64, 64, 16, 8, 4},  {64, 64, 16, 4, 4},  {128, 32, 16, 8, 4},
    {128, 16, 16, 4, 4},   {64, 32, 16, 4, 4},  {32, 64, 16, 4, 4},  {32, 32, 16, 4, 4},
    {32, 32, 32, 4, 4},    {16, 64, 16, 4, 4},  {16, 32, 16, 4, 4},  {16, 16, 8, 4, 4},
    {128, 128, 16, 16, 8},
};

constexpr int kSplits[] = {1, 2, 3, 4, 6, 8, 12, 16, 32};

constexpr double kLocalBytesPerCycle = 128;
// The rest was fitted to 679 timings of 20 sizes on an H200.
constexpr double kCacheBytesPerCycle = 58;
constexpr double kResultBytesPerCycle = 34;
constexpr double kRegistersPerUnit = 65536;
constexpr double kLocalBytesPerUnit = 227 * 1024;

int64_t tileCount(const ProductSize& size, const ProductTile& tile) {
  return size.batches * divideUp(size.rows, tile.m) * divideUp(size.columns, tile.n);
}

// What one work-group costs for each step along the depth, and at its end.
struct GroupCost {
  double stepAlone;  // where nothing else on the unit hides its latencies
  double stepShare;  // of the unit's busiest resource
  double registers;  // of a work-item
};

// What a step spends on its left tile beyond copying it, in instructions of a whole warp.
double leftInstructions(const ProductSize& size, const ProductTile& tile, int perGatheredElement) {
  constexpr int kPerTap = 4;
  const int64_t perElement = size.gathersLeft
                                 ? perGatheredElement * std::max<int64_t>(size.leftTaps, 1)
                                 : kPerTap * size.leftTaps;
  return tile.m * tile.k / 32.0 * static_cast<double>(perElement);
}

GroupCost matrixCost(const ProductSize& size, const ProductTile& tile, const GpuProfile& gpu) {
  // Against the profile's rate, which is the peak of mma.sync. A float32 product is three of tf32.
  const bool isSplit = size.operand == DType::kF32 && !size.roundsToTf32;
  const double speed = isSplit ? 0.1 : size.roundsToTf32 ? 0.44 : tile.usesWarpGroups ? 1.5 : 0.88;
  const double rate = speed * (isFloat(size.operand) ? gpu.float16Rate : gpu.int8Rate);
  const double multiplying =
      2.0 * tile.m * tile.n * tile.k / (kOperationsPerCycle * rate / gpu.float32Rate);

  const double warps = tile.threads(size) / 32.0;
  const double rowBytes = tile.k * bytesOf(size.operand);
  const double slices = rowBytes / 32 / tile.warpsK;
  const double blocks = tile.partM * tile.partN / 256.0;
  const double fragments = (tile.partM + tile.partN) / 16.0;
  const double stagedBytes = (tile.m + tile.n) * rowBytes;
  const double staging = stagedBytes / 64 + leftInstructions(size, tile, 16);
  // The taps' inputs and weights come through the cache that local memory is a part of.
  const double tapBytes = 2 * tile.m * rowBytes * static_cast<double>(size.leftTaps);

  double readBytes = tile.m / 64.0 * (64 + tile.n) * rowBytes;
  double instructions = staging;
  double serial = std::max(multiplying, 2 * staging / warps);
  double registers = 54 + 8 * blocks;
  if (!tile.usesWarpGroups) {
    readBytes = warps * slices * fragments * 512;
    instructions +=
        warps * slices * (isSplit ? 14 * blocks + 13 * fragments : 2 * (blocks + fragments));
    serial = 2 * staging / warps + 25 * slices + multiplying * std::max(4 / warps, 1.0);
    registers += (isSplit ? 14 : 8) * fragments - 6;
  }
  const double issuing = instructions / 4;
  const double busiest =
      std::max({multiplying, (readBytes + stagedBytes + tapBytes) / kLocalBytesPerCycle,
                stagedBytes / kCacheBytesPerCycle, issuing});
  const double waiting = size.gathersLeft || size.leftTaps > 0
                             ? serial + kLoadLatency
                             : kLoadLatency / std::max(tile.stages - 1, 1);
  return {std::max(95 + serial, waiting), busiest + 0.23 * issuing, std::min(registers, 255.0)};
}

GroupCost portableCost(const ProductSize& size, const ProductTile& tile) {
  const double warps = std::ceil(tile.threads(size) / 32.0);
  const double vectors = (tile.partM + tile.partN) / 4.0;
  const double staged = (tile.m + tile.n) * tile.k / 32.0;
  const double slowdown = bytesOf(size.operand) == 8 || !isFloat(size.operand) ? 2 : 1;
  const double instructions =
      warps * (tile.k * (slowdown * tile.partM * tile.partN + vectors) + 20) + 4 * staged +
      leftInstructions(size, tile, 12);
  const double local = warps * tile.k * vectors * 4 + 2 * staged;
  const double stalling = tile.partM * tile.partN > 64 ? 1.2 : 1.3;
  const double share =
      std::max({stalling * instructions / 4, local, staged * 128 / kCacheBytesPerCycle});
  // A left operand that is computed is waited for, where one that is only loaded arrives meanwhile.
  const double serial = 1.4 * instructions / warps;
  return {100 + (size.leftTaps > 0 ? kLoadLatency + serial : std::max(kLoadLatency, serial)), share,
          20 + tile.partM * tile.partN + 6 * vectors + 2 * staged / warps};
}

bool fits(const ProductSize& size, const ProductTile& tile, const GpuProfile& gpu) {
  if (!fitsDevice(tile.threads(size), tile.localBytes(size), gpu)) return false;
  const bool hasWarpGroups =
      gpu.matrixUnits == MatrixUnits::kNvidiaWgmma && size.operand != DType::kF32;
  if (tile.usesWarpGroups && !hasWarpGroups) return false;
  // Only NVIDIA's work-items are known to have the registers for so many sums.
  const bool hasManyRegisters = gpu.vendor.starts_with("NVIDIA");
  if (!size.onMatrixUnits && tile.partM * tile.partN > 64 && !hasManyRegisters) return false;
  if (bytesOf(size.operand) == 8 && tile.partM * tile.partN > 16) return false;
  if (size.onMatrixUnits && size.operand == DType::kF32 && tile.partM * tile.partN > 2048)
    return false;
  if (tile.splits == 1) return true;
  const int64_t steps = divideUp(size.depth, tile.k);
  const bool everySplitHasWork = divideUp(steps, tile.splits) * (tile.splits - 1) < steps;
  const int64_t sumsPerItem = int64_t{tile.splits} * tile.partM * tile.partN / 32;
  return !size.tilesVary && !size.depthVaries && everySplitHasWork &&
         tileCount(size, tile) <= std::min(kTicketCount, 4 * gpu.computeUnits) &&
         (!size.onMatrixUnits || sumsPerItem <= 256);
}

}  // namespace

std::string ProductSize::key() const {
  const std::string computing = leftTaps == 0   ? ""
                                : leftTaps == 1 ? " computed"
                                                : fmt::format(" after {} taps", leftTaps);
  return fmt::format("{} {} {}x{}x{}x{}{}{}{}", onMatrixUnits ? "matrix" : "portable",
                     roundsToTf32 ? "tf32" : nameOf(operand), batches, rows, columns, depth,
                     gathersLeft ? " gathered" : "", computing,
                     tilesVary || depthVaries ? " dynamic" : "");
}

int ProductTile::threads(const ProductSize& size) const {
  return m / partM * (n / partN) * (size.onMatrixUnits ? 32 * warpsK : 1);
}

int64_t ProductTile::localBytes(const ProductSize& size) const {
  if (!size.onMatrixUnits) return int64_t{2} * k * (m + n + 8) * bytesOf(size.operand);
  return std::max(stages * (m + n) * k * bytesOf(size.operand), (warpsK - 1) * m * n * 4);
}

std::vector<int64_t> ProductTile::toNumbers() const {
  return {m, n, k, partM, partN, warpsK, stages, usesWarpGroups, splits};
}

std::string ProductTile::str() const {
  return fmt::format("tile {}x{}x{} in {}x{}{}", m, n, k, partM, partN,
                     splits > 1 ? fmt::format(", {} splits", splits) : "");
}

double computeMicroseconds(const ProductSize& size, const ProductTile& tile,
                           const GpuProfile& gpu) {
  const GroupCost cost =
      size.onMatrixUnits ? matrixCost(size, tile, gpu) : portableCost(size, tile);
  const int threads = tile.threads(size);
  const auto steps = static_cast<double>(divideUp(divideUp(size.depth, tile.k), tile.splits));
  const auto groupsPerUnit =
      static_cast<double>(divideUp(tileCount(size, tile) * tile.splits, gpu.computeUnits));
  const double resident = std::clamp(
      std::floor(std::min(kRegistersPerUnit / (threads * cost.registers),
                          kLocalBytesPerUnit / static_cast<double>(tile.localBytes(size) + 1024))),
      1.0, 16.0);

  const double sums = tile.m * tile.n;
  const double finishing = sums * static_cast<double>(size.resultBytes) / kResultBytesPerCycle;
  const double joining = tile.splits == 1 ? 0 : 4 * sums / kCacheBytesPerCycle;
  const double alone =
      1.8 * kLoadLatency + steps * cost.stepAlone + finishing + sums * tile.warpsK / threads * 7;
  const double share = steps * cost.stepShare + finishing / tile.splits + 2 * joining + 100;
  // Work-groups that share a unit hide one another's latencies, but never entirely.
  const auto wave = [&](double groups) {
    return std::cbrt(std::pow(alone, 3) + std::pow(groups * share, 3));
  };
  const double rest = std::fmod(groupsPerUnit, resident);
  double cycles =
      std::floor(groupsPerUnit / resident) * wave(resident) + (rest > 0 ? wave(rest) : 0);
  // With no second work-group to turn to, a unit idles at each barrier.
  if (!size.onMatrixUnits && std::min(resident, groupsPerUnit) == 1) cycles *= 1.2;
  if (tile.splits > 1 && size.onMatrixUnits) cycles += 4.2 * kLoadLatency + joining * tile.splits;
  return cycles / cyclesPerMicrosecond(gpu);
}

double microsecondsWithJoining(const ProductSize& size, const ProductTile& tile,
                               const GpuProfile& gpu) {
  const bool launchesAgain = tile.splits > 1 && !size.onMatrixUnits;
  return computeMicroseconds(size, tile, gpu) + (launchesAgain ? gpu.launchMicroseconds : 0);
}

std::vector<ProductTile> rankedTiles(const ProductSize& size, const GpuProfile& gpu) {
  std::vector<std::pair<double, ProductTile>> timed;
  for (ProductTile tile :
       size.onMatrixUnits ? std::span<const ProductTile>(kMatrixTiles) : kPortableTiles) {
    const int stages = tile.stages;
    if (size.onMatrixUnits) tile.k /= bytesOf(size.operand);
    for (const int splits : kSplits) {
      tile.splits = splits;
      if (size.onMatrixUnits && !size.depthVaries) {
        // A short product leaves the local memory that it cannot fill to other work-groups.
        const int64_t steps = divideUp(divideUp(size.depth, tile.k), splits);
        tile.stages = steps <= 1 ? 1 : static_cast<int>(std::min<int64_t>(stages, steps + 1));
      }
      if (!fits(size, tile, gpu)) continue;
      timed.emplace_back(microsecondsWithJoining(size, tile, gpu), tile);
    }
  }
  if (timed.empty()) {
    fail(ErrorCode::kUnsupported, "no matrix product fits the work-groups and local memory of {}",
         gpu.name);
  }
  std::ranges::stable_sort(timed, {}, &std::pair<double, ProductTile>::first);
  std::vector<ProductTile> tiles;
  for (const auto& [time, tile] : timed) tiles.push_back(tile);
  return tiles;
}

ProductTile chooseTile(const ProductSize& size, const GpuProfile& gpu) {
  const std::vector<ProductTile> tiles = rankedTiles(size, gpu);
  if (const auto tuned = gpu.tuning.find(size.key()); tuned != gpu.tuning.end()) {
    const auto tile = std::ranges::find(tiles, tuned->second, &ProductTile::toNumbers);
    if (tile != tiles.end()) return *tile;
  }
  return tiles.front();
}

}  // namespace partita::gpu_acc
