// Attention on the matrix units, in one pass over the keys as in attention_portable.cl. Each warp
// takes 16 queries. The work-group takes TILE_T keys at a time, while the next are on their way.
//
// Given, besides what attention.cl lists: KEY_CHUNKS, the chunks of a padded query or key;
// VALUE_DEPTH, and PADDED_VALUE_DEPTH, a multiple of 32; CHUNK, the elements of a chunk;
// LOCAL_CHUNKS; EXPONENTIAL; MULTIPLY, FRAGMENT_OF_SUMS and TURNED_FRAGMENT from matrix_units.cl;
// and stageQuery(batch, row, k, chunk), stageKey and stageValue.

#define TILE_Q (THREADS / 2)
#define VALUE_CHUNKS (PADDED_VALUE_DEPTH / CHUNK)
#define STAGE_CHUNKS (TILE_T * (KEY_CHUNKS + VALUE_CHUNKS))
#define SCORE_BLOCKS (TILE_T / 16)
#define VALUE_BLOCKS (PADDED_VALUE_DEPTH / 16)
#define RESULT_CHUNKS (PADDED_VALUE_DEPTH / 4)
// The element that a lane holds as number `at` of its query `i`.
#define HELD(blocks, i, at) blocks[(at) / 4 * 8 + (at) % 4 / 2 * 4 + (i) * 2 + (at) % 2]

// The tile's `row` gets the position first + offsetOf(row), or zeros from `size` on.
#define STAGE_ROWS(stage, tile, rows, rowChunks, first, size, isWhole, offsetOf)               \
  UNROLLED for (int turn = 0; turn < ((rows) * (rowChunks) + THREADS - 1) / THREADS; ++turn) { \
    const uint row = (turn * THREADS + item) / (rowChunks);                                    \
    const uint chunk = (turn * THREADS + item) % (rowChunks);                                  \
    const Index position = (first) + (Index)offsetOf(row);                                     \
    local uint4* to = (tile) + chunkAt(rowChunks, row, chunk);                                 \
    if ((rows) * (rowChunks) % THREADS != 0 && row >= (rows)) continue;                        \
    if ((isWhole) || position < (size)) {                                                      \
      stage(ARGUMENTS, batch, position, chunk * CHUNK, to);                                    \
    } else {                                                                                   \
      *to = 0;                                                                                 \
    }                                                                                          \
  }
#define HAS_WHOLE_TILES (!HAS_RANGES && KEYS % TILE_T == 0)
#define QUERY_IN(row) (row)
// In this order a lane's scores belong to runs of adjacent keys, whose bias is one load.
#define KEY_IN(row) columnInRow(CHUNK, row)

#define STAGE_KEYS(first, tiles)                                                       \
  if ((first) < endKey) {                                                              \
    STAGE_ROWS(stageKey, tiles, TILE_T, KEY_CHUNKS, first, endKey, HAS_WHOLE_TILES,    \
               KEY_IN)                                                                 \
    STAGE_ROWS(stageValue, tiles + TILE_T * KEY_CHUNKS, TILE_T, VALUE_CHUNKS, first,   \
               endKey, HAS_WHOLE_TILES, KEY_IN)                                        \
  }                                                                                    \
  END_COPY_GROUP();

// Declares the query and the first column of a chunk of the warp's results, and its numbers as `run`.
#define LOAD_RESULTS(turn)                                                             \
  const uint row = ((turn) * 32 + lane) / VALUE_CHUNKS;                                \
  const Index query = firstQuery + warpRow + row;                                      \
  const Index column = ((turn) * 32 + lane) % VALUE_CHUNKS * CHUNK;                    \
  float run[CHUNK], all = 0;                                                           \
  UNROLLED for (int j = 0; j < CHUNK / 4; ++j) {                                       \
    vstore4(as_float4(results[chunkAt(RESULT_CHUNKS, row, column / 4 + j)]), j, run);  \
  }                                                                                    \
  UNROLLED for (int j = 0; j < CHUNK; ++j) all += run[j];                              \
  const bool startsOver = MENDS_NANS && isnan(all)

KERNEL {
  BIND_ARGUMENTS;
  const uint item = get_local_id(0), lane = item % 32, warpRow = item / 32 * 16;
  const Index firstQuery = (Count)get_group_id(0) % QUERY_TILES * TILE_Q;
  const Index batch = (Count)get_group_id(0) / QUERY_TILES;
  local uint4 tiles[LOCAL_CHUNKS];
  local uint4 spare[THREADS];
  local uint4* queries = tiles + 2 * STAGE_CHUNKS;

  STAGE_ROWS(stageQuery, queries, TILE_Q, KEY_CHUNKS, firstQuery, QUERIES, QUERIES % TILE_Q == 0,
             QUERY_IN)
  LOCATE_KEYS;
  STAGE_KEYS(beginKey, tiles)
  Index ranges[2][2];
  float start[2], largest[2], total[2], sums[8 * VALUE_BLOCKS];
  loadStart(ARGUMENTS, batch, start);
  UNROLLED for (int i = 0; i < 2; ++i) {
    loadRange(ARGUMENTS, batch, QUERY_OR_LAST(firstQuery + warpRow + 8 * i + lane / 4), ranges[i]);
    largest[i] = start[0];
    total[i] = lane % 4 == 0 ? start[1] : 0;
  }
  UNROLLED for (int s = 0; s < 8 * VALUE_BLOCKS; ++s) sums[s] = 0;

  ROLLED for (Index firstKey = beginKey; firstKey < endKey; firstKey += TILE_T) {
    const uint slot = (Count)(firstKey - beginKey) / TILE_T % 2;
    local const uint4* keys = tiles + slot * STAGE_CHUNKS;
    local const uint4* values = keys + TILE_T * KEY_CHUNKS;
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    STAGE_KEYS(firstKey + TILE_T, tiles + (1 - slot) * STAGE_CHUNKS)

    float scores[8 * SCORE_BLOCKS];
    UNROLLED for (int s = 0; s < 8 * SCORE_BLOCKS; ++s) scores[s] = 0;
    HOT_LOOP for (int chunk = 0; chunk < KEY_CHUNKS; chunk += 2) {
      const Fragment q = leftFragment(queries, KEY_CHUNKS, warpRow, chunk);
      UNROLLED for (int j = 0; j < SCORE_BLOCKS; ++j) {
        MULTIPLY(scores + 8 * j, q, rightFragment(keys, KEY_CHUNKS, 16 * j, chunk));
      }
    }

    UNROLLED for (int i = 0; i < 2; ++i) {
      const Index query = QUERY_OR_LAST(firstQuery + warpRow + 8 * i + lane / 4);
      HOT_LOOP for (int at = 0; at < 4 * SCORE_BLOCKS; at += SCORE_WIDTH) {
        const Index key = firstKey + (at / CHUNK * 4 + lane % 4) * CHUNK + at % CHUNK;
        const bool isKey = KEYS % TILE_T == 0 || key < KEYS;
        float run[SCORE_WIDTH];
        UNROLLED for (int j = 0; j < SCORE_WIDTH; ++j) run[j] = HELD(scores, i, at + j);
        toScores(ARGUMENTS, batch, query, isKey ? key : 0, run);
        UNROLLED for (int j = 0; j < SCORE_WIDTH; ++j) {
          const bool isSeen = HAS_RANGES ? IS_IN_RANGE(key + j, ranges[i]) : isKey;
          HELD(scores, i, at + j) = isSeen ? run[j] : -INFINITY;
        }
      }
      float newLargest = largest[i];
      HOT_LOOP for (int at = 0; at < 4 * SCORE_BLOCKS; ++at) {
        newLargest = fmax(newLargest, HELD(scores, i, at));
      }
      newLargest = fmax(newLargest, exchange(newLargest, 1, (local float*)spare));
      newLargest = fmax(newLargest, exchange(newLargest, 2, (local float*)spare));
      const float shift = newLargest == -INFINITY ? 0 : newLargest;
      const float shrink = EXPONENTIAL(largest[i] - shift);
      largest[i] = newLargest;
      total[i] *= shrink;
      HOT_LOOP for (int at = 0; at < 4 * VALUE_BLOCKS; ++at) HELD(sums, i, at) *= shrink;
      HOT_LOOP for (int at = 0; at < 4 * SCORE_BLOCKS; ++at) {
        HELD(scores, i, at) = EXPONENTIAL(HELD(scores, i, at) - shift);
        total[i] += HELD(scores, i, at);
      }
    }

    HOT_LOOP for (int key = 0; key < TILE_T; key += 2 * CHUNK) {
      const Fragment weights = FRAGMENT_OF_SUMS(scores + key / 2, spare + 2 * warpRow);
      UNROLLED for (int j = 0; j < VALUE_BLOCKS; ++j) {
        MULTIPLY(sums + 8 * j, weights, TURNED_FRAGMENT(values, VALUE_CHUNKS, key, 16 * j / CHUNK));
      }
    }
  }

  UNROLLED for (int i = 0; i < 2; ++i) {
    total[i] += exchange(total[i], 1, (local float*)spare);
    total[i] += exchange(total[i], 2, (local float*)spare);
  }
  // A lane holds only pairs of adjacent columns. Local memory regroups them for wider stores.
  AWAIT_COPIES(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  local uint4* results = tiles + warpRow * RESULT_CHUNKS;
  HOT_LOOP for (int i = 0; i < 2; ++i) {
    const bool isZeroed = IS_ZEROED(total[i]) && !(MENDS_NANS && isnan(total[i]));
    const float scale = KEYS == 0 ? 0 : 1 / total[i];
    HOT_LOOP for (int at = 0; at < 4 * VALUE_BLOCKS; at += 2) {
      local uint4* chunk = results + chunkAt(RESULT_CHUNKS, 8 * i + lane / 4, at + lane % 4 / 2);
      const float2 pair = (float2)(HELD(sums, i, at), HELD(sums, i, at + 1)) * scale;
      ((local float2*)chunk)[lane % 2] = isZeroed ? (float2)0 : pair;
    }
  }
  WARP_BARRIER();
  bool isUnfinished = false;
  HOT_LOOP for (int turn = 0; turn < VALUE_CHUNKS / 2; ++turn) {
    LOAD_RESULTS(turn);
    isUnfinished |= startsOver;
    HOT_LOOP for (int part = 0; part < CHUNK; part += FINISH_WIDTH) {
      if (!startsOver && query < QUERIES && column + part < VALUE_DEPTH) {
        finish(ARGUMENTS, batch, query, column + part, run + part);
      }
    }
  }
#if MENDS_NANS
  ROLLED for (int turn = 0; isUnfinished && turn < VALUE_CHUNKS / 2; ++turn) {
    LOAD_RESULTS(turn);
    ROLLED for (int part = 0; startsOver && part < CHUNK; part += FINISH_WIDTH) {
      if (query < QUERIES && column + part < VALUE_DEPTH) {
        finishAlone(ARGUMENTS, batch, query, column + part);
      }
    }
  }
#endif
}
