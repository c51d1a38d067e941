#include <cmath>

#include "backends/cpu_ref/kernels/arithmetic.h"
#include "backends/cpu_ref/kernels/elements.h"
#include "backends/cpu_ref/kernels/kernels.h"

namespace partita::cpu_ref {
namespace {

// A float tensor whose elements fall into groups: those that differ only along `axes`.
class Groups {
 public:
  Groups(const Tensor& x, const Ints& axes)
      : values_(load<double>(x)), shape_(x.shape), reduced_(x.shape) {
    for (const int64_t axis : axes) size_ *= std::exchange(reduced_.at(axis), 1);
  }

  double size() const { return static_cast<double>(size_); }
  const std::vector<double>& values() const { return values_; }

  // For each group, combines term(value) over its elements.
  template <class Term = std::identity>
  std::vector<double> fold(Combiner combiner, const Term& term = {}) const {
    const auto combine = functionOf<double>(combiner, DType::kF64);
    std::vector<double> totals(countOf(reduced_), identityOf<double>(combiner, DType::kF64));
    Walk group = Walk::broadcasting(reduced_, shape_);
    for (const double value : values_) {
      double& total = totals[group.next()];
      total = combine(total, term(value));
    }
    return totals;
  }

  // Replaces each value by function(value, its group's total).
  template <class Function>
  void update(const std::vector<double>& totals, const Function& function) {
    Walk group = Walk::broadcasting(reduced_, shape_);
    for (double& value : values_) value = function(value, totals[group.next()]);
  }

 private:
  std::vector<double> values_;
  Ints shape_, reduced_;
  int64_t size_ = 1;
};

}  // namespace

void reduce(Combiner combiner, const Tensor& x, const Tensor& out) {
  withWideType(x.element, [&]<class Wide>() {
    const auto combine = functionOf<Wide>(combiner, x.element);
    std::vector<Wide> totals(out.count(), identityOf<Wide>(combiner, x.element));
    Reader<Wide> reader(x);
    Walk target = Walk::broadcasting(out.shape, x.shape);
    for (int64_t i = 0, count = x.count(); i < count; ++i) {
      Wide& total = totals[target.next()];
      total = combine(total, reader.next());
    }
    store(totals, out);
  });
}

void scan(Combiner combiner, const Tensor& x, int64_t axis, bool exclusive, bool reverse,
          const Tensor& out) {
  const Lines lines(x.shape, axis);
  withWideType(x.element, [&]<class Wide>() {
    const auto combine = functionOf<Wide>(combiner, x.element);
    const Wide identity = identityOf<Wide>(combiner, x.element);
    std::vector<Wide> values = load<Wide>(x);
    for (int64_t line = 0; line < lines.count(); ++line) {
      Wide total = identity;
      for (int64_t i = 0; i < lines.size; ++i) {
        Wide& value = values[lines.offset(line, reverse ? lines.size - 1 - i : i)];
        const Wide before = std::exchange(total, combine(total, value));
        value = exclusive ? before : total;
      }
    }
    store(values, out);
  });
}

void softmax(const Tensor& x, int64_t axis, bool log, const Tensor& out) {
  Groups lines(x, {axis});
  lines.update(lines.fold(Combiner::kMax), std::minus());
  // The sum less 1, which is one largest element's term. Beside that, small terms would round away.
  std::vector<double> rest =
      lines.fold(Combiner::kSum, [](double value) { return value == 0 ? 0 : std::exp(value); });
  const auto ties = lines.fold(Combiner::kSum, [](double value) { return value == 0 ? 1.0 : 0; });
  for (size_t i = 0; i < rest.size(); ++i) rest[i] += ties[i] - 1;
  lines.update(rest, [&](double value, double others) {
    return log ? value - std::log1p(others) : std::exp(value) / (1 + others);
  });
  store(lines.values(), out);
}

void norm(const Tensor& x, const Ints& axes, double epsilon, bool center, const Tensor& out) {
  Groups groups(x, axes);
  if (center) {
    groups.update(groups.fold(Combiner::kSum),
                  [&](double value, double sum) { return value - sum / groups.size(); });
  }
  const auto squares = groups.fold(Combiner::kSum, [](double value) { return value * value; });
  groups.update(squares, [&](double value, double sum) {
    return value / std::sqrt(sum / groups.size() + epsilon);
  });
  store(groups.values(), out);
}

}  // namespace partita::cpu_ref
