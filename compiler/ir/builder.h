// Builds primitives: each function checks its operands, infers the result's type and folds what it
// can. The comments define the primitives, and give their attributes in braces. A mistake in the
// model throws; a condition on sizes that only the run can decide becomes a `guard`.
//
// Arguments may count axes from the end; stored attributes never do. float16 and bfloat16 are
// computed in at least float32, and a backend may skip the rounding between two operations.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace partita {

// ---- Values ----

Value constant(Graph& graph, Constant value);
Value scalar(Graph& graph, DType element, double value);
// {axis}: each element is its own position along the axis.
Value iota(Graph& graph, DType element, const Shape& shape, int64_t axis);
// {values}: a small int64, int32 or bool tensor whose elements are dimensions. Movement, gather,
// casts, comparisons, select and integer arithmetic on such tensors fold.
Value dims(Graph& graph, const std::vector<Dim>& values, const Ints& shape,
           DType element = DType::kI64);
// An int64 scalar: how many runs this worker has finished. Random operators hash it.
Value runCount(Graph& graph);

// ---- Elementwise ----
// Arguments broadcast as in NumPy. In the IR all operands have the result's rank, and each of their
// dimensions is the result's or the constant 1; any other case goes through `broadcast`.

// {function}. neg, abs and sign also take integers; `not` is logical on bool, bitwise on integers.
Value unary(Unary function, Value x);
// {function}. Integers wrap. Integer div and rem truncate, and give 0 for a zero divisor; float rem
// is fmod. An integer to a negative power is 0 unless the base is 1 or -1. min and max return NaN
// if either is NaN. A shift by the width or more, or by less than 0, shifts every bit out.
Value binary(Binary function, Value a, Value b);
// {predicate}. The result is bool; with a NaN only `ne` holds.
Value compare(Predicate predicate, Value a, Value b);
Value select(Value condition, Value whenTrue, Value whenFalse);
// {saturate}. Float to integer truncates and clamps, with NaN giving 0; integer to integer wraps;
// to bool is "not zero"; to float rounds to nearest even. `saturate` is ONNX's, and matters only to
// float8 results.
Value cast(Value x, DType element, bool saturate = true);
// Between types of one width.
Value bitcast(Value x, DType element);
// {rounding, saturate}: clamp(round(x / scale) + zeroPoint) in zeroPoint's type, with NaN giving
// zeroPoint; for a float type, a cast of x / scale + zeroPoint. Scales per channel broadcast;
// scales per block do so after a reshape that exposes the blocks.
Value quantize(Value x, Value scale, Value zeroPoint, Rounding rounding = Rounding::kHalfEven,
               bool saturate = true);
// (x - zeroPoint) * scale in scale's type. For an integer x that may be int32, which makes a conv
// or matmul over it exact. It is never folded into a large constant.
Value dequantize(Value x, Value scale, Value zeroPoint);

// ---- Checks ----
// Each returns its operand, and only what uses the result is protected. The run may go on for a
// while before it fails, so readers must be safe for any value, as gather and scatter are.

// {low: dims, high: dims, inverted, message, bound: dims}: the run fails unless every element of
// the integer x is from `low` to `high`, both included; if `inverted`, unless none is. The
// message's first "{}" stands for an element that fails, and its second for `bound`. A check of
// known elements becomes a guard, and one that cannot fail is dropped.
Value check(Value x, const Dim& low, const Dim& high, const std::string& message, const Dim& bound);
enum class NegativeIndices : uint8_t { kCountFromEnd, kFail };
// For a model's indices into an axis of `size`.
Value checkIndices(Value indices, const Dim& size,
                   NegativeIndices negatives = NegativeIndices::kCountFromEnd);
// Fails on an integer 0. Floats pass.
Value checkDivisor(Value divisor);

// ---- Movement ----

Value reshape(Value x, const Shape& shape);
// {permutation}: axis i of the result is axis permutation[i] of x.
Value transpose(Value x, const Ints& permutation);
// In the IR x has the result's rank. Each of its dimensions equals the result's or is 1, and for a
// symbolic one only the run may tell which.
Value broadcast(Value x, const Shape& shape);
// {starts: dims, steps}: result[i] = x[starts + i * steps] on every axis. Steps may be negative.
// The caller keeps every position inside x.
Value slice(Value x, const Shape& starts, const Ints& steps, const Shape& sizes);
// {low: dims, high: dims, mode}. Amounts are not negative. Operand 1, `fill`, is a scalar and is
// always present in the IR; left out here, it is zero.
Value pad(Value x, const Shape& low, const Shape& high, PadMode mode = PadMode::kConstant,
          Value fill = {});
// {axis}
Value concat(const Values& parts, int64_t axis);

// ---- Indexed ----
// Any index is safe here. Those that come from the model go through checkIndices() first.

// {axis}: ONNX Gather. A negative index counts from the end; one still outside is clamped.
Value gather(Value x, Value indices, int64_t axis);
// {combiner}: x is R x ..., indices is N, updates is N x ...; a copy of x in which row indices[n]
// is combined with updates[n], in order of n. A negative index counts from the end; one still
// outside is skipped.
Value scatter(Value x, Value indices, Value updates, Combiner combiner);
// {combiner, axes}, sorted. Reduced axes stay, with size 1; an empty one gives the identity.
Value reduce(Combiner combiner, Value x, const Ints& axes);
// {combiner, axis, last}: the int64 position of the first, or last, min or max. The axis stays. NaN
// counts as both the largest and the smallest.
Value argReduce(Combiner combiner, Value x, int64_t axis, bool last = false);
// {combiner, axis, exclusive, reverse}: running sums or products.
Value scan(Combiner combiner, Value x, int64_t axis, bool exclusive = false, bool reverse = false);
// {axis, descending}: the first `count` values in stable order, with NaN largest, and their int64
// positions.
struct Sorted {
  Value values, positions;
};
Sorted sort(Value x, int64_t axis, bool descending, const Dim& count);
// boxes is float32 B x N x 4 (two opposite corners as y, x, y, x), scores is B x C x N, and the
// thresholds are scalars. Per batch and class, takes boxes scoring above scoreThreshold, best first
// and then lowest position, dropping any whose overlap with a taken one is above iouThreshold. The
// result is int64 B x C x limit, filled up with -1.
Value nonMaxSuppression(Value boxes, Value scores, Value iouThreshold, Value scoreThreshold,
                        const Dim& limit);

// ---- Heavy ----

// NumPy's matmul. In the IR a is ... x M x K, and b is K x N or has a's rank, with batch dimensions
// that broadcast as elementwise operands do.
Value matmul(Value a, Value b);

// One entry per spatial axis; an empty list means ones, or no padding.
struct Window {
  Ints strides, dilations;
  Shape low, high;
};
// {strides, dilations, low: dims, high: dims, groups}. Channels come last: x is N x spatial... x C
// and weights is kernel... x C/groups x M. It pads with zeros. The kernel's and the channels' sizes
// are static. In the IR there are at least two spatial axes.
Value conv(Value x, Value weights, const Window& window, int64_t groups = 1);
// {combiner, kernel, strides, dilations, low: dims, high: dims}: the max or sum of each window,
// laid out as for conv. Padding takes no part; a window of padding alone gives the identity.
Value pool(Combiner combiner, Value x, const Ints& kernel, const Window& window);
// {axis, log}
Value softmax(Value x, int64_t axis, bool log = false);
// {axes, epsilon, center}: (x - mean) / sqrt(variance + epsilon) over the sorted axes; without
// `center` the mean is taken as 0, which is RMS norm.
Value norm(Value x, const Ints& axes, double epsilon, bool center = true);
// {scale}: softmax(scale * q k^T + bias) v. q is ... x S x D, k is ... x T x D and v is ... x T x
// E. In the IR all have one rank; the batch dimensions of k and v, and every dimension of the
// optional bias, are q's (and T) or the constant 1.
Value attention(Value q, Value k, Value v, Value bias, double scale);

// ---- Structure ----

// {symbol: dims}: gives a fresh symbol the value of an integer scalar, when the run reaches it. It
// has no results; whatever mentions the symbol comes after it. Outside `bounds` the run fails.
// Where the value is already known as a dimension, that is returned instead.
Dim bindDim(Value size, Bounds bounds = {0, Symbol::kLargest}, int64_t typical = 1);
// {condition: dims, values: dims, message}: the run fails unless condition >= 0. Each "{}" in the
// message stands for the next of `values`. Decided here where it can be.
void guard(Graph& graph, const Dim& condition, const std::string& message,
           const std::vector<Dim>& values = {});

// Operand 0 is a bool scalar. A known condition builds one branch only, in place. {binds: dims}:
// where the branches' dimensions differ, the result has a fresh symbol, listed here, that takes the
// size yielded.
Values ifElse(Value condition, const std::function<Values()>& whenTrue,
              const std::function<Values()>& whenFalse);

struct Iteration {
  Value proceed;   // a bool scalar; null means true
  Values carried;  // the next iteration's
  Values stacked;  // gathered along a new first axis
};
// Operands: limit (an int64 scalar), proceed (a bool scalar; null means true), then the carried
// values. The body's arguments are the int64 iteration number and the carried values; it yields
// proceed, carried, stacked. The results are the carried values, then the stacks.
// {binds: dims, trips: dims}: a carried dimension that changes is a fresh symbol, listed in
// `binds`, that follows the current value; to find those, `body` may be called again. `trips` is
// the stacks' first dimension: the limit where that alone ends the loop and is a dimension, else a
// fresh symbol, also in `binds`.
Values loop(Value limit, Value proceed, const Values& carried,
            const std::function<Iteration(Value iteration, const Values& carried)>& body);

}  // namespace partita
