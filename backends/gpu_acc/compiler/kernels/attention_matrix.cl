// Attention on the matrix units, in one pass over the keys as in attention_portable.cl. Each warp
// takes 16 queries. The work-group takes TILE_T keys at a time, while the next are on their way.
//
// Given: QUERIES, KEYS; KEY_CHUNKS, the chunks of a padded query or key; VALUE_DEPTH, and
// PADDED_VALUE_DEPTH, a multiple of 32; SCALE; CHUNK, the elements of a chunk; LOCAL_CHUNKS;
// EXPONENTIAL; MULTIPLY, FRAGMENT_OF_SUMS and TURNED_FRAGMENT from matrix_units.cl;
// stageQuery(batch, row, k, chunk), stageKey and stageValue; loadBias(batch, query, key, values),
// which gives BIAS_WIDTH keys; and finish(batch, query, column, values), with FINISH_WIDTH columns.

#define TILE_Q (THREADS / 2)
#define QUERY_TILES ((QUERIES + TILE_Q - 1) / TILE_Q)
#define VALUE_CHUNKS (PADDED_VALUE_DEPTH / CHUNK)
#define STAGE_CHUNKS (TILE_T * (KEY_CHUNKS + VALUE_CHUNKS))
#define SCORE_BLOCKS (TILE_T / 16)
#define VALUE_BLOCKS (PADDED_VALUE_DEPTH / 16)
#define RESULT_CHUNKS (PADDED_VALUE_DEPTH / 4)
// The element that a lane holds as number `at` of its query `i`.
#define HELD(blocks, i, at) blocks[(at) / 4 * 8 + (at) % 4 / 2 * 4 + (i) * 2 + (at) % 2]

// The tile's `row` gets the position first + offsetOf(row).
#define STAGE_ROWS(stage, tile, rows, rowChunks, first, size, offsetOf)                        \
  UNROLLED for (int turn = 0; turn < ((rows) * (rowChunks) + THREADS - 1) / THREADS; ++turn) { \
    const uint row = (turn * THREADS + item) / (rowChunks);                                    \
    const uint chunk = (turn * THREADS + item) % (rowChunks);                                  \
    const Index position = (first) + (Index)offsetOf(row);                                     \
    local uint4* to = (tile) + chunkAt(rowChunks, row, chunk);                                 \
    if ((rows) * (rowChunks) % THREADS != 0 && row >= (rows)) continue;                        \
    if ((size) % (rows) == 0 || position < (size)) {                                           \
      stage(ARGUMENTS, batch, position, chunk * CHUNK, to);                                    \
    } else {                                                                                   \
      *to = 0;                                                                                 \
    }                                                                                          \
  }
#define QUERY_IN(row) (row)
// In this order a lane's scores belong to runs of adjacent keys, whose bias is one load.
#define KEY_IN(row) columnInRow(CHUNK, row)

#define STAGE_KEYS(first, tiles)                                                                   \
  if ((first) < KEYS) {                                                                            \
    STAGE_ROWS(stageKey, tiles, TILE_T, KEY_CHUNKS, first, KEYS, KEY_IN)                           \
    STAGE_ROWS(stageValue, tiles + TILE_T * KEY_CHUNKS, TILE_T, VALUE_CHUNKS, first, KEYS, KEY_IN) \
  }                                                                                                \
  END_COPY_GROUP();

KERNEL {
  BIND_ARGUMENTS;
  const uint item = get_local_id(0), lane = item % 32, warpRow = item / 32 * 16;
  const Index firstQuery = (Count)get_group_id(0) % QUERY_TILES * TILE_Q;
  const Index batch = (Count)get_group_id(0) / QUERY_TILES;
  local uint4 tiles[LOCAL_CHUNKS];
  local uint4 spare[THREADS];
  local uint4* queries = tiles + 2 * STAGE_CHUNKS;

  STAGE_ROWS(stageQuery, queries, TILE_Q, KEY_CHUNKS, firstQuery, QUERIES, QUERY_IN)
  STAGE_KEYS(0, tiles)
  float largest[2] = {-INFINITY, -INFINITY}, total[2] = {0, 0}, sums[8 * VALUE_BLOCKS];
  UNROLLED for (int s = 0; s < 8 * VALUE_BLOCKS; ++s) sums[s] = 0;

  ROLLED for (Index firstKey = 0; firstKey < KEYS; firstKey += TILE_T) {
    const uint slot = (Count)firstKey / TILE_T % 2;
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
      const Index query = min(firstQuery + (Index)(warpRow + 8 * i + lane / 4), (Index)QUERIES - 1);
      HOT_LOOP for (int at = 0; at < 4 * SCORE_BLOCKS; at += BIAS_WIDTH) {
        const Index key = firstKey + (at / CHUNK * 4 + lane % 4) * CHUNK + at % CHUNK;
        const bool isKey = KEYS % TILE_T == 0 || key < KEYS;
        float bias[BIAS_WIDTH];
        loadBias(ARGUMENTS, batch, query, isKey ? key : 0, bias);
        UNROLLED for (int j = 0; j < BIAS_WIDTH; ++j) {
          const float score = HELD(scores, i, at + j) * (float)SCALE + bias[j];
          HELD(scores, i, at + j) = isKey ? score : -INFINITY;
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
    const float scale = KEYS == 0 ? 0 : 1 / total[i];
    HOT_LOOP for (int at = 0; at < 4 * VALUE_BLOCKS; at += 2) {
      local uint4* chunk = results + chunkAt(RESULT_CHUNKS, 8 * i + lane / 4, at + lane % 4 / 2);
      ((local float2*)chunk)[lane % 2] = (float2)(HELD(sums, i, at), HELD(sums, i, at + 1)) * scale;
    }
  }
  WARP_BARRIER();
  HOT_LOOP for (int turn = 0; turn < VALUE_CHUNKS / 2; ++turn) {
    const uint row = (turn * 32 + lane) / VALUE_CHUNKS;
    const Index query = firstQuery + warpRow + row;
    const Index column = (turn * 32 + lane) % VALUE_CHUNKS * CHUNK;
    float run[CHUNK];
    UNROLLED for (int j = 0; j < CHUNK / 4; ++j) {
      vstore4(as_float4(results[chunkAt(RESULT_CHUNKS, row, column / 4 + j)]), j, run);
    }
    HOT_LOOP for (int part = 0; part < CHUNK; part += FINISH_WIDTH) {
      if (query < QUERIES && column + part < VALUE_DEPTH) {
        finish(ARGUMENTS, batch, query, column + part, run + part);
      }
    }
  }
}
