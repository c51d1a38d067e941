// RNN, GRU and LSTM.
#include "compiler/frontends/onnx/operators/recurrent.h"

#include "compiler/frontends/composites/recurrence.h"
#include "compiler/frontends/onnx/operators/activations.h"
#include "compiler/frontends/onnx/operators/table.h"

namespace partita::onnx {
namespace {

// What the three operators have alike: directions, layouts, biases, activations and initial states.
class Layer {
 public:
  Layer(const Node& node, int64_t gates, const Names& defaults)
      : node_(node),
        gates_(gates),
        isBatchFirst_(node.flag("layout")),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        input_(timeFirst(node.input(0, 3))),
        hidden_(node.has("hidden_size") ? Dim(node.integer("hidden_size"))
                                        : node.input(2, 3).dim(2)) {
    const Names given = node.texts("activations");
    const std::vector<double> allAlphas = node.reals("activation_alpha");
    const std::vector<double> allBetas = node.reals("activation_beta");
    std::span<const double> alphas = allAlphas;
    std::span<const double> betas = allBetas;
    for (size_t i = 0; i < directions() * defaults.size(); ++i) {
      const std::string_view name = i < given.size() ? given[i] : defaults[i % defaults.size()];
      activations_.push_back(namedActivation(name, alphas, betas));
    }
  }

  int64_t directions() const { return direction_ == 2 ? 2 : 1; }
  Value input() const { return input_; }
  Value gate(Value all, int64_t first, int64_t count = 1) const {
    return sliceAxis(all, -1, hidden_ * first, hidden_ * count);
  }
  // Part 0 goes with the input, and part 1 with the state.
  Value bias(int64_t direction, int64_t part) const {
    if (!node_.has(3)) return full(node_.graph(), input_.element(), {hidden_ * gates_}, 0);
    return gate(ofDirection(node_.input(3, 2), direction), part * gates_, gates_);
  }
  Value clipped(Value x) const {
    return node_.has("clip") ? clamp(x, -node_.real("clip"), node_.real("clip")) : x;
  }
  Value activate(int64_t direction, int64_t which, Value x) const {
    return activations_[direction * std::ssize(activations_) / directions() + which](x);
  }

  // `prepare` gives one direction's projected input and its cell.
  Values run(int states, const std::function<std::pair<Value, Cell>(int64_t)>& prepare) const {
    std::vector<Values> parts(states + 1);
    for (int64_t direction = 0; direction < directions(); ++direction) {
      Values initial;
      for (int index = 5; index < 5 + states; ++index) {
        initial.push_back(node_.has(index)
                              ? ofDirection(timeFirst(node_.input(index, 3)), direction)
                              : full(node_.graph(), input_.element(), {input_.dim(1), hidden_}, 0));
      }
      const auto [projected, cell] = prepare(direction);
      const Recurrence done = recur(projected, initial, cell, direction_ == 1 || direction == 1,
                                    node_.optionalInput(4));
      parts[0].push_back(unsqueeze(done.outputs, {1}));
      for (int i = 0; i < states; ++i) {
        const Value last = node_.has(5 + i) ? zeroWhereEmpty(done.state[i]) : done.state[i];
        parts[i + 1].push_back(unsqueeze(last, {0}));
      }
    }
    Values results{moveAxis(concat(parts[0], 1), 2, isBatchFirst_ ? 0 : 2)};
    for (int i = 1; i <= states; ++i) results.push_back(timeFirst(concat(parts[i], 0)));
    return results;
  }

 private:
  // The standard does not say what state a sequence of no steps ends in. ONNX Runtime gives zeros.
  Value zeroWhereEmpty(Value state) const {
    if (!node_.has(4) && provablyLess(0, input_.dim(0))) return state;
    const Value lengths = node_.has(4) ? reshape(node_.input(4), {state.dim(0), 1})
                                       : dimValue(node_.graph(), input_.dim(0));
    return where(lengths > 0, state, 0);
  }
  Value timeFirst(Value x) const { return isBatchFirst_ ? moveAxis(x, 1, 0) : x; }

  const Node& node_;
  int64_t gates_;
  bool isBatchFirst_;
  int direction_;
  Value input_;
  Dim hidden_;
  std::vector<Activation> activations_;
};

Value weightsOf(const Node& node, int input, int64_t direction) {
  return transpose(ofDirection(node.input(input, 3), direction), {1, 0});
}

Values rnn(const Node& node) {
  const Layer layer(node, 1, {"Tanh"});
  return layer.run(1, [&](int64_t d) {
    const Value recurrent = weightsOf(node, 2, d);
    const Cell cell = [&layer, d, recurrent](Value x, const Values& state) {
      return Values{layer.activate(d, 0, layer.clipped(x + matmul(state[0], recurrent)))};
    };
    return std::pair(
        matmul(layer.input(), weightsOf(node, 1, d)) + (layer.bias(d, 0) + layer.bias(d, 1)), cell);
  });
}

Values gru(const Node& node) {
  const Layer layer(node, 3, {"Sigmoid", "Tanh"});
  const bool resetsLast = node.flag("linear_before_reset");
  return layer.run(1, [&](int64_t d) {
    const Value weights = weightsOf(node, 2, d);
    const Value bias = layer.bias(d, 1);
    const Cell cell = [&layer, d, weights, bias, resetsLast](Value x, const Values& state) {
      const auto recurrent = [&](Value h, int64_t first, int64_t count) {
        return matmul(h, layer.gate(weights, first, count)) + layer.gate(bias, first, count);
      };
      const Value h = state[0];
      const Value sums = recurrent(h, 0, resetsLast ? 3 : 2);
      const auto opened = [&](int64_t gate) {
        return layer.activate(d, 0, layer.clipped(layer.gate(x, gate) + layer.gate(sums, gate)));
      };
      const Value update = opened(0);
      const Value reset = opened(1);
      const Value memory = resetsLast ? reset * layer.gate(sums, 2) : recurrent(reset * h, 2, 1);
      const Value candidate = layer.activate(d, 1, layer.clipped(layer.gate(x, 2) + memory));
      return Values{(1 - update) * candidate + update * h};
    };
    return std::pair(matmul(layer.input(), weightsOf(node, 1, d)) + layer.bias(d, 0), cell);
  });
}

Values floatLstm(const Node& node) {
  return lstm(node, [&](Value x, int input, int64_t direction) {
    return matmul(x, weightsOf(node, input, direction));
  });
}

}  // namespace

Value ofDirection(Value x, int64_t direction) {
  return squeeze(sliceAxis(x, 0, direction, 1), {0});
}

Values lstm(const Node& node, const Projection& project) {
  enum Gate : uint8_t { kInput, kOutput, kForget, kCell };
  const Layer layer(node, 4, {"Sigmoid", "Tanh", "Tanh"});
  return layer.run(2, [&](int64_t d) {
    const Cell cell = [&, d](Value x, const Values& state) {
      const Value sums = project(state[0], 2, d) + x;
      const auto opened = [&](Gate gate, Value memory) {
        Value sum = layer.gate(sums, gate);
        if (node.has(7)) sum = sum + layer.gate(ofDirection(node.input(7, 2), d), gate) * memory;
        return layer.activate(d, 0, layer.clipped(sum));
      };
      const Value input = opened(kInput, state[1]);
      const Value forget = node.flag("input_forget") ? 1 - input : opened(kForget, state[1]);
      const Value candidate = layer.activate(d, 1, layer.clipped(layer.gate(sums, kCell)));
      const Value memory = forget * state[1] + input * candidate;
      return Values{opened(kOutput, memory) * layer.activate(d, 2, memory), memory};
    };
    return std::pair(project(layer.input(), 1, d) + (layer.bias(d, 0) + layer.bias(d, 1)), cell);
  });
}

Operators recurrentOperators() { return {{"GRU", gru}, {"LSTM", floatLstm}, {"RNN", rnn}}; }

}  // namespace partita::onnx
