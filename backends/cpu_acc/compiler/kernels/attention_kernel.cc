// Attention. A task takes a block of one head's queries through both products and the softmax, so
// the scores never leave the cache. A few queries, as in decoding, read keys and values in place.
#include <numbers>

#include "backends/cpu_acc/compiler/kernels/tile.h"
#include "compiler/codegen/element_types.h"
#include "compiler/codegen/elementwise.h"
#include "compiler/codegen/transcendental.h"

namespace partita::cpu_acc {
namespace {

constexpr int64_t kFewestTiledQueries = 4;
constexpr int64_t kTilesPerBlock = 4;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Four rounds of interleaving turn 16 rows into 16 columns.
std::vector<Expr> transposed(std::vector<Expr> rows) {
  for (int round = 1; round < kLanes; round *= 2) {
    std::vector<Expr> next;
    for (int i = 0; i < kLanes; ++i) {
      Ints order(kLanes);
      for (int j = 0; j < kLanes; ++j) order[j] = i % 2 * (kLanes / 2) + j / 2 + j % 2 * kLanes;
      next.push_back(shuffled(rows[i / 2], rows[i / 2 + kLanes / 2], order));
    }
    rows = std::move(next);
  }
  return rows;
}

class AttentionKernel {
 public:
  explicit AttentionKernel(Kernel& kernel)
      : kernel_(kernel),
        builder_(kernel.builder),
        op_(kernel.access.group().root),
        element_(computeType(op_.result().element())),
        heads_(op_.result().shape().begin(), op_.result().shape().end() - 2),
        queries_(op_.operand(0).dim(-2)),
        depth_(op_.operand(0).dim(-1)),
        keys_(op_.operand(1).dim(-2)),
        width_(op_.result().dim(-1)) {
    const auto choose = [&](const Dim& columns, const Dim& steps, int mostRows) {
      const int64_t vectors = divideUp(nominal(columns), kLanes);
      return chooseTile(kernel.machine, {nominal(queries_), vectors, nominal(steps), element_,
                                         Factors::kPlain, true, mostRows})
          .shape;
    };
    // The scores' rows are a dynamic distance apart, so each needs an address register.
    constexpr int kMostRows = 8;
    valueTile_ = choose(width_, keys_, kMostRows);
    scoreTile_ = choose(keys_, depth_, valueTile_.rows);
    valueTile_.rows = scoreTile_.rows;
    blockRows_ = valueTile_.rows * kTilesPerBlock;
    keyVectors_ = ceilDiv(keys_, int64_t{kLanes} * scoreTile_.vectors) * scoreTile_.vectors;
    // One spare vector keeps the rows out of one another's cache sets.
    rowLength_ = (keyVectors_ + 1) * kLanes;
    scores_ = builder_.scratch(element_, rowLength_ * blockRows_);
    factors_ = builder_.scratch(element_, blockRows_);
  }

  void generate() {
    kernel_.forEachRunOfTasks(
        product(heads_), ceilDiv(queries_, blockRows_),
        [&](const Dim& head, const Dim& begin, const Dim& end) {
          head_ = namedPosition(builder_, head, heads_);
          builder_.when(
              builder_.isBelow(kFewestTiledQueries - 1, queries_), [&] { emitBlocks(begin, end); },
              [&] {
                builder_.loop(begin * blockRows_, min(end * blockRows_, queries_),
                              [&](const Dim& query) { emitQuery(query); });
              });
        });
  }

 private:
  Expr read(int operand, const Dim& row, const Dim& column) {
    const Value value = op_.operand(operand);
    const Position at = broadcastFrom(joined(head_, {row, column}), value.shape());
    return splat(kernel_.access.read(value, at), lanesOf(column));
  }
  Expr zero() { return builder_.number(element_, 0); }

  // Leaves the unscaled weights in the row of scores, and their sum's reciprocal in factors_.
  void softmax(const Dim& row, const Dim& query) {
    const Dim start = row * rowLength_;
    const Dim vectors = ceilDiv(keys_, kLanes);
    const Variable largest =
        builder_.variable(splat(builder_.number(element_, -kInfinity), kLanes));
    builder_.store(scores_, start + keys_ + lane(kLanes), builder_.number(element_, -kInfinity));
    builder_.vectorLoop(keys_, kLanes, [&](const Dim& key) {
      const Expr product = builder_.load(scores_, start + key);
      const Expr score = op_.operandCount() > 3
                             ? multiplyAdd(product, op_.real("scale"), read(3, query, key))
                             : product * op_.real("scale");
      builder_.store(scores_, start + key, score);
      // A NaN that this drops comes back through the sum.
      largest.set(
          greater(padded(score, kLanes, builder_.number(element_, -kInfinity)), largest.get()));
    });
    Expr shift = largest.get();
    for (int half = kLanes / 2; half > 0; half /= 2)
      shift = greater(lanesFrom(shift, 0, half), lanesFrom(shift, half, half));
    const Variable sum = builder_.variable(splat(zero(), kLanes));
    builder_.loop(vectors, [&](const Dim& vector) {
      const Dim slot = start + vector * kLanes + lane(kLanes);
      const Expr weight =
          exp2OfNonPositive((builder_.load(scores_, slot) - shift) * std::numbers::log2e);
      builder_.store(scores_, slot, weight);
      sum.set(sum.get() + weight);
    });
    builder_.store(
        factors_, row,
        select(builder_.isBelow(0, keys_), 1 / combineLanes(Combiner::kSum, sum.get()), 0));
  }

  void write(const Dim& row, const Dim& query, const Dim& column, Expr sum) {
    kernel_.access.write(joined(head_, {query, column}), sum * builder_.load(factors_, row));
  }

  void emitQuery(const Dim& query) {
    builder_.loop(keys_, [&](const Dim& key) {
      const Variable sum = builder_.variable(splat(zero(), kLanes));
      builder_.vectorLoop(depth_, kLanes, [&](const Dim& i) {
        sum.set(multiplyAdd(padded(read(0, query, i), kLanes, zero()),
                            padded(read(1, key, i), kLanes, zero()), sum.get()));
      });
      builder_.store(scores_, key, combineLanes(Combiner::kSum, sum.get()));
    });
    softmax(0, query);
    builder_.vectorLoop(width_, 4 * kLanes, [&](const Dim& column) {
      const Variable sum = builder_.variable(splat(zero(), lanesOf(column)));
      builder_.loop(keys_, [&](const Dim& key) {
        sum.set(multiplyAdd(builder_.load(scores_, key), read(2, key, column), sum.get()));
      });
      write(0, query, column, sum.get());
    });
  }

  // As vector of keys, depth, lane. The last key is repeated to fill the vectors.
  Memory stageKeys() {
    const Memory staged = builder_.scratch(element_, keyVectors_ * depth_ * kLanes);
    builder_.loop(keyVectors_ * min(keys_, 1), [&](const Dim& vector) {
      builder_.tiledLoop(depth_, kLanes, [&](const Dim& first, int count) {
        std::vector<Expr> rows;
        for (int i = 0; i < kLanes; ++i) {
          const Dim key = named(builder_, min(vector * kLanes + i, keys_ - 1));
          rows.push_back(padded(read(1, key, first + lane(count)), kLanes, zero()));
        }
        const std::vector<Expr> columns = transposed(std::move(rows));
        for (int i = 0; i < count; ++i)
          builder_.store(staged, (vector * depth_ + first + i) * kLanes + lane(kLanes), columns[i]);
      });
    });
    return staged;
  }

  // Rows of an operand, each filled up to whole vectors.
  Memory stageRows(int operand, const Dim& first, const Dim& count, const Dim& capacity) {
    const Dim& columns = op_.operand(operand).dim(-1);
    const Dim length = ceilDiv(columns, kLanes) * kLanes;
    const Memory staged = builder_.scratch(element_, capacity * length);
    builder_.loop(count, [&](const Dim& row) {
      builder_.tiledLoop(columns, kLanes, [&](const Dim& column, int lanes) {
        builder_.store(staged, row * length + column + lane(kLanes),
                       padded(read(operand, first + row, column + lane(lanes)), kLanes, zero()));
      });
    });
    return staged;
  }

  void emitBlocks(const Dim& begin, const Dim& end) {
    const Memory keys = stageKeys();
    const Memory values = stageRows(2, 0, keys_, keys_);
    builder_.loop(begin, end, [&](const Dim& block) {
      const Dim first = block * blockRows_;
      const Dim rows = named(builder_, min(queries_ - first, blockRows_), 1, blockRows_);
      multiplyKeys(stageRows(0, first, rows, blockRows_), keys, rows);
      builder_.loop(rows, [&](const Dim& row) { softmax(row, first + row); });
      multiplyValues(values, first, rows);
    });
  }

  // Both products run whole tiles, over whatever the spare rows of their scratch memory hold.
  void multiplyKeys(const Memory& queries, const Memory& keys, const Dim& rows) {
    const Dim length = ceilDiv(depth_, kLanes) * kLanes;
    builder_.loop(floorDiv(keyVectors_, scoreTile_.vectors), [&](const Dim& panel) {
      const Dim vector = panel * scoreTile_.vectors;
      builder_.loop(ceilDiv(rows, scoreTile_.rows), [&](const Dim& piece) {
        const Dim row = piece * scoreTile_.rows;
        const Tile tile(kernel_, scoreTile_, element_);
        builder_.loop(depth_, [&](const Dim& step) {
          tile.step([&](int i) { return builder_.load(queries, (row + i) * length + step); },
                    [&](int j) {
                      return builder_.load(keys,
                                           ((vector + j) * depth_ + step) * kLanes + lane(kLanes));
                    });
        });
        tile.forEachSum([&](int i, int j, const Variable& sum) {
          builder_.store(scores_, (row + i) * rowLength_ + (vector + j) * kLanes + lane(kLanes),
                         sum.get());
        });
      });
    });
  }

  void multiplyValues(const Memory& values, const Dim& first, const Dim& rows) {
    const Dim vectors = ceilDiv(width_, kLanes);
    const Memory sums = builder_.scratch(element_, vectors * kLanes * blockRows_);
    builder_.tiledLoop(vectors, valueTile_.vectors, [&](const Dim& vector, int count) {
      builder_.loop(ceilDiv(rows, valueTile_.rows), [&](const Dim& piece) {
        const Dim row = piece * valueTile_.rows;
        const Tile tile(kernel_, {valueTile_.rows, count}, element_);
        builder_.loop(keys_, [&](const Dim& key) {
          tile.step([&](int i) { return builder_.load(scores_, (row + i) * rowLength_ + key); },
                    [&](int j) {
                      return builder_.load(values,
                                           (key * vectors + vector + j) * kLanes + lane(kLanes));
                    });
        });
        tile.forEachSum([&](int i, int j, const Variable& sum) {
          builder_.store(sums, ((row + i) * vectors + vector + j) * kLanes + lane(kLanes),
                         sum.get());
        });
      });
    });
    builder_.loop(rows, [&](const Dim& row) {
      builder_.vectorLoop(width_, kLanes, [&](const Dim& column) {
        write(row, first + row, column, builder_.load(sums, row * vectors * kLanes + column));
      });
    });
  }

  Kernel& kernel_;
  KernelBuilder& builder_;
  Op op_;
  DType element_;
  Shape heads_;
  Dim queries_, depth_, keys_, width_;
  TileShape scoreTile_, valueTile_;
  int64_t blockRows_;
  Dim keyVectors_, rowLength_;
  Memory scores_, factors_;
  Position head_;
};

}  // namespace

void generateAttention(Kernel& kernel) { AttentionKernel(kernel).generate(); }

}  // namespace partita::cpu_acc
