#include "compiler/frontends/onnx/node.h"

#include <fmt/ranges.h>

#include <numeric>

#include "compiler/frontends/onnx/scope.h"

namespace partita::onnx {
namespace {

template <class Element>
Element single(const AttributeProto* attribute, std::vector<Element> AttributeProto::* list,
               std::string_view name, std::string_view kind, std::optional<Element> fallback) {
  if (attribute == nullptr && fallback) return *fallback;
  if (attribute == nullptr) invalid("the attribute '{}' is missing", name);
  if ((attribute->*list).size() != 1) invalid("the attribute '{}' must be {}", name, kind);
  return (attribute->*list).front();
}

template <class Element>
std::vector<Element> listed(const AttributeProto* attribute,
                            std::vector<Element> AttributeProto::* list, std::string_view kind) {
  if (attribute == nullptr) return {};
  const size_t entries =
      attribute->integers.size() + attribute->reals.size() + attribute->texts.size();
  if ((attribute->*list).size() != entries || attribute->tensor || attribute->graph) {
    invalid("the attribute '{}' must be a list of {}", attribute->name, kind);
  }
  return attribute->*list;
}

}  // namespace

Items asItems(const Values& tensors) {
  Items items;
  for (const Value tensor : tensors) items.push_back({tensor});
  return items;
}

Values asTensors(const Items& items) {
  Values tensors;
  for (const Item& item : items) {
    if (!item.tensor) invalid("value {} must be a tensor", tensors.size());
    tensors.push_back(item.tensor);
  }
  return tensors;
}

Value asStack(const Item& sequence) {
  if (!sequence.sequence || sequence.sequence->empty()) return sequence.stack;
  Values rows;
  for (const Value tensor : *sequence.sequence) {
    if (tensor.type() != sequence.sequence->front().type()) return {};
    rows.push_back(unsqueeze(tensor, {0}));
  }
  return concat(rows, 0);
}

Value tensorAt(const UnevenStack& sequence, Value position, Scope& scope) {
  Value tensor = gather(sequence.padded, position, 0);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (!sequence.sizes[axis]) continue;
    const Dim size =
        scope.dimsOf(gather(sequence.sizes[axis], position, 0), {0, Symbol::kLargest}).front();
    tensor = sliceAxis(tensor, axis, 0, size);
  }
  return tensor;
}

Node::Node(const NodeProto& proto, Scope& scope)
    : proto_(proto), scope_(scope), readInputs_(proto.inputs.size()) {
  for (const std::string_view name : proto.inputs) {
    items_.push_back(name.empty() ? Item() : scope.lookUp(name));
  }
}

Graph& Node::graph() const { return scope_.graph(); }
int64_t Node::opset() const { return scope_.opset(proto_.domain); }

bool Node::has(int index) const {
  if (index >= inputCount()) return false;
  const Item& given = items_[index];
  return given.tensor || given.sequence || given.stack || given.uneven;
}

Item Node::item(int index) const {
  if (!has(index)) return {};
  readInputs_[index] = true;
  return items_[index];
}

const Items& Node::items() const {
  readInputs_.assign(items_.size(), true);
  return items_;
}

Value Node::input(int index) const {
  if (!has(index)) invalid("input {} is missing", index);
  if (!items_[index].tensor) invalid("input '{}' must be a tensor", proto_.inputs[index]);
  return item(index).tensor;
}

Value Node::input(int index, int rank) const {
  const Value x = input(index);
  if (x.rank() != rank) {
    invalid("input '{}' must have {} axes, but has the shape {}", proto_.inputs[index], rank,
            describe(x.shape()));
  }
  return x;
}

Value Node::scalarInput(int index) const {
  const Value x = input(index);
  if (isStatic(x.shape()) && x.type().count() != 1) {
    invalid("input '{}' must be one value, but has the shape {}", proto_.inputs[index],
            describe(x.shape()));
  }
  return reshape(x, {});
}

Values Node::sequence(int index) const {
  if (!has(index) || items_[index].tensor) invalid("input {} must be a sequence", index);
  const Item given = item(index);
  if (given.sequence) return *given.sequence;
  const Value stack = given.uneven ? given.uneven->padded : given.stack;
  const int64_t length = requireStatic(graph(), {stack.dim(0)}, "the length of a sequence")[0];
  if (length > kLongestSequence) {
    fail(ErrorCode::kResourceExhausted, "a sequence is past the limit of {} tensors",
         kLongestSequence);
  }
  Values tensors;
  for (int64_t i = 0; i < length; ++i) {
    tensors.push_back(given.uneven ? tensorAt(*given.uneven, dimValue(graph(), i), scope_)
                                   : squeeze(sliceAxis(stack, 0, i, 1), {0}));
  }
  return tensors;
}

Ints Node::constantIntegers(int index, std::string_view role) const {
  if (input(index).type().count() == 0) return {};
  return requireConstant(input(index), role).toIntegers();
}

int64_t Node::constantInteger(int index, std::string_view role) const {
  return requireConstant(scalarInput(index), role).toIntegers().front();
}

std::vector<Dim> Node::dims(int index, Bounds bounds) const {
  return scope_.dimsOf(input(index), bounds);
}

Dim Node::dim(int index, Bounds bounds) const {
  return scope_.dimsOf(scalarInput(index), bounds).front();
}

const AttributeProto* Node::resolved(std::string_view name) const {
  const auto found = std::ranges::find(proto_.attributes, name, &AttributeProto::name);
  if (found == proto_.attributes.end()) return nullptr;
  return found->reference.empty() ? &*found : scope_.callersAttribute(found->reference);
}

const AttributeProto* Node::find(std::string_view name) const {
  const AttributeProto* attribute = resolved(name);
  if (attribute != nullptr && !wasRead(name)) readAttributes_.push_back(attribute);
  return attribute;
}

bool Node::wasRead(std::string_view name) const {
  return std::ranges::count(readAttributes_, resolved(name)) > 0;
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return single(find(name), &AttributeProto::integers, name, "an integer", fallback);
}

bool Node::flag(std::string_view name, bool fallback) const { return integer(name, fallback) != 0; }

double Node::real(std::string_view name, std::optional<double> fallback) const {
  return single(find(name), &AttributeProto::reals, name, "a float", fallback);
}

std::string_view Node::text(std::string_view name, std::optional<std::string_view> fallback) const {
  return single(find(name), &AttributeProto::texts, name, "a string", fallback);
}

int Node::choice(std::string_view name, const Names& choices) const {
  const auto found = std::ranges::find(choices, text(name, choices.front()));
  if (found == choices.end()) {
    invalid("the attribute '{}' is '{}', but must be one of {}", name, text(name),
            fmt::join(choices, ", "));
  }
  return static_cast<int>(found - choices.begin());
}

DType Node::element(std::string_view name, std::optional<DType> fallback) const {
  return fallback && integer(name, 0) == 0 ? *fallback : elementType(integer(name));
}

Constant Node::tensor(std::string_view name) const {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr || !attribute->tensor) {
    invalid("the attribute '{}' must be a tensor", name);
  }
  return scope_.model().tensors.read(*attribute->tensor);
}

const GraphProto& Node::subgraph(std::string_view name) const {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr || !attribute->graph)
    invalid("the attribute '{}' must be a graph", name);
  return *attribute->graph;
}

Ints Node::integers(std::string_view name) const {
  return listed(find(name), &AttributeProto::integers, "integers");
}

std::vector<double> Node::reals(std::string_view name) const {
  return listed(find(name), &AttributeProto::reals, "floats");
}

Names Node::texts(std::string_view name) const {
  return listed(find(name), &AttributeProto::texts, "strings");
}

Ints Node::integersOrInput(std::string_view name, int64_t since, int index) const {
  if (opset() < since || !has(index)) return integers(name);
  return constantIntegers(index, fmt::format("the {}", name));
}

Value dimsVector(Graph& graph, const std::vector<Dim>& values) {
  return dims(graph, values, {std::ssize(values)});
}

Ints axesBetween(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value alongAxis(Value vector, int64_t axis, int rank) {
  if (vector.type().count() == 1) return reshape(vector, {});
  Shape shape(rank, 1);
  shape[normalizeAxis(axis, rank)] = vector.type().count();
  return reshape(vector, shape);
}

Value widened(Value x) {
  return isFloat(x.element()) && bitsOf(x.element()) < 32 ? cast(x, DType::kF32) : x;
}

}  // namespace partita::onnx
