// Fused recurrent layers. Quantized ones compute in real numbers, and round their state to its
// tensor's steps after each time step.
#include "compiler/frontends/composites/recurrence.h"
#include "compiler/frontends/tflite/operator_table.h"

namespace partita::tflite {
namespace {

Value matrixAt(const Node& node, int input) {
  return transposeWeights(node.real(input, 2), {1, 0});
}

// A bias, or one weight for each unit.
Value vectorAt(const Node& node, int input) {
  requireRank("a bias or a diagonal", node.stored(input), 1, 1);
  return dequantized(node.stored(input), statedQuantization(node.input(input)));
}

Value realState(const Node& node, int input, Value stored) {
  return dequantized(stored, quantizationOf(node.input(input)));
}

// An input as time x batch x features. A matrix is one step.
Value sequenceAt(const Node& node, int input, bool timeMajor) {
  Value x = node.stored(input);
  requireRank("a recurrent layer", x, 2, 3);
  if (x.rank() == 2) {
    x = unsqueeze(x, {0});
  } else if (!timeMajor) {
    x = transpose(x, {1, 0, 2});
  }
  return dequantized(x, quantizationOf(node.input(input)));
}

// The inverse of sequenceAt, for results that are stored as the input `state` is.
Value sequenceResult(const Node& node, Value outputs, int state, bool timeMajor) {
  if (node.stored(0).rank() == 2) {
    outputs = squeeze(outputs, {0});
  } else if (!timeMajor) {
    outputs = transpose(outputs, {1, 0, 2});
  }
  const bool storedAlike = quantizationOf(node.input(state)) == quantizationOf(node.output());
  return storedAlike ? outputs : realState(node, state, outputs);
}

// Runs the cell from the state in the inputs `states`, and leaves the last state there.
Value runCell(const Node& node, Value projected, const std::vector<int>& states, const Cell& cell,
              bool backwards) {
  const Dim batch = projected.dim(1);
  Values initial;
  for (const int input : states) {
    const Value stored = node.stored(input);
    initial.push_back(stored.rank() == 2
                          ? stored
                          : reshape(stored, {batch, floorDiv(stored.type().count(), batch)}));
  }
  const Dim rows =
      unify(node.graph(), "the batches of the input and the state", batch, initial[0].dim(0));
  const auto step = [&](Value input, const Values& stored) {
    Values state;
    for (size_t i = 0; i < states.size(); ++i)
      state.push_back(realState(node, states[i], stored[i]));
    state = cell(input, state);
    for (size_t i = 0; i < states.size(); ++i) {
      state[i] = reshape(storedAs(node.input(states[i]), state[i]), stored[i].shape());
    }
    return state;
  };
  const Recurrence result = recur(reshape(projected, {projected.dim(0), rows, projected.dim(2)}),
                                  initial, step, backwards);
  for (size_t i = 0; i < states.size(); ++i) {
    node.update(states[i], reshape(result.state[i], node.stored(states[i]).shape()));
  }
  return result.outputs;
}

// Where one direction finds its operands.
struct Direction {
  int weights;  // the first; the others follow
  int state;    // an LSTM's cell state follows
  int input = 0;
  int auxiliaryInput = kAbsent, auxiliaryWeights = kAbsent;
  bool backwards = false;
};

// Without weights of its own, the auxiliary input is what the backward direction reads.
template <class Run>
Values bothDirections(const Node& node, Direction forward, Direction backward, int auxiliaryInput,
                      bool hasAuxiliaryWeights, bool merge, const Run& run) {
  backward.backwards = true;
  if (node.has(auxiliaryInput) && hasAuxiliaryWeights) {
    forward.auxiliaryInput = backward.auxiliaryInput = auxiliaryInput;
  } else if (node.has(auxiliaryInput)) {
    backward.input = auxiliaryInput;
  }
  const Values outputs{run(forward), run(backward)};
  return merge ? Values{concat(outputs, -1)} : outputs;
}

// ---- Simple RNN: weights, recurrent weights, bias ----

Value runRnn(const Node& node, const Direction& at, bool timeMajor, schema::Activation activation) {
  const Value x = sequenceAt(node, at.input, timeMajor);
  Value projected = matmul(x, matrixAt(node, at.weights));
  projected = projected + vectorAt(node, at.weights + 2);
  if (at.auxiliaryInput != kAbsent) {
    const Value auxiliary = sequenceAt(node, at.auxiliaryInput, timeMajor);
    projected = projected + matmul(auxiliary, matrixAt(node, at.auxiliaryWeights));
  }
  const Value recurrent = matrixAt(node, at.weights + 1);
  const auto cell = [&](Value input, const Values& state) {
    return Values{activate(matmul(state[0], recurrent) + input, activation)};
  };
  return sequenceResult(node, runCell(node, projected, {at.state}, cell, at.backwards), at.state,
                        timeMajor);
}

Value rnn(const Node& node) {
  return runRnn(node, {1, 4}, true, node.options<schema::RnnOptions>().activation());
}

Value sequenceRnn(const Node& node) {
  const auto& options = node.options<schema::SequenceRnnOptions>();
  return runRnn(node, {1, 4}, options.time_major(), options.activation());
}

Values bidirectionalRnn(const Node& node) {
  const auto& options = node.options<schema::BidirectionalRnnOptions>();
  return bothDirections(node, {.weights = 1, .state = 4, .auxiliaryWeights = 10},
                        {.weights = 5, .state = 8, .auxiliaryWeights = 11}, 9, node.has(10),
                        options.merge_outputs(), [&](const Direction& at) {
                          return runRnn(node, at, options.time_major(), options.activation());
                        });
}

// ---- LSTM ----

// Without weights for the input gate, it is one minus the forget gate.
enum Gate : uint8_t { kInput, kForget, kCandidate, kOutput, kGateCount };
// Offsets from the first operand. There is one operand for each gate, but no candidate's peephole.
constexpr int kRecurrent = 4, kPeepholes = 8, kBiases = 11, kProjection = 15, kProjectionBias = 16;
constexpr int kNormWeights = 20;  // not an offset: a bidirectional layer has none

class Lstm {
 public:
  template <class Options>
  Lstm(const Node& node, const Direction& at, const Options& options, bool normalized)
      : node_(node),
        at_(at),
        activation_(options.activation()),
        cellClip_(options.cell_clip()),
        projectionClip_(options.projection_clip()),
        firstGate_(node.has(at.weights) ? kInput : kForget),
        normalized_(normalized) {}

  Value run(bool timeMajor) {
    readCellWeights();
    const Value x = sequenceAt(node_, at_.input, timeMajor);
    Value projected = matmul(x, concatColumns(perGate(matrixAt, at_.weights)));
    if (!normalized_) projected = projected + concat(biases_, 0);
    if (at_.auxiliaryInput != kAbsent) {
      const Value auxiliary = sequenceAt(node_, at_.auxiliaryInput, timeMajor);
      projected =
          projected + matmul(auxiliary, concatColumns(perGate(matrixAt, at_.auxiliaryWeights)));
    }
    const Value outputs = runCell(
        node_, projected, {at_.state, at_.state + 1},
        [&](Value input, const Values& state) { return step(input, state[0], state[1]); },
        at_.backwards);
    return sequenceResult(node_, outputs, at_.state, timeMajor);
  }

 private:
  Values perGate(Value (*read)(const Node&, int), int first) const {
    Values values;
    for (int gate = firstGate_; gate < kGateCount; ++gate)
      values.push_back(read(node_, first + gate));
    return values;
  }

  Value optionalVector(int offset) const {
    return node_.has(at_.weights + offset) ? vectorAt(node_, at_.weights + offset) : Value();
  }

  // Outside the loop, since the importer keeps what it has read.
  void readCellWeights() {
    const int recurrent = at_.weights + kRecurrent;
    const bool isDiagonal = node_.stored(recurrent + kForget).rank() == 1;
    recurrent_ = concatColumns(perGate(isDiagonal ? vectorAt : matrixAt, recurrent));
    biases_ = perGate(vectorAt, at_.weights + kBiases);
    if (normalized_) normWeights_ = perGate(vectorAt, kNormWeights);
    peepholes_ = {optionalVector(kPeepholes), optionalVector(kPeepholes + 1), Value(),
                  optionalVector(kPeepholes + 2)};
    if (node_.has(at_.weights + kProjection))
      projection_ = matrixAt(node_, at_.weights + kProjection);
    projectionBias_ = optionalVector(kProjectionBias);
  }

  Values step(Value input, Value hidden, Value memory) const {
    constexpr double kEpsilon = 1e-8;
    const Value sums =
        input + (recurrent_.rank() == 2 ? matmul(hidden, recurrent_)
                                        : concat(Values(biases_.size(), hidden), 1) * recurrent_);
    const Dim units = memory.dim(1);
    const auto gate = [&](Gate which) {
      const int index = which - firstGate_;
      Value sum = sliceAxis(sums, 1, units * index, units);
      if (peepholes_[which]) sum = sum + peepholes_[which] * memory;
      return normalized_ ? norm(sum, {1}, kEpsilon) * normWeights_[index] + biases_[index] : sum;
    };
    const Value forget = sigmoid(gate(kForget));
    const Value admit = firstGate_ == kInput ? sigmoid(gate(kInput)) : 1 - forget;
    const Value candidate = activate(gate(kCandidate), activation_);
    memory = forget * memory + admit * candidate;
    if (cellClip_ > 0) memory = clamp(memory, -cellClip_, cellClip_);
    const Value emit = sigmoid(gate(kOutput));
    hidden = emit * activate(memory, activation_);
    if (!projection_) return {hidden, memory};
    hidden = matmul(hidden, projection_);
    if (projectionBias_) hidden = hidden + projectionBias_;
    return {projectionClip_ > 0 ? clamp(hidden, -projectionClip_, projectionClip_) : hidden,
            memory};
  }

  const Node& node_;
  Direction at_;
  schema::Activation activation_;
  float cellClip_, projectionClip_;
  Gate firstGate_;
  bool normalized_;
  Value recurrent_, projection_, projectionBias_;
  Values biases_, normWeights_, peepholes_;
};

// One matrix for all gates. The last two results are scratch space that the file must list.
Values basicLstm(const Node& node) {
  const schema::Activation activation = node.options<schema::LstmOptions>().activation();
  if (activation != schema::Activation::NONE && activation != schema::Activation::TANH) {
    fail(ErrorCode::kUnsupported, "the fused_activation_function of a basic LSTM must be TANH");
  }
  const Value joined = concat({node.real(0, 2), node.real(1, 2)}, 1);
  const Value products = matmul(joined, matrixAt(node, 2));
  const Value sums = products + vectorAt(node, 3);
  const Value before = node.real(4, 2);
  const Dim units = before.dim(1);
  const auto gate = [&](int index) { return sliceAxis(sums, 1, units * index, units); };
  const Value memory = sigmoid(gate(0)) * tanh(gate(1)) + sigmoid(gate(2)) * before;
  const Value hidden = sigmoid(gate(3)) * tanh(memory);
  node.update(1, hidden);
  node.update(4, memory);
  return {hidden, memory, joined, sums};
}

Values lstm(const Node& node) {
  const auto& options = node.options<schema::LstmOptions>();
  if (options.is_basic()) return basicLstm(node);
  return {Lstm(node, {1, 18}, options, node.has(kNormWeights + kForget)).run(true)};
}

Value sequenceLstm(const Node& node) {
  const auto& options = node.options<schema::SequenceLstmOptions>();
  return Lstm(node, {1, 18}, options, node.has(kNormWeights + kForget)).run(options.time_major());
}

Values bidirectionalLstm(const Node& node) {
  const auto& options = node.options<schema::BidirectionalLstmOptions>();
  return bothDirections(node, {.weights = 1, .state = 35, .auxiliaryWeights = 40},
                        {.weights = 18, .state = 37, .auxiliaryWeights = 44}, 39,
                        node.has(40 + kForget), options.merge_outputs(), [&](const Direction& at) {
                          return Lstm(node, at, options, false).run(options.time_major());
                        });
}

// ---- SVDF ----

// Each filter keeps its recent responses and weighs them over time; `rank` filters make a unit.
Value svdf(const Node& node) {
  constexpr int kBias = 3, kState = 4;
  const auto& options = node.options<schema::SvdfOptions>();
  if (options.rank() < 1) malformed("its rank of {} is not positive", options.rank());
  const Value x = node.real(0, 2);
  const Value responses = storedAs(node.input(kState), matmul(x, matrixAt(node, 1)));
  const Value timeWeights = node.real(2, 2);
  const Dim batch = x.dim(0), filters = timeWeights.dim(0), length = timeWeights.dim(1);
  guard(node.graph(), length - 1, "its memory is empty");
  const Value before = reshape(node.stored(kState), {batch, filters, length});
  const Value memory = concat({sliceAxis(before, 2, 1, length - 1), unsqueeze(responses, {2})}, 2);
  node.update(kState, reshape(memory, node.stored(kState).shape()));
  const Value weighted =
      reshape(realState(node, kState, memory) * timeWeights,
              {batch, floorDiv(filters, options.rank()), length * options.rank()});
  Value sums = squeeze(reduce(Combiner::kSum, weighted, {2}), {2});
  if (node.has(kBias)) sums = sums + vectorAt(node, kBias);
  // LiteRT's integer kernel applies no activation, although the file must name RELU.
  const schema::Activation activation = options.activation();
  return quantizationOf(node.input(0)) ? sums : activate(sums, activation);
}

}  // namespace

Operators recurrentOperators() {
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", bidirectionalLstm},
      {"BIDIRECTIONAL_SEQUENCE_RNN", bidirectionalRnn},
      {"LSTM", lstm},
      {"RNN", rnn},
      {"SVDF", svdf},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", sequenceLstm},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", sequenceRnn},
  };
}

}  // namespace partita::tflite
