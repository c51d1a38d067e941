// Attention in each form that hides keys, with inputs whose hidden keys and values are poisoned.
#pragma once

#include <array>
#include <cmath>

#include "compiler/ir/attention.h"
#include "test/support/run_graph.h"

namespace partita::test {

enum class Hiding : uint8_t {
  kCausal,
  kWindowAndLengths,  // with a cap, sinks and a bias
  kMask,              // with a row that is all masked
  kFill,              // likewise, and with a bias
};

struct AttentionCase {
  Hiding hiding;
  int64_t queries, keys, depth;
  DType element = DType::kF32;
  bool isDynamic = false;

  void operator()(Graph& graph) const {
    const auto input = [&](DType type, const Shape& shape) {
      return graph.addInput({fmt::format("x{}", graph.inputs().size())}, {type, shape});
    };
    const Dim rows = isDynamic ? Dim(Symbol{"queries"}) : queries;
    const Dim columns = isDynamic ? Dim(Symbol{"keys"}) : keys;
    const Value q = input(element, {2, rows, depth});
    const Value k = input(element, {2, columns, depth});
    const Value v = input(element, {2, columns, depth});
    const Value bias = input(element, {1, rows, columns});
    const Value mask = input(DType::kBool, {1, rows, columns});
    const Value offsets = input(DType::kI64, {2, 1, 1});
    const Value lengths = input(DType::kI64, {2, 1, 1});
    const Value sinks = input(element, {2, 1, 1});
    AttentionForm form{{.scale = 0.7, .zeroes = ZeroedRows::kBlind}};
    if (hiding == Hiding::kCausal) {
      form.after = 0;
      form.offsets = offsets;
    } else if (hiding == Hiding::kWindowAndLengths) {
      form = {{.scale = 0.7, .cap = 2, .before = 9, .after = 2}, bias, {}, offsets, lengths, sinks};
    } else if (hiding == Hiding::kMask) {
      form.mask = mask;
    } else {
      form = {{.scale = 0.7, .fill = -3, .zeroes = ZeroedRows::kAnyNan}, bias, mask};
    }
    graph.addOutput({"y"}, attention(q, k, v, form));
  }

  // The last three keys are poisoned. A causal query sees them only at the end of the first
  // sequence; there the NaN must show, and nowhere else.
  std::vector<Constant> inputs() const {
    const int64_t clean = std::max<int64_t>(keys - 3, 0);
    const auto poisoned = [&](uint64_t seed, bool isHidden) {
      std::vector<double> values = randomTensor(element, {2, keys, depth}, seed).toReals();
      const std::array<double, 3> poisons{NAN, HUGE_VAL, element == DType::kF16 ? 6e4 : 1e30};
      for (int64_t i = 0; isHidden && i < std::ssize(values); ++i) {
        if (const int64_t key = i / depth % keys; key >= clean) values[i] = poisons[key - clean];
      }
      return Constant::fromReals(element, {2, keys, depth}, values);
    };
    Ints mask(queries * keys);
    for (int64_t i = 0; i < std::ssize(mask); ++i)
      mask[i] = i / keys != 1 && i % keys < clean && i % 5 != 0 ? 1 : 0;
    return {randomTensor(element, {2, queries, depth}, 1),
            poisoned(2, true),
            poisoned(3, hiding != Hiding::kFill),
            randomTensor(element, {1, queries, keys}, 4),
            Constant::fromIntegers(DType::kBool, {1, queries, keys}, mask),
            Constant::fromIntegers(DType::kI64, {2, 1, 1}, Ints{keys - queries, -2}),
            Constant::fromIntegers(DType::kI64, {2, 1, 1}, Ints{clean, clean / 3}),
            randomTensor(element, {2, 1, 1}, 5)};
  }
};

}  // namespace partita::test
