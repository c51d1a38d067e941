// Three passes: roots take their epilogues, then it is decided which other values live in memory,
// and last each of those gets a group that computes the rest on the way.
#include "compiler/codegen/fusion.h"

#include "compiler/codegen/views.h"

namespace partita {
namespace {

// These bound a kernel's size, since an epilogue is repeated for each register of a tile.
constexpr size_t kLongestEpilogue = 24;
constexpr int64_t kLargestExpression = 64;
// Of a concat that one kernel reads. OpenCL promises a kernel room for only 64 buffers.
constexpr int kMostComputedParts = 16;
constexpr int kMostStoredParts = 48;
// Where launches are saved: the elements of a small value, and how often one may be computed.
constexpr int64_t kLargestSmallValue = 1 << 14;
constexpr double kMostRecomputations = 1 << 21;

bool isFloatDepthwise(Op op) {
  return isDepthwise(op) && isFloat(op.result().element()) &&
         op.result().dim(-1) == op.integer("groups");
}

bool isDecoding(Op op) {
  return op.primitive() == Primitive::kDequantize || op.primitive() == Primitive::kCast;
}

bool isPlainArithmetic(Op op) {
  return op.is(Binary::kAdd) || op.is(Binary::kSub) || op.is(Binary::kMul);
}

double typicalCount(Value value) {
  double count = 1;
  for (const Dim& size : value.shape()) count *= static_cast<double>(size.typical());
  return count;
}

class Fuser {
 public:
  Fuser(const Partition& partition, const FusionPolicy& policy)
      : ops_(partition.ops),
        policy_(policy),
        outputs_(partition.outputs.begin(), partition.outputs.end()),
        stored_(outputs_) {
    for (const Op op : ops_) {
      order_.emplace(op, order_.size());
      for (const Value operand : op.operands()) {
        std::vector<Op>& users = users_[operand];
        if (users.empty() || users.back() != op) users.push_back(op);
      }
    }
  }

  Fusion run() {
    for (const Op op : ops_) {
      if (policy_.computesInReader && isFloatDepthwise(op)) offerToReader(op);
    }
    // Backwards, so that where two roots meet, the one that runs later takes over.
    for (auto op = ops_.rbegin(); op != ops_.rend(); ++op) {
      if (isRoot(*op)) takeEpilogue(*op);
    }
    for (const Op op : ops_) {
      if (isRoot(op)) limitPrologues(op);
      if (inlinedDepthwise_.contains(op) && isInlined(op.operand(0))) stored_.insert(op.operand(0));
      if (isWrittenInParts(op) && isMostlyCopies(op)) chosenAmongParts_.insert(op);
      if (isWrittenInParts(op)) stored_.insert(op.result());
    }
    storeWhatWouldBeRepeated();
    storeWhatIsTooLong();
    for (const Op op : ops_) addGroupsEndingAt(op);
    return std::move(fusion_);
  }

 private:
  bool contains(Op op) const { return order_.contains(op); }
  bool isRoot(Op op) const {
    return !isElementwise(op.primitive()) && !isMovement(op.primitive()) &&
           op.primitive() != Primitive::kGather && !inlinedDepthwise_.contains(op);
  }
  bool isInlined(Value value) const {
    const Op op = value.producer();
    return contains(op) && !stored_.contains(value) && !rootOf_.contains(op);
  }
  bool isSmall(Value value) const {
    return policy_.savesLaunches && value.type().count().bounds().max <= kLargestSmallValue;
  }
  bool isWrittenInParts(Op op) const {
    if (op.primitive() != Primitive::kConcat || chosenAmongParts_.contains(op)) return false;
    return op.operandCount() > kMostComputedParts || !isSmall(op.result());
  }

  // Whether its parts would need kernels of their own, and no vector would straddle two of them.
  bool isMostlyCopies(Op concat) {
    constexpr int kLongestVector = 8;
    if (!policy_.savesLaunches || concat.operandCount() > kMostStoredParts) return false;
    const int64_t axis = concat.integer("axis");
    int copies = 0;
    for (const Value part : concat.operands()) {
      const Dim run = product(std::span(part.shape()).subspan(axis));
      if (run.knownDivisor() % kLongestVector != 0) return false;
      if (isInlined(part) && concat.operandCount() > kMostComputedParts) return false;
      const bool isMadeInPlace =
          rootOf_.contains(part.producer()) && users_[part].size() == 1 && !outputs_.contains(part);
      copies += isMadeInPlace ? 0 : 1;
    }
    return copies >= 2 && 2 * copies >= concat.operandCount();
  }

  bool staysOutOf(Op root, Op op) const {
    const bool hasWindow =
        root.primitive() == Primitive::kConv || root.primitive() == Primitive::kPool;
    return hasWindow && policy_.standsAlone && policy_.standsAlone(op);
  }

  void offerToReader(Op depthwise) {
    for (Value value = depthwise.result();
         !outputs_.contains(value) && users_[value].size() == 1;) {
      const Op user = users_[value][0];
      const bool keepsRows = user.primitive() == Primitive::kReshape && user.result().rank() > 0 &&
                             user.result().dim(-1) == value.dim(-1);
      // Another computed operand could come from a root, whose epilogue would take this over.
      const bool isActivation =
          isElementwise(user.primitive()) && user.result().type() == value.type() &&
          std::ranges::all_of(user.operands(),
                              [&](Value x) { return x == value || x.asConstant(); });
      if (keepsRows || isActivation) {
        value = user.result();
        continue;
      }
      const bool isOnlyFirst =
          user.operand(0) == value && std::ranges::count(user.operands(), value) == 1;
      if (isRoot(user) && isOnlyFirst && policy_.computesInReader(depthwise, user)) {
        inlinedDepthwise_.insert(depthwise);
        afterDepthwise_.insert(value);
      }
      return;
    }
  }

  // ---- Epilogues ----

  // Whether all that follows is to store it.
  bool isOnlyStored(Value value) {
    if (outputs_.contains(value)) return true;
    const std::vector<Op>& users = users_[value];
    if (users.size() != 1) return false;
    return isWrittenInParts(users[0]) ||
           (users[0].primitive() == Primitive::kReshape && isOnlyStored(users[0].result()));
  }

  bool canFollow(Op op, const std::unordered_map<Value, size_t>& unread) {
    if (rootOf_.contains(op)) return false;
    // All that an epilogue holds must be at one position, so a view may leave nothing behind.
    if (isView(op) && (unread.size() > 1 || unread.begin()->second > 1)) return false;
    if (op.primitive() == Primitive::kReshape) return true;
    if (op.primitive() == Primitive::kTranspose) {
      const bool keepsRows = op.integers("permutation").back() == op.result().rank() - 1;
      return keepsRows || isOnlyStored(op.result());
    }
    return isElementwise(op.primitive()) && op.result().shape() == unread.begin()->first.shape();
  }

  // The longest run of readers that leaves only its last result to anything else.
  std::vector<Op> findEpilogue(Op root) {
    std::vector<Op> taken;
    size_t best = 0;
    std::unordered_map<Value, size_t> unread;  // how many readers each value still has
    std::set<size_t> waiting;
    const auto open = [&](Value value) {
      unread[value] = users_[value].size() + (outputs_.contains(value) ? 1 : 0);
      for (const Op user : users_[value]) waiting.insert(order_.at(user));
    };
    open(root.result());
    while (!waiting.empty() && taken.size() < kLongestEpilogue) {
      const Op op = ops_[waiting.extract(waiting.begin()).value()];
      if (!canFollow(op, unread) || staysOutOf(root, op)) break;
      const Values operands = op.operands();
      for (const Value operand : std::unordered_set(operands.begin(), operands.end())) {
        if (unread.contains(operand) && --unread[operand] == 0) unread.erase(operand);
      }
      open(op.result());
      taken.push_back(op);
      if (unread.size() == 1) best = taken.size();
    }
    taken.resize(best);
    return taken;
  }

  void takeEpilogue(Op root) {
    const bool writesInPlace =
        root.primitive() == Primitive::kScatter || root.primitive() == Primitive::kSort;
    std::vector<Op> epilogue = writesInPlace ? std::vector<Op>() : findEpilogue(root);
    // What a reader widens as it loads is better stored narrow, and what it reshapes as it is.
    while (!epilogue.empty() && !isOnlyStored(epilogue.back().result()) &&
           isBetterRead(epilogue.back())) {
      epilogue.pop_back();
    }
    rootOf_[root] = root;
    for (const Op op : epilogue) rootOf_[op] = root;
    for (const Value exit : (epilogue.empty() ? root : epilogue.back()).results())
      stored_.insert(exit);
    epilogues_[root] = std::move(epilogue);
  }

  static bool isBetterRead(Op op) {
    return op.primitive() == Primitive::kReshape ||
           (isDecoding(op) && bitsOf(op.result().element()) > bitsOf(op.operand(0).element()));
  }

  // ---- What else is stored ----

  bool isComputedByReader(Value value, Op root) {
    const Op binary = value.producedBy(Primitive::kBinary);
    if (!policy_.computesInReader || !binary || !isInlined(value) || !isFloat(value.element()) ||
        !isPlainArithmetic(binary) || users_[value].size() != 1) {
      return false;
    }
    for (Value operand : binary.operands()) {
      while (isInlined(operand) && operand.producedBy(Primitive::kReshape))
        operand = operand.producer().operand(0);
      if (isInlined(operand)) return false;
    }
    return policy_.computesInReader(binary, root);
  }

  void limitPrologues(Op root) {
    for (int index = 0; index < root.operandCount(); ++index) {
      const Prologue allowed = policy_.prologue(root, index);
      Value value = root.operand(index);
      for (Value view = value; isInlined(view) && isView(view.producer());
           view = view.producer().operand(0)) {
        if (staysOutOf(root, view.producer())) stored_.insert(view);
      }
      if (allowed == Prologue::kAny || afterDepthwise_.contains(value)) continue;
      if (index == 0 && isComputedByReader(value, root)) continue;
      while (isInlined(value) && (isView(value.producer()) || (allowed == Prologue::kDecoding &&
                                                               isDecoding(value.producer())))) {
        value = value.producer().operand(0);
      }
      if (isInlined(value)) stored_.insert(value);
    }
  }

  // How often an inlined value is computed, and by whom.
  struct Reading {
    Op kernel;
    int path = 0;  // equal numbers mean equal positions, so that one computation serves both
    bool isRepeated = false;
    double count = 0;  // infinite where it is not known
  };

  Reading readingBy(Op user, Value value) {
    const double count =
        isRoot(user) || !isStatic(user.result().shape()) ? INFINITY : typicalCount(user.result());
    if (const auto root = rootOf_.find(user); root != rootOf_.end()) {
      const bool broadcasts = !isRoot(user) && typicalCount(user.result()) > typicalCount(value);
      return {root->second, isRoot(user) ? ++paths_ : 0, broadcasts, count};
    }
    Reading reading =
        stored_.contains(user.result()) ? Reading{user, 0, false, count} : readings_[user];
    if (!isElementwise(user.primitive())) reading.path = ++paths_;
    const bool onlyAddsElements =
        user.primitive() == Primitive::kConcat || user.primitive() == Primitive::kPad;
    reading.isRepeated |= !onlyAddsElements && typicalCount(user.result()) > typicalCount(value);
    return reading;
  }

  static bool isCheap(Op op) {
    const bool narrows = bitsOf(op.result().element()) < bitsOf(op.operand(0).element());
    return isView(op) || op.primitive() == Primitive::kPad || (isDecoding(op) && !narrows);
  }

  // The small values that take only a few plain operations to compute from memory, and how many.
  std::unordered_map<Value, int> findPlainValues() const {
    constexpr int kMostOperations = 6;
    std::unordered_map<Value, int> plain;
    for (const Op op : ops_) {
      const bool isPlain = isPlainArithmetic(op) || op.primitive() == Primitive::kCast;
      if (!isInlined(op.result()) || !isSmall(op.result()) || !(isPlain || isView(op))) continue;
      int count = isPlain ? 1 : 0;
      for (const Value operand : op.operands()) {
        if (isInlined(operand))
          count += plain.contains(operand) ? plain[operand] : kMostOperations + 1;
      }
      if (count <= kMostOperations) plain[op.result()] = count;
    }
    return plain;
  }

  void storeWhatWouldBeRepeated() {
    const std::unordered_map<Value, int> plain = findPlainValues();
    for (auto next = ops_.rbegin(); next != ops_.rend(); ++next) {
      const Op op = *next;
      const Value value = op.result();
      if (!isInlined(value)) continue;
      std::optional<Reading> all;
      for (const Op user : users_[value]) {
        const Reading one = readingBy(user, value);
        if (!all) all = Reading{one.kernel, one.path};
        all->count += one.count;
        all->isRepeated |= one.isRepeated || one.kernel != all->kernel || one.path != all->path;
      }
      readings_[op] = all.value_or(Reading());
      const bool isAffordable = plain.contains(value) && readings_[op].count <= kMostRecomputations;
      if (readings_[op].isRepeated && !isCheap(op) && !isAffordable) stored_.insert(value);
    }
  }

  void storeWhatIsTooLong() {
    // A branch on the position may generate its operands several times.
    constexpr int64_t kCopiesPerBranch = 4;
    std::unordered_map<Value, int64_t> sizes;
    for (const Op op : ops_) {
      if (!isInlined(op.result())) continue;
      const bool branches = !isView(op) && !isElementwise(op.primitive());
      int64_t size = 1;
      for (const Value operand : op.operands())
        size += sizes[operand] * (branches ? kCopiesPerBranch : 1);
      // A root's kernel may rely on finding the dequantize of its operand.
      if (size > kLargestExpression * (isView(op) || isDecoding(op) ? 2 : 1)) {
        stored_.insert(op.result());
      } else {
        sizes[op.result()] = size;
      }
    }
  }

  // ---- Groups ----

  struct Place {
    Value buffer;
    Shape origin;
  };

  struct Part {
    Dim start;
    bool isRepeated = false;
  };

  // Found for all of a concat's parts at once, since there may be thousands.
  const Part& partOf(Op concat, Value value) {
    std::unordered_map<Value, Part>& parts = parts_[concat];
    if (parts.empty()) {
      Dim start = 0;
      for (const Value part : concat.operands()) {
        const auto [entry, isNew] = parts.emplace(part, Part{start});
        entry->second.isRepeated = !isNew;
        start = start + part.dim(concat.integer("axis"));
      }
    }
    return parts.at(value);
  }

  // The concat that a stored value goes straight into, if nothing else needs it.
  Op concatTaking(Value value) {
    const std::vector<Op>& users = users_[value];
    if (outputs_.contains(value) || users.size() != 1 || !isWrittenInParts(users[0])) return {};
    const Op producer = value.producer();
    if (!contains(producer) || !stored_.contains(value)) return {};
    if (producer.primitive() == Primitive::kSort || producer.primitive() == Primitive::kScatter)
      return {};
    return partOf(users[0], value).isRepeated ? Op() : users[0];
  }

  Place placeOf(Value value) {
    const Op concat = concatTaking(value);
    if (!concat) return {value, Shape(value.rank())};
    Place place = placeOf(concat.result());
    Dim& start = place.origin[concat.integer("axis")];
    start = start + partOf(concat, value).start;
    return place;
  }

  void collect(Group& group, Value value) {
    const Op op = value.producer();
    if (isInlined(value)) {
      if (group.inlined.insert(op).second) include(group, op);
    } else if ((!group.root || !rootOf_.contains(op) || rootOf_.at(op) != group.root) &&
               std::ranges::find(group.inputs, value) == group.inputs.end()) {
      group.inputs.push_back(value);
    }
  }

  void include(Group& group, Op op) {
    group.ops.push_back(op);
    const Values operands = op.operands();
    const size_t first = op.primitive() == Primitive::kScatter ? 1 : 0;
    for (const Value operand : std::span(operands).subspan(first)) collect(group, operand);
  }

  void add(Group group, Place place) {
    group.destination = place.buffer;
    group.origin = std::move(place.origin);
    if (const Op concat = concatTaking(group.exit)) group.ops.push_back(concat);
    std::ranges::sort(group.ops, {}, [&](Op op) { return order_.at(op); });
    if (group.exit.type().count() != 0) fusion_.groups.push_back(std::move(group));
  }

  void addCopy(Value value, Place place, Op onBehalfOf) {
    Group group{.exit = value, .ops = {onBehalfOf}};
    collect(group, value);
    add(std::move(group), std::move(place));
  }

  void addRootGroup(Op root, Value exit) {
    if (root.primitive() == Primitive::kScatter) addCopy(root.operand(0), placeOf(exit), root);
    Group group{.root = root, .epilogue = epilogues_.at(root), .exit = exit};
    include(group, root);
    for (const Op op : group.epilogue) include(group, op);
    add(std::move(group), placeOf(exit));
  }

  void addGroupsEndingAt(Op op) {
    const Value value = op.result();
    if (!stored_.contains(value)) return;
    if (rootOf_.contains(op)) return addRootGroup(rootOf_.at(op), value);
    if (isWrittenInParts(op)) {
      const Values parts = op.operands();
      Place place = placeOf(value);
      Dim& start = place.origin[op.integer("axis")];
      for (const Value part : parts) {
        if (!concatTaking(part)) addCopy(part, place, op);
        start = start + part.dim(op.integer("axis"));
      }
    } else if (op.primitive() == Primitive::kReshape && !isInlined(op.operand(0)) &&
               !concatTaking(value)) {
      fusion_.aliases.push_back({value, op.operand(0)});
    } else {
      Group group{.inlined = {op}, .exit = value};
      include(group, op);
      add(std::move(group), placeOf(value));
    }
  }

  const std::vector<Op>& ops_;
  const FusionPolicy& policy_;
  const std::unordered_set<Value> outputs_;
  std::unordered_set<Value> stored_;
  std::unordered_set<Op> inlinedDepthwise_;
  std::unordered_set<Op> chosenAmongParts_;   // concats that are not small
  std::unordered_set<Value> afterDepthwise_;  // the operands by which roots read those
  std::unordered_map<Op, size_t> order_;
  std::unordered_map<Value, std::vector<Op>> users_;
  std::unordered_map<Op, Op> rootOf_;  // for roots and their epilogues
  std::unordered_map<Op, std::vector<Op>> epilogues_;
  std::unordered_map<Op, Reading> readings_;
  std::unordered_map<Op, std::unordered_map<Value, Part>> parts_;
  int paths_ = 0;
  Fusion fusion_;
};

}  // namespace

Fusion fuse(const Partition& partition, const FusionPolicy& policy) {
  return Fuser(partition, policy).run();
}

}  // namespace partita
