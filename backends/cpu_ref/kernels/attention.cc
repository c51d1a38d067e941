#include "backends/cpu_ref/kernels/attention.h"

#include <cmath>

#include "backends/cpu_ref/kernels/elements.h"

namespace partita::cpu_ref {
namespace {

// An operand, one matrix at a time, broadcast to the result's batches. A missing one holds
// `fallback` everywhere.
class Matrices {
 public:
  Matrices(const Tensor* tensor, const Tensor& out, double fallback = 0)
      : shape_(tensor != nullptr ? tensor->shape : Ints(out.rank(), 1)),
        strides_(stridesOf(shape_)),
        values_(tensor != nullptr ? load<double>(*tensor) : std::vector{fallback}),
        batches_(std::span(out.shape).first(out.rank() - 2),
                 std::span(strides_).first(out.rank() - 2)) {}

  void nextMatrix() { start_ = batches_.next(); }
  double at(int64_t row, int64_t column) const {
    return values_[start_ + row * strides_.end()[-2] + column * strides_.back()];
  }

 private:
  Ints shape_, strides_;
  std::vector<double> values_;
  Walk batches_;
  int64_t start_ = 0;
};

class Attention {
 public:
  Attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionForm& form,
            const Tensor& out)
      : form_(form),
        out_(out),
        keys_(k.dim(-2)),
        depth_(k.dim(-1)),
        q_(&q, out),
        k_(&k, out),
        v_(&v, out),
        bias_(form.bias, out),
        mask_(form.mask, out, 1),
        offsets_(form.offsets, out),
        lengths_(form.lengths, out, HUGE_VAL),
        sinks_(form.sinks, out, -HUGE_VAL) {}

  void run() {
    for (Writer<double> writer(out_); !writer.full();) {
      for (Matrices* operand : {&q_, &k_, &v_, &bias_, &mask_, &offsets_, &lengths_, &sinks_})
        operand->nextMatrix();
      for (int64_t query = 0; query < out_.dim(-2); ++query) {
        for (const double value : resultOf(query)) writer.put(value);
      }
    }
  }

 private:
  bool isHidden(int64_t query, int64_t key) const {
    const double ahead = static_cast<double>(key - query) - offsets_.at(0, 0);
    return (!form_.fill && mask_.at(query, key) == 0) ||
           static_cast<double>(key) >= lengths_.at(0, 0) ||
           (form_.before && -ahead > static_cast<double>(*form_.before)) ||
           (form_.after && ahead > static_cast<double>(*form_.after));
  }

  double scoreOf(int64_t query, int64_t key) const {
    double score = 0;
    for (int64_t i = 0; i < depth_; ++i) score += q_.at(query, i) * k_.at(key, i);
    score *= form_.scale;
    if (form_.cap) score = *form_.cap * std::tanh(score / *form_.cap);
    if (form_.fill && mask_.at(query, key) == 0) score = *form_.fill;
    score += bias_.at(query, key);
    // Models count on a bias of -1e9 rounding the score away.
    const bool rounds = form_.bias != nullptr && out_.element != DType::kF64;
    return rounds ? static_cast<float>(score) : score;
  }

  std::vector<double> resultOf(int64_t query) const {
    std::vector<std::pair<int64_t, double>> scores;
    double largest = sinks_.at(0, 0);
    for (int64_t key = 0; key < keys_; ++key) {
      if (isHidden(query, key)) continue;
      scores.emplace_back(key, scoreOf(query, key));
      largest = std::fmax(largest, scores.back().second);
    }
    const double shift = largest == -HUGE_VAL ? 0 : largest;
    double total = std::exp(sinks_.at(0, 0) - shift);
    std::vector<double> sums(out_.dim(-1), 0);
    for (const auto& [key, score] : scores) {
      const double weight = std::exp(score - shift);
      total += weight;
      for (int64_t i = 0; i < std::ssize(sums); ++i) sums[i] += weight * v_.at(key, i);
    }
    const bool isZero = keys_ == 0 || (form_.zeroes != ZeroedRows::kNone && total == 0) ||
                        (form_.zeroes == ZeroedRows::kAnyNan && std::isnan(total));
    for (double& sum : sums) sum = isZero ? 0 : sum / total;
    return sums;
  }

  const AttentionForm& form_;
  const Tensor& out_;
  int64_t keys_, depth_;
  Matrices q_, k_, v_, bias_, mask_, offsets_, lengths_, sinks_;
};

}  // namespace

void attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionForm& form,
               const Tensor& out) {
  Attention(q, k, v, form, out).run();
}

}  // namespace partita::cpu_ref
