// The operators of ai.onnx.ml that prepare features.
#include <numeric>

#include "compiler/frontends/composites/lookup.h"
#include "compiler/frontends/onnx/operators/ml_models.h"
#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

Value scaler(const Node& node) {
  const Value given = node.input(0);
  Value x = given.element() == DType::kF64 ? given : cast(given, DType::kF32);
  if (node.has("offset")) x = x - realVector(node.graph(), x.element(), node.reals("offset"));
  if (node.has("scale")) x = x * realVector(node.graph(), x.element(), node.reals("scale"));
  return cast(x, DType::kF32);
}

Value normalizer(const Node& node) {
  const Value x = cast(node.input(0), DType::kF32);
  const int kind = node.choice("norm", {"MAX", "L1", "L2"});
  const Value size = kind == 0   ? reduce(Combiner::kMax, x, {-1})
                     : kind == 1 ? reduce(Combiner::kSum, abs(x), {-1})
                                 : sqrt(reduce(Combiner::kSum, x * x, {-1}));
  return x / where(equal(size, 0), 1, size);
}

Value binarizer(const Node& node) {
  const Value x = node.input(0);
  return cast((isFloat(x.element()) ? x : cast(x, DType::kF64)) > node.real("threshold", 0),
              x.element());
}

// Equality under which NaN equals itself.
Value isSame(Value a, Value b) { return equal(a, b) | (notEqual(a, a) & notEqual(b, b)); }

Value imputer(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  if (isFloat(x.element())) {
    const Value isMissing =
        isSame(x, scalar(graph, x.element(), node.real("replaced_value_float", 0)));
    return select(isMissing, realVector(graph, x.element(), node.reals("imputed_value_floats")), x);
  }
  const Value isMissing =
      equal(x, dimValue(graph, node.integer("replaced_value_int64", 0), x.element()));
  return select(isMissing, integerVector(graph, x.element(), node.integers("imputed_value_int64s")),
                x);
}

Value arrayFeatureExtractor(const Node& node) {
  const Value x = node.input(0).rank() == 1 ? unsqueeze(node.input(0), {0}) : node.input(0);
  const Value indices = reshape(node.input(1), {node.input(1).type().count()});
  return gather(x, checkIndices(indices, x.dim(-1)), -1);
}

Value featureVectorizer(const Node& node) {
  const Ints widths = node.integers("inputdimensions");
  if (std::ssize(widths) != node.inputCount()) invalid("it needs one width for each input");
  Values parts;
  for (const int64_t width : widths) {
    if (width < 0) invalid("an input cannot have a width of {}", width);
    Value x = cast(node.input(static_cast<int>(parts.size())), DType::kF32);
    if (x.rank() < 2) x = reshape(x, {1, x.type().count()});
    x = reshape(x, {x.dim(0), product(std::span(x.shape()).subspan(1))});
    const Dim kept = min(x.dim(1), width);
    parts.push_back(pad(sliceAxis(x, 1, 0, kept), {0, 0}, {0, width - kept}));
  }
  return concat(parts, 1);
}

Value oneHotEncoder(const Node& node) {
  Graph& graph = node.graph();
  if (!node.texts("cats_strings").empty()) unsupported("strings are not supported");
  const Ints categories = node.integers("cats_int64s");
  const int64_t count = std::ssize(categories);
  Ints positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  const LookupTable table(graph, categories,
                          Constant::fromIntegers(DType::kI32, {count}, positions));
  const Value position =
      table.find(cast(node.input(0), DType::kI64), scalar(graph, DType::kI32, -1));
  if (!node.flag("zeros", true)) {
    const Value known = unsqueeze(position >= 0, {0});
    const Value allKnown = reduce(Combiner::kMin, known, axesBetween(0, known.rank()));
    guard(graph, bindDim(cast(allKnown, DType::kI64), {0, 1}) - 1,
          "a value is in none of the categories");
  }
  return cast(equal(unsqueeze(position, {-1}), iota(graph, DType::kI32, {count}, 0)), DType::kF32);
}

// `stem` is "keys" or "values".
Constant encoderList(const Node& node, std::string_view stem) {
  const auto named = [stem](std::string_view kind) { return fmt::format("{}_{}", stem, kind); };
  if (node.has(named("tensor"))) return node.tensor(named("tensor"));
  if (node.has(named("floats"))) {
    const std::vector<double> reals = node.reals(named("floats"));
    return Constant::fromReals(DType::kF32, {std::ssize(reals)}, reals);
  }
  if (!node.has(named("int64s"))) unsupported("strings are not supported");
  const Ints integers = node.integers(named("int64s"));
  return Constant::fromIntegers(DType::kI64, {std::ssize(integers)}, integers);
}

// Equal where the numbers are, and for all NaNs.
Value asKeys(Value x) {
  if (!isFloat(x.element())) return cast(x, DType::kI64);
  const Value bits = x.element() == DType::kF64 ? bitcast(x, DType::kI64)
                                                : bitcast(cast(x, DType::kF32), DType::kI32);
  // All ones are the bits of one of the NaNs.
  return cast(where(notEqual(x, x), -1, where(equal(x, 0), 0, bits)), DType::kI64);
}

Value labelEncoder(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  const Constant keys = encoderList(node, "keys");
  const Constant values = encoderList(node, "values");
  if (keys.element() != x.element()) {
    invalid("its keys are {}, but its input is {}", keys.element(), x.element());
  }
  const Value fallback = node.has("default_tensor")
                             ? constant(graph, node.tensor("default_tensor").reshaped({}))
                         : isFloat(values.element())
                             ? scalar(graph, values.element(), node.real("default_float", -0.0))
                             : dimValue(graph, node.integer("default_int64", -1), values.element());
  const Ints known = graph.evaluate(asKeys(constant(graph, keys))).value().toIntegers();
  return LookupTable(graph, known, values).find(asKeys(x), fallback);
}

}  // namespace

Operators mlFeatureOperators() {
  return {
      {"ArrayFeatureExtractor", arrayFeatureExtractor},
      {"Binarizer", binarizer},
      {"FeatureVectorizer", featureVectorizer},
      {"Imputer", imputer},
      {"LabelEncoder", labelEncoder},
      {"Normalizer", normalizer},
      {"OneHotEncoder", oneHotEncoder},
      {"Scaler", scaler},
      {"ZipMap", [](const Node& node) { return node.input(0); }},
  };
}

}  // namespace partita::onnx
