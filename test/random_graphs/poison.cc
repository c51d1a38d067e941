#include "test/random_graphs/poison.h"

#include <cmath>
#include <cstring>

namespace partita::test {
namespace {

using Tensors = std::vector<Constant>;

struct Poison {
  size_t input;
  double value;
  std::vector<bool> site;  // for each element
};

// Half or more of one or two axes, and all of the others.
std::vector<bool> regionOf(const Constant& tensor, std::mt19937_64& random) {
  std::vector<bool> site(tensor.count(), true);
  const Ints& shape = tensor.shape();
  for (uint64_t cuts = shape.empty() ? 0 : 1 + random() % 2; cuts > 0; --cuts) {
    const size_t axis = random() % shape.size();
    const int64_t inner = std::reduce(shape.begin() + static_cast<int64_t>(axis) + 1, shape.end(),
                                      int64_t{1}, std::multiplies());
    const int64_t length = (shape[axis] + 1) / 2;
    const auto first = static_cast<int64_t>(random() % (shape[axis] - length + 1));
    for (int64_t i = 0; i < tensor.count(); ++i) {
      const int64_t position = i / inner % shape[axis];
      if (position < first || position >= first + length) site[i] = false;
    }
  }
  return site;
}

// The larger an input is, the likelier, since most of the small ones broadcast to every output.
std::optional<Poison> poisonFor(const Tensors& inputs, const Generated::Part& graph) {
  std::vector<size_t> candidates;
  for (size_t i = graph.firstInput; i < graph.endInput; ++i) {
    if (isFloat(inputs[i].element()))
      candidates.insert(candidates.end(), std::llround(std::sqrt(inputs[i].count())), i);
  }
  if (candidates.empty()) return std::nullopt;
  std::mt19937_64 random(~graph.seed);
  constexpr std::array<double, 6> kValues{NAN, INFINITY, -INFINITY, 1e30, 0, 0};
  Poison poison{candidates[random() % candidates.size()], kValues[random() % kValues.size()]};
  const Constant& tensor = inputs[poison.input];
  if (poison.value == 0 || random() % 4 == 0) {
    poison.site = regionOf(tensor, random);
  } else {
    poison.site.resize(tensor.count());
    poison.site[random() % poison.site.size()] = true;
  }
  return poison;
}

// Nothing leaves the elements as they are.
struct Filling {
  std::optional<double> inside, outside;
};

Tensors filled(Tensors inputs, const std::vector<Poison>& poisons,
               const std::function<Filling(const Poison&)>& fillingOf) {
  for (const Poison& poison : poisons) {
    Constant& tensor = inputs[poison.input];
    const Filling filling = fillingOf(poison);
    std::vector<double> values = tensor.toReals();
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = (poison.site[i] ? filling.inside : filling.outside).value_or(values[i]);
    tensor = Constant::fromReals(tensor.element(), tensor.shape(), values);
  }
  return inputs;
}

// `given`, with each element on which a probe differs from `wanted` taken from `wanted`.
Constant whereUnreached(const Constant& given, const Constant& wanted, const Tensors& probes) {
  if (given.shape() != wanted.shape()) return given;
  std::vector<std::byte> bytes = given.toBytes();
  const std::vector<std::byte> clean = wanted.toBytes();
  const size_t width = bytesOf(wanted.element());
  for (const Constant& probe : probes) {
    const std::vector<std::byte> probed = probe.toBytes();
    for (size_t at = 0; at < clean.size(); at += width) {
      if (std::memcmp(&probed[at], &clean[at], width) != 0)
        std::memcpy(&bytes[at], &clean[at], width);
    }
  }
  return Constant::fromBytes(given.element(), given.shape(), std::move(bytes));
}

}  // namespace

// Magnitudes are near 1, so the absolute part allows for what cancels inside a graph.
Tolerance toleranceFor(int bits) {
  if (bits == Tensor::kExact) return {};
  const double allowed = bits >= 24 ? 1e-4 : bits >= 11 ? 1e-2 : 8e-2;
  return {.absolute = allowed, .ofLargest = allowed};
}

std::string leakOfPoison(const Generated& generated, Compiled& reference, Compiled& actual) {
  const Tensors& inputs = generated.inputs.back();
  std::vector<Poison> poisons;
  for (const Generated::Part& graph : generated.graphs) {
    if (auto poison = poisonFor(inputs, graph)) poisons.push_back(std::move(*poison));
  }
  // A region of zeros is in every run, and any other poison gives way to `other`.
  const auto with = [&](std::optional<double> other) {
    return filled(inputs, poisons, [&](const Poison& poison) {
      return poison.value == 0 ? Filling{0} : Filling{other};
    });
  };
  // All of a poisoned input but its region of zeros.
  const auto amid = [&](double rest) {
    return filled(inputs, poisons, [&](const Poison& poison) {
      return Filling{poison.value == 0 ? 0 : rest, rest};
    });
  };
  const Tensors poisoned =
      filled(inputs, poisons, [](const Poison& poison) { return Filling{poison.value}; });
  const Tensors wanted = reference.run(with({}));
  const Tensors given = actual.run(poisoned);
  // Several values, since a comparison or a cast may take one of them for the clean one.
  const std::array probes{reference.run(poisoned), reference.run(with(NAN)),
                          reference.run(with(INFINITY)), reference.run(with(-INFINITY))};
  // Terms that cancel in the reference's order need not in another. So a zero is exact only if it
  // reads none of the input's other elements, and stays zero when the whole input is.
  const Tensors amidNaNs = reference.run(amid(NAN));
  const Tensors amidZeros = actual.run(amid(0));

  for (size_t i = 0; i < wanted.size(); ++i) {
    Tensors probed;
    for (const Tensors& probe : probes) probed.push_back(probe[i]);
    const Constant unreached = whereUnreached(given[i], wanted[i], probed);
    if (const auto text = mismatch(unreached, wanted[i], toleranceFor(generated.outputBits[i])))
      return fmt::format("output {}, where the poison does not reach: {}", i, *text);
    const std::array values{wanted[i].toReals(), amidNaNs[i].toReals(), amidZeros[i].toReals()};
    const std::vector<double> results = unreached.toReals();
    for (size_t at = 0; at < results.size(); ++at) {
      if (results[at] != 0 && std::ranges::all_of(values, [&](auto& all) { return all[at] == 0; }))
        return fmt::format("output {} has {} for the exact zero at {}", i, results[at], at);
    }
  }
  return {};
}

}  // namespace partita::test
