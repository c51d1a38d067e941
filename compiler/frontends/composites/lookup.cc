#include "compiler/frontends/composites/lookup.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "base/error.h"
#include "compiler/ir/expressions.h"

namespace partita {
namespace {

constexpr uint64_t kFirstFactor = 0xBF58476D1CE4E5B9;
constexpr uint64_t kSecondFactor = 0x94D049BB133111EB;
constexpr uint64_t kSlotsPerBucket = 4;
// At most four slots in five are used, so a bucket needs some tens of trials.
constexpr int kMostTrials = 1 << 14;
constexpr int64_t kEmpty = -1;

// Distinct keys have distinct hashes. find() computes the same in the graph.
uint64_t hashOf(int64_t key, uint64_t seed) {
  const uint64_t x = (static_cast<uint64_t>(key) + seed) * kFirstFactor;
  return (x ^ (x >> 32)) * kSecondFactor;
}

// Leaves the top bits of a word, as an index below `size`, which is a power of two.
int shiftFor(uint64_t size) { return 64 - std::countr_zero(size); }

// The position of the last of each run of equal keys.
Ints distinctPositions(const Ints& keys) {
  Ints positions(keys.size());
  std::iota(positions.rbegin(), positions.rend(), 0);
  const auto keyAt = [&](int64_t position) { return keys[position]; };
  std::ranges::stable_sort(positions, {}, keyAt);
  positions.erase(std::ranges::unique(positions, {}, keyAt).begin(), positions.end());
  return positions;
}

struct Placement {
  uint64_t seed;
  Ints multipliers;
  Ints positions;  // of each slot's key, or kEmpty
};

// Gives each bucket, the fullest first, a multiplier that sends its keys to empty slots.
std::optional<Placement> tryPlacing(const Ints& keys, const Ints& distinct,
                                    std::mt19937_64& random) {
  const uint64_t slots = std::bit_ceil(std::max(distinct.size() * 5 / 4, 2 * kSlotsPerBucket));
  Placement placement{random(), Ints(slots / kSlotsPerBucket), Ints(slots, kEmpty)};
  const auto hashAt = [&](int64_t position) { return hashOf(keys[position], placement.seed); };
  std::vector<Ints> buckets(placement.multipliers.size());
  for (const int64_t position : distinct) {
    buckets[hashAt(position) >> shiftFor(buckets.size())].push_back(position);
  }
  const auto fits = [&](const Ints& bucket, uint64_t multiplier) {
    const auto slotOf = [&](size_t i) -> int64_t& {
      return placement.positions[hashAt(bucket[i]) * multiplier >> shiftFor(slots)];
    };
    size_t placed = 0;
    for (; placed < bucket.size() && slotOf(placed) == kEmpty; ++placed) {
      slotOf(placed) = bucket[placed];
    }
    if (placed == bucket.size()) return true;
    while (placed > 0) slotOf(--placed) = kEmpty;
    return false;
  };
  Ints order(buckets.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return buckets[i].size(); });
  for (const int64_t bucket : order) {
    uint64_t multiplier = random() | 1;
    for (int trial = 0; !fits(buckets[bucket], multiplier); ++trial) {
      if (trial == kMostTrials) return std::nullopt;
      multiplier = random() | 1;
    }
    placement.multipliers[bucket] = static_cast<int64_t>(multiplier);
  }
  return placement;
}

// The same keys always give the same table, so that artifacts are reproducible.
Placement place(const Ints& keys) {
  const Ints distinct = distinctPositions(keys);
  std::mt19937_64 random;
  while (true) {
    if (auto placement = tryPlacing(keys, distinct, random)) return std::move(*placement);
  }
}

Constant vectorOf(DType element, const Ints& values) {
  return Constant::fromIntegers(element, {std::ssize(values)}, values);
}

}  // namespace

LookupTable::LookupTable(Graph& graph, const Ints& keys, const Constant& values) {
  if (values.count() != std::ssize(keys)) {
    fail(ErrorCode::kInvalidFile, "it has {} keys, but {} values", keys.size(), values.count());
  }
  if (keys.empty()) return;
  const Placement placement = place(keys);
  const std::vector<std::byte> given = values.toBytes();
  const int width = bytesOf(values.element());
  Ints slotKeys;
  std::vector<std::byte> slotValues;
  for (const int64_t held : placement.positions) {
    // An empty slot repeats the last key, whose own slot is another, so that nothing matches it.
    const int64_t position = held == kEmpty ? std::ssize(keys) - 1 : held;
    slotKeys.push_back(keys[position]);
    std::copy_n(&given[position * width], width, std::back_inserter(slotValues));
  }
  seed_ = placement.seed;
  multipliers_ = constant(graph, vectorOf(DType::kU64, placement.multipliers));
  slotKeys_ = constant(graph, vectorOf(DType::kI64, slotKeys));
  slotValues_ = constant(
      graph, Constant::fromBytes(values.element(), {std::ssize(slotKeys)}, std::move(slotValues)));
}

LookupTable::LookupTable(Graph& graph, const Ints& keys, const Ints& values)
    : LookupTable(graph, keys, vectorOf(DType::kI64, values)) {}

Value LookupTable::find(Value keys, Value otherwise) const {
  if (!slotKeys_) return broadcast(otherwise, keys.shape());
  const auto word = [&](uint64_t bits) {
    return constant(keys.graph(), vectorOf(DType::kU64, {static_cast<int64_t>(bits)}).reshaped({}));
  };
  const auto indexInto = [&](Value table, Value x) {
    const Value top = binary(Binary::kShiftRight, x, word(shiftFor(table.dim(0).value())));
    return cast(top, DType::kI64);
  };
  const Value x = (cast(keys, DType::kU64) + word(seed_)) * word(kFirstFactor);
  const Value hash =
      binary(Binary::kXor, x, binary(Binary::kShiftRight, x, word(32))) * word(kSecondFactor);
  const Value multiplier = gather(multipliers_, indexInto(multipliers_, hash), 0);
  const Value slot = indexInto(slotKeys_, hash * multiplier);
  return select(equal(gather(slotKeys_, slot, 0), keys), gather(slotValues_, slot, 0), otherwise);
}

}  // namespace partita
