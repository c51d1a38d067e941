// A constant map from integers to elements, as a perfect hash table: three gathers find any key,
// however many there are.
#pragma once

#include "compiler/ir/graph.h"

namespace partita {

class LookupTable {
 public:
  // `values` is a vector with an element for each key. Of equal keys, the last counts.
  LookupTable(Graph& graph, const Ints& keys, const Constant& values);
  // With int64 values.
  LookupTable(Graph& graph, const Ints& keys, const Ints& values);

  // The value of each element of the int64 `keys`, or the scalar `otherwise` where it has none.
  Value find(Value keys, Value otherwise) const;

 private:
  uint64_t seed_ = 0;
  // A key's hash picks a bucket, and its product with that bucket's multiplier picks a slot. These
  // are null if there are no keys.
  Value multipliers_, slotKeys_, slotValues_;
};

}  // namespace partita
