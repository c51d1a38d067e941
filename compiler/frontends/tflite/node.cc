#include "compiler/frontends/tflite/node.h"

#include <cmath>

#include "compiler/frontends/model_inputs.h"
#include "compiler/frontends/tflite/blockwise.h"

namespace partita::tflite {
namespace {

// Two per axis is the most that any operator takes, except SPLIT_V, which has one per output.
constexpr int64_t kMostSizes = 4096;

struct Range {
  double low = -HUGE_VAL, high = HUGE_VAL;
};

std::optional<Range> rangeOf(schema::Activation activation) {
  switch (activation) {
    case schema::Activation::NONE: return Range();
    case schema::Activation::RELU: return Range{0};
    case schema::Activation::RELU_N1_TO_1: return Range{-1, 1};
    case schema::Activation::RELU6: return Range{0, 6};
    default: return std::nullopt;
  }
}

Value clampTo(Value x, const Range& range) {
  if (std::isfinite(range.low)) x = maximum(x, range.low);
  return std::isfinite(range.high) ? minimum(x, range.high) : x;
}

Range withoutImpliedBounds(Range range, const schema::Tensor& tensor) {
  const Quantization quantization = quantizationOf(tensor);
  if (quantization.scales.size() != 1) return range;
  const auto storedFor = [&](double real) {
    return std::round(real / quantization.scales[0]) + double(quantization.zeroPoints[0]);
  };
  if (storedFor(range.low) <= double(lowestOf(elementOf(tensor)))) range.low = -HUGE_VAL;
  if (storedFor(range.high) >= double(highestOf(elementOf(tensor)))) range.high = HUGE_VAL;
  return range;
}

}  // namespace

bool Node::has(int input) const {
  *lastAsked_ = std::max(*lastAsked_, input);
  return input < inputCount() && op_->inputs()->Get(input) != kAbsent;
}

const schema::Tensor& Node::input(int index) const {
  if (!has(index)) malformed("input {} is missing", index);
  return importer_->file().tensor(frame_->subgraph, op_->inputs()->Get(index));
}

const schema::Tensor& Node::output(int index) const {
  if (index >= outputCount()) malformed("output {} is missing", index);
  return importer_->file().tensor(frame_->subgraph, op_->outputs()->Get(index));
}

Slot Node::slot(int input) const {
  if (!has(input)) malformed("input {} is missing", input);
  return importer_->lookUp(*frame_, op_->inputs()->Get(input));
}

Slots Node::slots(int first) const {
  Slots result;
  for (int input = first; input < inputCount(); ++input) result.push_back(slot(input));
  return result;
}

Value Node::stored(int input) const {
  const Slot found = slot(input);
  if (found.imaginary && complexPart_ != nullptr) return found.*complexPart_;
  if (!found.value || found.imaginary) {
    fail(ErrorCode::kUnsupported, "input {} is of type {}, which is not supported here", input,
         describe(this->input(input).element()));
  }
  return found.value;
}

Value Node::real(int input) const {
  const schema::BlockwiseQuantization* blocks = blocksOf(this->input(input));
  if (blocks == nullptr) return dequantized(stored(input), quantizationOf(this->input(input)));
  const auto parameter = [&](int tensor) {
    const Value value = importer_->lookUp(*frame_, tensor).value;
    if (!value) malformed("the parameters of input {}'s blocks are not numbers", input);
    return value;
  };
  Value scales = parameter(blocks->scales());
  const bool hasZeros = hasZeroPoints(importer_->file(), frame_->subgraph, this->input(input));
  const Value zeros = hasZeros ? parameter(blocks->zero_points()) : Value();
  // LiteRT leaves a layer whose zero points were never set to XNNPACK, whose scales are bfloat16.
  if (!hasZeros && blocks->zero_points() == 0 && scales.element() == DType::kF16 &&
      importer_->file().builtinOf(*op_) == schema::Builtin::FULLY_CONNECTED) {
    scales = constant(graph(), requireConstant(cast(scales, DType::kBF16), "the scales"));
  }
  return dequantizedBlocks(stored(input), scales, zeros, *blocks);
}

Value Node::real(int input, int rank) const {
  const Value value = real(input);
  if (value.rank() != rank) {
    malformed("input {} must have rank {}, but is {}", input, rank, describe(value.shape()));
  }
  return value;
}

Value Node::storedZero(int input) const {
  const Quantization quantization = quantizationOf(this->input(input));
  return scalar(graph(), stored(input).element(),
                quantization ? static_cast<double>(quantization.zeroPoints[0]) : 0);
}

Ints Node::integers(int input, std::string_view role) const {
  const Value value = stored(input);
  requireElement(isInteger(value.element()), role, value);
  if (value.type().count().typical() > kMostSizes) malformed("there are too many of {}", role);
  return requireConstant(value, role).toIntegers();
}

int64_t Node::integer(int input, std::string_view role) const {
  const Ints values = integers(input, role);
  if (values.size() != 1) malformed("{} must be one number, but is {}", role, values.size());
  return values[0];
}

Shape Node::sizes(int input, int64_t least) const {
  const Value value = stored(input);
  requireElement(isInteger(value.element()), "a size", value);
  const int64_t count = requireStatic(graph(), {value.type().count()}, "the number of sizes")[0];
  if (count > kMostSizes) malformed("input {} holds {} sizes, which is too many", input, count);
  if (const std::optional<Shape> known = value.asDims()) {
    for (const Dim& size : *known) {
      if (least == Bounds::kLowest) break;
      guard(graph(), size - least,
            fmt::format("input {} holds {{}}, which is below {}", input, least), {size});
    }
    return *known;
  }
  const Value list = reshape(value, {count});
  const Bounds bounds{std::max(least, -Symbol::kLargest - 1), Symbol::kLargest};
  Shape result;
  for (int64_t i = 0; i < count; ++i) result.push_back(bindDim(sliceAxis(list, 0, i, 1), bounds));
  return result;
}

Dim Node::size(int input) const {
  const Shape values = sizes(input);
  if (values.size() != 1) malformed("input {} must be one number, but is {}", input, values.size());
  return values[0];
}

void Node::update(int input, Value value) const {
  const schema::Tensor& tensor = this->input(input);
  if (!tensor.is_variable()) return;
  Variables& variables = importer_->variables();
  variables.write(variables.ofTensor(frame_->subgraph, op_->inputs()->Get(input)),
                  storedAs(tensor, value));
}

Node Node::onComplexPart(Value Slot::* part) const {
  Node node = *this;
  node.complexPart_ = part;
  return node;
}

void Node::refuseSurplusInputs() const {
  for (int input = *lastAsked_ + 1; input < inputCount(); ++input) {
    if (has(input)) fail(ErrorCode::kUnsupported, "Partita does not support its input {}", input);
  }
}

Value activate(Value x, schema::Activation activation) {
  if (const std::optional<Range> range = rangeOf(activation)) return clampTo(x, *range);
  if (activation == schema::Activation::TANH) return tanh(x);
  if (activation == schema::Activation::SIGN_BIT) return cast(x < 0, x.element());
  malformed("there is no fused activation {}", static_cast<int>(activation));
}

Value activateOutput(const Node& node, Value x, schema::Activation activation) {
  const std::optional<Range> range = rangeOf(activation);
  if (!range) return activate(x, activation);
  return clampTo(x, withoutImpliedBounds(*range, node.output()));
}

Value activateStoredOutput(const Node& node, Value stored, schema::Activation activation) {
  const Value real = dequantized(stored, quantizationOf(node.output()));
  const Value result = activateOutput(node, real, activation);
  return result == real ? stored : result;
}

}  // namespace partita::tflite
