// A node as its operator's function sees it.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/frontends/model_inputs.h"
#include "compiler/frontends/onnx/messages.h"
#include "compiler/ir/expressions.h"

namespace partita::onnx {

class Scope;

// The bounds of a dimension that is a position or an amount, and so may be negative.
inline constexpr Bounds kPositions{-Symbol::kLargest, Symbol::kLargest};

inline constexpr int64_t kLongestSequence = 1 << 14;

// A sequence whose tensors differ in sizes that only the run knows, as does their number.
struct UnevenStack {
  // The tensors along axis 0, each padded at its ends to the largest sizes.
  Value padded;
  // By axis of a tensor: an int64 vector of each one's size, or null where all are alike.
  Values sizes;
};

// What a name stands for. Sequences and optionals exist only while importing: an optional is its
// content, or holds no member.
struct Item {
  Value tensor;
  std::optional<Values> sequence;
  // A sequence of like tensors, along axis 0. Only the run need know how many there are.
  Value stack;
  std::optional<UnevenStack> uneven;
};
using Items = std::vector<Item>;

Items asItems(const Values& tensors);
// Throws unless each is a tensor.
Values asTensors(const Items& items);
// A sequence in its other form. Null if it is empty, or its tensors differ in type or shape.
Value asStack(const Item& sequence);
// `position` is an integer scalar.
Value tensorAt(const UnevenStack& sequence, Value position, Scope& scope);

template <class... Arguments>
[[noreturn]] void invalid(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  fail(ErrorCode::kInvalidFile, format, std::forward<Arguments>(arguments)...);
}

template <class... Arguments>
[[noreturn]] void unsupported(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  fail(ErrorCode::kUnsupported, format, std::forward<Arguments>(arguments)...);
}

// An accessor with no fallback throws if what it reads is missing or of another kind. Each but
// `has` records what it reads, and a node that sets anything else is refused: see unread.h.
class Node {
 public:
  Node(const NodeProto& proto, Scope& scope);

  const NodeProto& proto() const { return proto_; }
  Scope& scope() const { return scope_; }
  Graph& graph() const;
  // The version of the node's own domain.
  int64_t opset() const;

  int inputCount() const { return static_cast<int>(items_.size()); }
  bool has(int index) const;
  Value input(int index) const;
  // The same, for an input that must have that rank.
  Value input(int index, int rank) const;
  // Null if left out.
  Value optionalInput(int index) const { return has(index) ? input(index) : Value(); }
  // An input with one element, as a scalar.
  Value scalarInput(int index) const;
  Values inputs() const { return asTensors(items()); }
  // Empty if left out.
  Item item(int index) const;
  const Items& items() const;
  // Its length must be known at compile time.
  Values sequence(int index) const;
  // An input that must be known at compile time. `role` is such as "the axes".
  Ints constantIntegers(int index, std::string_view role) const;
  int64_t constantInteger(int index, std::string_view role) const;
  // The elements of an integer input, of which only the number must be known at compile time.
  std::vector<Dim> dims(int index, Bounds bounds = {0, Symbol::kLargest}) const;
  Dim dim(int index, Bounds bounds = {0, Symbol::kLargest}) const;

  int outputCount() const { return static_cast<int>(proto_.outputs.size()); }
  bool wants(int index) const { return index < outputCount() && !proto_.outputs[index].empty(); }

  const AttributeProto* find(std::string_view name) const;
  bool has(std::string_view name) const { return resolved(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::string_view text(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  // The position in `choices` of a text attribute. The first is the default.
  int choice(std::string_view name, const Names& choices) const;
  DType element(std::string_view name, std::optional<DType> fallback = {}) const;
  Constant tensor(std::string_view name) const;
  const GraphProto& subgraph(std::string_view name) const;
  // A missing list is empty.
  Ints integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  Names texts(std::string_view name) const;
  // A list that was an attribute before the opset `since`, and is input `index` from then on.
  Ints integersOrInput(std::string_view name, int64_t since, int index) const;

  bool wasRead(int index) const { return readInputs_[index]; }
  bool wasRead(std::string_view name) const;

 private:
  const AttributeProto* resolved(std::string_view name) const;

  const NodeProto& proto_;
  Scope& scope_;
  Items items_;
  mutable std::vector<bool> readInputs_;
  mutable std::vector<const AttributeProto*> readAttributes_;
};

// An int64 vector.
Value dimsVector(Graph& graph, const std::vector<Dim>& values);
// The axes from `first` up to, and not including, `end`.
Ints axesBetween(int64_t first, int64_t end);
// Shapes a vector or scalar to broadcast along one axis of a tensor of that rank.
Value alongAxis(Value vector, int64_t axis, int rank);
// float32 for 16-bit floats, in which sums and squares overflow early; otherwise x itself.
Value widened(Value x);

}  // namespace partita::onnx
