// Attention in one pass over the keys, with a running maximum and total, so that the scores never
// reach memory. A work-group takes TILE_Q queries, and TILE_T keys at a time. Each work-item holds
// 4 x 4 scores, and for the same four queries a share of the result's columns.
//
// Given, besides what attention.cl lists: TILE_Q; KEY_DEPTH, a multiple of 4; VALUE_DEPTH, and
// PADDED_VALUE_DEPTH, a multiple of TILE_T; and loadQuery(batch, row, k, chunk), loadKey and
// loadValue, which give four elements with zeros past the depth.

#define ITEMS_T (TILE_T / 4)
#define VALUE_BLOCKS (PADDED_VALUE_DEPTH / TILE_T)
#define COLUMN_OF(c) ((c) / 4 * TILE_T + 4 * x + (c) % 4)

#define LOAD_TRANSPOSED(load, tile, rows, first, size)                                       \
  for (int i = item; i < rows * KEY_DEPTH / 4; i += THREADS) {                               \
    const int row = i % rows, k = i / rows * 4;                                              \
    Sum chunk[4];                                                                            \
    load(ARGUMENTS, batch, min((Index)(first + row), (Index)size - 1), k, chunk);            \
    UNROLLED for (int j = 0; j < 4; ++j) ((local Sum*)tile)[(k + j) * rows + row] = chunk[j]; \
  }

KERNEL {
  BIND_ARGUMENTS;
  const int item = get_local_id(0), x = item % ITEMS_T, y = item / ITEMS_T;
  const Index firstQuery = (Count)get_group_id(0) % QUERY_TILES * TILE_Q;
  const Index batch = (Count)get_group_id(0) / QUERY_TILES;
  local Sum4 queries[KEY_DEPTH][TILE_Q / 4];
  // The keys, transposed, and then the values.
  local Sum4 operand[(KEY_DEPTH > PADDED_VALUE_DEPTH ? KEY_DEPTH : PADDED_VALUE_DEPTH) * ITEMS_T];
  local Sum4 weights[TILE_T][TILE_Q / 4 + 1];
  volatile local Sum4 perItem[THREADS];

  LOAD_TRANSPOSED(loadQuery, queries, TILE_Q, firstQuery, QUERIES)
  LOCATE_KEYS;
  Index ranges[4][2];
  UNROLLED for (int i = 0; i < 4; ++i) {
    loadRange(ARGUMENTS, batch, QUERY_OR_LAST(firstQuery + 4 * y + i), ranges[i]);
  }
  Sum start[2];
  loadStart(ARGUMENTS, batch, start);
  // Each vector's components are the four queries.
  Sum4 largest = start[0], total = x == 0 ? start[1] : 0, sums[4 * VALUE_BLOCKS];
  UNROLLED for (int c = 0; c < 4 * VALUE_BLOCKS; ++c) sums[c] = 0;

  ROLLED for (Index firstKey = beginKey; firstKey < endKey; firstKey += TILE_T) {
    barrier(CLK_LOCAL_MEM_FENCE);
    LOAD_TRANSPOSED(loadKey, operand, TILE_T, firstKey, endKey)
    barrier(CLK_LOCAL_MEM_FENCE);
    Sum4 scores[4] = {0, 0, 0, 0};
    PARTLY_UNROLLED for (int k = 0; k < KEY_DEPTH; ++k) {
      const Sum4 q = queries[k][y], key = operand[k * ITEMS_T + x];
      scores[0] += q * key.s0;
      scores[1] += q * key.s1;
      scores[2] += q * key.s2;
      scores[3] += q * key.s3;
    }
    Sum4 newLargest = largest;
    UNROLLED for (int j = 0; j < 4; ++j) {
      const Index key = firstKey + 4 * x + j;
      Sum byQuery[4];
      vstore4(scores[j], 0, byQuery);
      UNROLLED for (int i = 0; i < 4; ++i) {
        toScores(ARGUMENTS, batch, QUERY_OR_LAST(firstQuery + 4 * y + i), min(key, endKey - 1),
                 byQuery + i);
        byQuery[i] = IS_IN_RANGE(key, ranges[i]) ? byQuery[i] : -INFINITY;
      }
      scores[j] = vload4(0, byQuery);
      newLargest = fmax(newLargest, scores[j]);
    }
    perItem[item] = newLargest;
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLLED for (int other = 0; other < ITEMS_T; ++other) {
      newLargest = fmax(newLargest, perItem[y * ITEMS_T + other]);
    }
    // While every key so far is masked, there is nothing to subtract.
    const Sum4 shift = select(newLargest, (Sum4)0, newLargest == (Sum4)(-INFINITY));
    const Sum4 shrink = exp(largest - shift);
    largest = newLargest;
    total *= shrink;
    UNROLLED for (int c = 0; c < 4 * VALUE_BLOCKS; ++c) sums[c] *= shrink;
    UNROLLED for (int j = 0; j < 4; ++j) {
      const Sum4 weight = exp(scores[j] - shift);
      weights[4 * x + j][y] = weight;
      total += weight;
    }
    for (int i = item; i < TILE_T * PADDED_VALUE_DEPTH / 4; i += THREADS) {
      const Index key = firstKey + i / (PADDED_VALUE_DEPTH / 4);
      Sum chunk[4];
      loadValue(ARGUMENTS, batch, min(key, endKey - 1), i % (PADDED_VALUE_DEPTH / 4) * 4, chunk);
      operand[i] = key < endKey ? vload4(0, chunk) : (Sum4)0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    PARTLY_UNROLLED for (int t = 0; t < TILE_T; ++t) {
      const Sum4 weight = weights[t][y];
      UNROLLED for (int block = 0; block < VALUE_BLOCKS; ++block) {
        const Sum4 value = operand[(t * VALUE_BLOCKS + block) * ITEMS_T + x];
        sums[4 * block + 0] += weight * value.s0;
        sums[4 * block + 1] += weight * value.s1;
        sums[4 * block + 2] += weight * value.s2;
        sums[4 * block + 3] += weight * value.s3;
      }
    }
  }

  perItem[item] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  total = KEYS == 0 ? 1 : 0;
  UNROLLED for (int other = 0; other < ITEMS_T; ++other) total += perItem[y * ITEMS_T + other];
  Sum totals[4];
  vstore4(total, 0, totals);
  const Sum4 scale = 1 / total;
  Sum4 all = 0;
  UNROLLED for (int c = 0; c < 4 * VALUE_BLOCKS; ++c) all += sums[c];
  const bool startsOver = MENDS_NANS && any(isnan(all));
  HOT_LOOP for (int c = 0; c < 4 * VALUE_BLOCKS; c += FINISH_WIDTH) {
    Sum byColumn[FINISH_WIDTH][4];
    UNROLLED for (int j = 0; j < FINISH_WIDTH; ++j) vstore4(sums[c + j] * scale, 0, byColumn[j]);
    HOT_LOOP for (int i = 0; i < 4; ++i) {
      Sum run[FINISH_WIDTH];
      UNROLLED for (int j = 0; j < FINISH_WIDTH; ++j) {
        run[j] = IS_ZEROED(totals[i]) ? 0 : byColumn[j][i];
      }
      const Index query = firstQuery + 4 * y + i;
      if (!startsOver && query < QUERIES && COLUMN_OF(c) < VALUE_DEPTH) {
        finish(ARGUMENTS, batch, query, COLUMN_OF(c), run);
      }
    }
  }
#if MENDS_NANS
  ROLLED for (int at = 0; startsOver && at < 16 * VALUE_BLOCKS / FINISH_WIDTH; ++at) {
    const Index query = firstQuery + 4 * y + at % 4, column = COLUMN_OF(at / 4 * FINISH_WIDTH);
    if (query < QUERIES && column < VALUE_DEPTH) finishAlone(ARGUMENTS, batch, query, column);
  }
#endif
}
