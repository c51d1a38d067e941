// The part of Scope that deals with a Squeeze or an If whose rank depends on a dynamic size. If the
// later nodes take only one of the two ranks, that is kept. Else they are imported for both.
#include "compiler/frontends/onnx/scope.h"

namespace partita::onnx {
namespace {

// Sends new operations to a block that is thrown away.
class Scratch {
 public:
  explicit Scratch(Graph& graph)
      : graph_(graph), outside_(graph.insertionPoint()), block_(graph.addBlock({})) {
    graph.insertAtEnd(block_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    graph_.insertBefore(outside_);
    graph_.erase(block_);
  }

 private:
  Graph& graph_;
  Op outside_;
  Block block_;
};

// The later nodes are malformed for the rank that goes with `isOne`.
struct Misfit {
  bool isOne;
};

// Whether `decider` is 1 exactly when the size is.
bool decides(Graph& graph, const Dim& decider, const Dim& size) {
  if (size.isStatic()) return false;
  return size == decider || equal(dimValue(graph, size), 1).asDims() == Shape{decider};
}

// The axes of `whole` that the same result lacks when the decider is 1, and is then `squeezed`.
// Nothing if the two do not differ in that way.
std::optional<Ints> axesLackedBy(Value squeezed, const Ints& lackedAlready, const Shape& whole,
                                 const Ints& mayLack, const Dim& decider) {
  if (squeezed.rank() == std::ssize(whole)) {
    return lackedAlready == mayLack ? std::optional(mayLack) : std::nullopt;
  }
  Ints axes;
  Shape others;
  Ints lackedOthers;
  for (int axis = 0; axis < std::ssize(whole); ++axis) {
    const bool isOptional = std::ranges::count(mayLack, axis) > 0;
    const bool isDecided = decides(squeezed.graph(), decider, whole[axis]);
    if (isOptional || isDecided) axes.push_back(axis);
    if (isDecided) continue;
    if (isOptional) lackedOthers.push_back(std::ssize(others));
    others.push_back(whole[axis]);
  }
  const bool fits = others == squeezed.shape() && lackedOthers == lackedAlready;
  return fits ? std::optional(axes) : std::nullopt;
}

}  // namespace

std::optional<bool> Scope::takesForOne(const Dim& decider) const {
  const auto found = std::ranges::find(takenForOne_, decider, &std::pair<Dim, bool>::first);
  return found == takenForOne_.end() ? std::nullopt : std::optional(found->second);
}

// Whether the nodes import, as far as the next rank that is undecided.
bool Scope::accepts(std::span<const NodeProto> nodes, const Dim& decider, bool isOne) {
  const Scratch scratch(graph());
  Scope trial = inner();
  trial.takenForOne_.emplace_back(decider, isOne);
  try {
    for (const NodeProto& node : nodes) trial.importNode(node);
  } catch (const UndecidedRank&) {
    return true;
  } catch (const Error& error) {
    return error.code() != ErrorCode::kInvalidFile;
  }
  return true;
}

// Gives nothing if the nodes take only one rank, which this scope then keeps to.
std::optional<Scope::Results> Scope::importBothRanks(std::span<const NodeProto> nodes,
                                                     const GraphProto& proto, const Dim& decider) {
  const bool acceptsOne = accepts(nodes, decider, true);
  if (!acceptsOne || !accepts(nodes, decider, false)) {
    takenForOne_.emplace_back(decider, acceptsOne);
    return std::nullopt;
  }
  const auto askForSize = [&] {
    requireStatic(graph(), {decider}, placeOf(nodes.front()) + ": the rank of its result");
  };
  // Each decider doubles the nodes after it.
  constexpr int kMostRankBranches = 3;
  if (rankBranches_ == kMostRankBranches) askForSize();
  const auto importFor = [&](bool isOne) {
    Scope branch = inner();
    ++branch.rankBranches_;
    branch.takenForOne_.emplace_back(decider, isOne);
    try {
      Results results = branch.importNodes(nodes, proto);
      if (!std::ranges::all_of(results.items, [](const Item& item) { return !!item.tensor; }))
        askForSize();
      return results;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidFile) throw;
      throw Misfit{isOne};
    }
  };

  Results results;
  const auto whenOther = [&] {
    results = importFor(false);
    return asTensors(results.items);
  };
  const auto whenOne = [&] {
    const Results squeezed = importFor(true);
    Values values = asTensors(squeezed.items);
    for (size_t i = 0; i < values.size(); ++i) {
      const Shape& whole = results.items[i].tensor.shape();
      const std::optional<Ints> axes = axesLackedBy(values[i], squeezed.squeezedAxes[i], whole,
                                                    results.squeezedAxes[i], decider);
      // Only the runtime can leave out an axis, as it hands over an output.
      if (!axes || (!axes->empty() && &proto != &model_.proto.graph)) askForSize();
      results.squeezedAxes[i] = axes.value();
      const auto isAlike = [&](const Dim& own, const Dim& other) {
        return own == other || (own == 1 && decides(graph(), decider, other));
      };
      if (values[i].rank() != std::ssize(whole) ||
          std::ranges::equal(values[i].shape(), whole, isAlike)) {
        values[i] = reshape(values[i], whole);
      }
    }
    graph().setCurrentNodes({current_});
    return values;
  };
  try {
    graph().setCurrentNodes({current_});
    results.items = asItems(ifElse(notEqual(dimValue(graph(), decider), 1), whenOther, whenOne));
    return results;
  } catch (const Misfit& misfit) {
    takenForOne_.emplace_back(decider, !misfit.isOne);
    return std::nullopt;
  }
}

}  // namespace partita::onnx
