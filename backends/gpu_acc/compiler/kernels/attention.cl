// What attention_portable.cl and attention_matrix.cl share.
//
// Given: QUERIES, KEYS; HAS_RANGES, whether lengths or a window hide keys;
// loadRange(batch, query, range), the first key that a query may see and the end;
// loadStart(batch, start), the maximum and the total that a softmax starts from;
// toScores(batch, query, key, products), which turns SCORE_WIDTH products into scores in place;
// ZEROES_BLIND_ROWS and ZEROES_NAN_ROWS; and finish(batch, query, column, values), which takes
// FINISH_WIDTH columns.
//
// A tile may give a NaN that the definition does not: it multiplies a hidden value, which may not be
// finite, by a weight of zero, and it cannot split an infinite float32. Then MENDS_NANS is set, and
// finishAlone(batch, query, column) computes such results again, slowly but as they are defined.

#define QUERY_TILES ((QUERIES + TILE_Q - 1) / TILE_Q)
#define QUERY_OR_LAST(query) min((Index)(query), (Index)QUERIES - 1)

// Declares beginKey and endKey: the keys that the work-group's queries see, from the start of a tile.
#define LOCATE_KEYS                                                                 \
  Index firstRange[2], lastRange[2];                                                \
  loadRange(ARGUMENTS, batch, firstQuery, firstRange);                              \
  loadRange(ARGUMENTS, batch, QUERY_OR_LAST(firstQuery + TILE_Q - 1), lastRange);   \
  const Index beginKey = (Count)firstRange[0] / TILE_T * TILE_T, endKey = lastRange[1]

#define IS_IN_RANGE(key, range) ((Count)((key) - (range)[0]) < (Count)((range)[1] - (range)[0]))

// Whether a row with this total of weights gives zeros.
#if ZEROES_NAN_ROWS
#define IS_ZEROED(total) !((total) > 0)
#elif ZEROES_BLIND_ROWS
#define IS_ZEROED(total) ((total) == 0)
#else
#define IS_ZEROED(total) false
#endif
