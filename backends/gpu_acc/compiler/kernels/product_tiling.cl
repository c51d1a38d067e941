// How both tiers divide sums[batch][row][column] = sum over k of left[row][k] * right[column][k].
// A convolution is such a product too: a row is an output pixel, and k a tap and a channel.
//
// Given: ROWS, COLUMNS, DEPTH; TILE_M, TILE_N, TILE_K; SPLITS, the work-groups that share a tile's
// depth; CHUNK, the elements along k that one load brings; and
// finish(batch, row, column, sums), which takes FINISH_WIDTH adjacent columns.

#define TILES_M ((ROWS + TILE_M - 1) / TILE_M)
#define TILES_N ((COLUMNS + TILE_N - 1) / TILE_N)
#define STEPS ((DEPTH + TILE_K - 1) / TILE_K)
#define STEPS_PER_SPLIT ((STEPS + SPLITS - 1) / SPLITS)

// Neighbouring work-groups share their rows, which are then read from memory once.
#define LOCATE_TILE                                                   \
  const int item = get_local_id(0);                                   \
  const Index split = (Count)get_group_id(0) % SPLITS;                \
  const Index tile = (Count)get_group_id(0) / SPLITS;                 \
  const Index firstColumn = (Count)tile % TILES_N * TILE_N;           \
  const Index firstRow = (Count)tile / TILES_N % TILES_M * TILE_M;    \
  const Index batch = (Count)tile / TILES_N / TILES_M;                \
  const Index firstStep = split * STEPS_PER_SPLIT;                    \
  const Index steps = SPLITS == 1 ? STEPS : min((Index)STEPS_PER_SPLIT, (Index)STEPS - firstStep)

// The work-items take turns over a tile's chunks, in the order in which these lie in memory.
#define ROW_CHUNKS (TILE_K / CHUNK)
#define TURNS(rows) (((rows) * ROW_CHUNKS + THREADS - 1) / THREADS)
#define HAS_TURN(rows, turn) \
  ((rows) * ROW_CHUNKS % THREADS == 0 || (turn) * THREADS + item < (rows) * ROW_CHUNKS)
#define ROW_OF(rows, rowsAdjacent, turn)                \
  ((rowsAdjacent) ? ((turn) * THREADS + (uint)item) % (rows) \
                  : (turn) * (THREADS / ROW_CHUNKS) + (uint)item / ROW_CHUNKS)
#define CHUNK_OF(rows, rowsAdjacent, turn) \
  ((rowsAdjacent) ? ((turn) * THREADS + (uint)item) / (rows) : (uint)item % ROW_CHUNKS)

// A tile that overhangs goes on from the first row, while there are any. If it only repeated the
// last, its loads would queue for one line of the cache.
#define WITHIN(position, size, tileSize)         \
  (IS_WITHIN((Index)(position), size, tileSize) \
       ? (Index)(position)                       \
       : min((Index)(position) - (Index)(size), (Index)(size) - 1))
#define IS_WITHIN(position, size, tileSize) ((size) % (tileSize) == 0 || (position) < (size))
