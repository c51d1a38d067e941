#include "compiler/frontends/onnx/operators/activations.h"

#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

constexpr double kSeluAlpha = 1.67326319217681884765625;
constexpr double kSeluGamma = 1.05070102214813232421875;

Value leakyRelu(Value x, Operand slope) { return where(x < 0, x * slope, x); }
Value elu(Value x, double alpha) { return where(x < 0, alpha * unary(Unary::kExpm1, x), x); }
Value thresholdedRelu(Value x, double alpha) { return where(x > alpha, x, 0); }
Value hardSigmoid(Value x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }
Value hardSwish(Value x) { return x * hardSigmoid(x, 1.0 / 6, 0.5); }
Value softplus(Value x) { return relu(x) + unary(Unary::kLog1p, exp(-abs(x))); }
Value softsign(Value x) { return x / (1 + abs(x)); }

Value prelu(const Node& node) {
  const Value x = node.input(0);
  const Value slope = node.input(1);
  const bool isPerChannel = node.opset() < 7 && slope.rank() == 1 && x.rank() > 1;
  return leakyRelu(x, isPerChannel ? alongAxis(slope, 1, x.rank()) : slope);
}

Value selu(const Node& node) {
  return node.real("gamma", kSeluGamma) * elu(node.input(0), node.real("alpha", kSeluAlpha));
}

Value celu(const Node& node) {
  const double alpha = node.real("alpha", 1);
  const Value x = node.input(0);
  return relu(x) + minimum(alpha * unary(Unary::kExpm1, x / alpha), 0);
}

Value gelu(const Node& node, Value x) {
  const bool approximate = node.choice("approximate", {"none", "tanh"}) == 1;
  return unary(approximate ? Unary::kGeluTanh : Unary::kGelu, x);
}

Value swish(const Node& node, Value x) {
  const double alpha = node.real("alpha", 1);
  return x * sigmoid(alpha == 1 ? x : x * alpha);
}

template <Value (*kActivation)(const Node&, Value)>
Value gatedLinearUnit(const Node& node) {
  const Value gate = node.input(0);
  return cast(kActivation(node, widened(gate)) * widened(node.input(1, gate.rank())),
              gate.element());
}

Value shrink(const Node& node) {
  const Value x = node.input(0);
  const Value real = isFloat(x.element()) ? x : cast(x, DType::kF64);
  const double limit = node.real("lambd", 0.5);
  const double bias = node.real("bias", 0);
  return cast(where(real < -limit, real + bias, where(real > limit, real - bias, 0)), x.element());
}

Value clip(const Node& node) {
  Value x = node.input(0);
  if (node.has("min")) x = maximum(x, node.real("min"));
  if (node.has("max")) x = minimum(x, node.real("max"));
  if (node.has(1)) x = maximum(x, node.scalarInput(1));
  if (node.has(2)) x = minimum(x, node.scalarInput(2));
  return x;
}

// Before opset 13 these work on `axis` and all later axes together.
Value overSoftmaxAxis(const Node& node, const std::function<Value(Value, int)>& function) {
  const Value x = node.input(0);
  const int axis =
      normalizeAxis(node.integer("axis", node.opset() < 13 && x.rank() > 1 ? 1 : -1), x.rank());
  if (node.opset() >= 13) return function(x, axis);
  Shape merged(x.shape().begin(), x.shape().begin() + axis);
  merged.push_back(product(std::span(x.shape()).subspan(axis)));
  return reshape(function(reshape(x, merged), axis), x.shape());
}

template <bool kLog>
Value softmaxOf(const Node& node) {
  return overSoftmaxAxis(node, [](Value x, int axis) { return softmax(x, axis, kLog); });
}

Value hardmax(const Node& node) {
  return overSoftmaxAxis(node, [](Value x, int axis) {
    const Value positions = iota(x.graph(), DType::kI64, x.shape(), axis);
    return cast(equal(positions, argReduce(Combiner::kMax, x, axis)), x.element());
  });
}

double takeFirst(std::span<const double>& list, double fallback) {
  if (list.empty()) return fallback;
  return std::exchange(list, list.subspan(1)).front();
}

}  // namespace

Activation namedActivation(std::string_view name, std::span<const double>& alphas,
                           std::span<const double>& betas) {
  const auto is = [name](std::string_view other) {
    return std::ranges::equal(name, other, [](unsigned char a, unsigned char b) {
      return std::tolower(a) == std::tolower(b);
    });
  };
  if (is("Relu")) return [](Value x) { return relu(x); };
  if (is("Tanh")) return [](Value x) { return tanh(x); };
  if (is("Sigmoid")) return [](Value x) { return sigmoid(x); };
  if (is("Softsign")) return softsign;
  if (is("Softplus")) return softplus;
  if (is("HardSwish")) return hardSwish;
  if (is("Selu")) {
    return [a = takeFirst(alphas, kSeluAlpha), gamma = takeFirst(betas, kSeluGamma)](Value x) {
      return gamma * elu(x, a);
    };
  }
  if (is("Elu")) return [a = takeFirst(alphas, 1)](Value x) { return elu(x, a); };
  if (is("LeakyRelu")) return [a = takeFirst(alphas, 0.01)](Value x) { return leakyRelu(x, a); };
  if (is("ThresholdedRelu")) {
    return [a = takeFirst(alphas, 1)](Value x) { return thresholdedRelu(x, a); };
  }
  const bool isHard = is("HardSigmoid");
  const double a = takeFirst(alphas, isHard ? 0.2 : 1);
  const double b = takeFirst(betas, isHard ? 0.5 : 0);
  if (isHard) return [=](Value x) { return hardSigmoid(x, a, b); };
  if (is("Affine")) return [=](Value x) { return a * x + b; };
  if (is("ScaledTanh")) return [=](Value x) { return a * tanh(b * x); };
  if (is("ParametricSoftplus")) return [=](Value x) { return a * softplus(b * x); };
  if (is("Clip")) return [=](Value x) { return clamp(x, a, b); };
  invalid("'{}' is not an activation", name);
}

Operators activationOperators() {
  return {
      {"Celu", celu},
      {"Clip", clip},
      {"Elu", [](const Node& node) { return elu(node.input(0), node.real("alpha", 1)); }},
      {"GeGLU", gatedLinearUnit<gelu>},
      {"Gelu", [](const Node& node) { return gelu(node, node.input(0)); }},
      {"HardSigmoid",
       [](const Node& node) {
         return hardSigmoid(node.input(0), node.real("alpha", 0.2), node.real("beta", 0.5));
       }},
      {"HardSwish", [](const Node& node) { return hardSwish(node.input(0)); }},
      {"Hardmax", hardmax},
      {"LeakyRelu",
       [](const Node& node) { return leakyRelu(node.input(0), node.real("alpha", 0.01)); }},
      {"LogSoftmax", softmaxOf<true>},
      {"Mish", [](const Node& node) { return node.input(0) * tanh(softplus(node.input(0))); }},
      {"PRelu", prelu},
      {"Relu", [](const Node& node) { return relu(node.input(0)); }},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", [](const Node& node) { return sigmoid(node.input(0)); }},
      {"Softmax", softmaxOf<false>},
      {"Softplus", [](const Node& node) { return softplus(node.input(0)); }},
      {"Softsign", [](const Node& node) { return softsign(node.input(0)); }},
      {"SwiGLU", gatedLinearUnit<swish>},
      {"Swish", [](const Node& node) { return swish(node, node.input(0)); }},
      {"Tanh", [](const Node& node) { return tanh(node.input(0)); }},
      {"ThresholdedRelu",
       [](const Node& node) { return thresholdedRelu(node.input(0), node.real("alpha", 1)); }},
  };
}

}  // namespace partita::onnx
