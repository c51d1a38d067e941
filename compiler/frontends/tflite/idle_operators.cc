#include "compiler/frontends/tflite/idle_operators.h"

#include <algorithm>

namespace partita::tflite {
namespace {

// Whether it may change a variable, itself or in a subgraph that it calls.
bool mayChangeState(const ModelFile& file, int subgraph, const schema::Operator& op) {
  const auto isState = [](const schema::Tensor* tensor) {
    return tensor->is_variable() || tensor->element() == schema::Element::RESOURCE;
  };
  for (const int index : listOf(op.inputs())) {
    if (index != kAbsent && isState(&file.tensor(subgraph, index))) return true;
  }
  for (const int called : file.calledBy(op)) {
    for (const int inner : file.reachableFrom(called)) {
      for (const schema::Tensor* tensor : listOf(file.subgraph(inner).tensors())) {
        if (isState(tensor)) return true;
      }
    }
  }
  return listOf(op.outputs()).empty();
}

}  // namespace

OperatorSet idleOperators(const ModelFile& file, int subgraph, std::unordered_set<int> needed) {
  const auto& operators = listOf(file.subgraph(subgraph).operators());
  OperatorSet idle;
  for (flatbuffers::uoffset_t position = operators.size(); position-- > 0;) {
    const schema::Operator& op = *operators[position];
    const bool isRead = std::ranges::any_of(intsOf(op.outputs()), [&](int64_t tensor) {
      return needed.contains(static_cast<int>(tensor));
    });
    if (!isRead && !mayChangeState(file, subgraph, op)) {
      idle.insert(&op);
      continue;
    }
    for (const int tensor : listOf(op.inputs())) needed.insert(tensor);
  }
  return idle;
}

}  // namespace partita::tflite
