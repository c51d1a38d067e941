// A product on the matrix units. STAGES pairs of tiles are in local memory or on their way there.
// WARPS_M x WARPS_N warps divide a tile's sums, and WARPS_K such sets its depth.
//
// Given, besides what product_tiling.cl lists: stageLeft(batch, row, k, chunk) and stageRight,
// which fill a chunk of local memory or start to; MULTIPLY; RUN, the adjacent columns that a lane
// ends up with; and with several splits PARTIAL_SUMS, room for all their sums. With WARP_GROUPS,
// four warps of 16 rows each multiply together, as warp_groups.cl describes. With
// ROUNDS_OPERANDS, loadLeft(batch, row, k, chunk) and loadRight give the operands unrounded.

#define WARP_M (TILE_M / WARPS_M)
#define WARP_N (TILE_N / WARPS_N)
#define BLOCKS_M (WARP_M / 16)
#define BLOCKS_N (WARP_N / 16)
#define OWNERS (32 * WARPS_M * WARPS_N)
#define QUADS (2 * BLOCKS_M * BLOCKS_N)
#define STAGE_CHUNKS ((TILE_M + TILE_N) * ROW_CHUNKS)
#define QUAD(q) (sums[(q) / 2 / BLOCKS_N][(q) / 2 % BLOCKS_N] + (q) % 2 * 4)

// A lane ends up with LANE_ROWS x LANE_COLUMNS sums. Its row i and column j lie here in the result,
// and here in the blocks that matrix_units.cl describes.
#define LANE_ROWS (2 * BLOCKS_M)
#define LANE_COLUMNS (4 * BLOCKS_N)
#define RESULT_ROW(i) WITHIN(firstRow + warpRow + 8 * (i) + lane / 4, ROWS, TILE_M)
#define RESULT_COLUMN(j) \
  (Index)(firstColumn + warpColumn + ((j) / RUN * 4 + lane % 4) * RUN + (j) % RUN)
#define LANE_SUM(i, j) sums[(i) / 2][(j) / 4][(j) % 4 / 2 * 4 + (i) % 2 * 2 + (j) % 2]
#define FOR_LANE_SUMS(unrolling)                   \
  unrolling for (int j = 0; j < LANE_COLUMNS; ++j) \
    unrolling for (int i = 0; i < LANE_ROWS; ++i)

// Columns past the end get nothing, since their sums are dropped.
#define STAGE(step, slot)                                                                        \
  UNROLLED for (int turn = 0; turn < TURNS(TILE_M); ++turn) {                                    \
    const int row = ROW_OF(TILE_M, LEFT_ROWS_ADJACENT, turn);                                    \
    const int chunk = CHUNK_OF(TILE_M, LEFT_ROWS_ADJACENT, turn);                                \
    if (HAS_TURN(TILE_M, turn)) {                                                                \
      stageLeft(ARGUMENTS, batch, WITHIN(firstRow + row, ROWS, TILE_M),                          \
                (firstStep + (step)) * TILE_K + chunk * CHUNK,                                   \
                tiles + (slot) * STAGE_CHUNKS + chunkAt(ROW_CHUNKS, row, chunk));                \
    }                                                                                            \
  }                                                                                              \
  UNROLLED for (int turn = 0; turn < TURNS(TILE_N); ++turn) {                                    \
    const int row = ROW_OF(TILE_N, RIGHT_ROWS_ADJACENT, turn);                                   \
    const int chunk = CHUNK_OF(TILE_N, RIGHT_ROWS_ADJACENT, turn);                               \
    const Index column = firstColumn + columnInRow(RUN, row);                                    \
    if (HAS_TURN(TILE_N, turn) && IS_WITHIN(column, COLUMNS, TILE_N)) {                          \
      stageRight(ARGUMENTS, batch, column, (firstStep + (step)) * TILE_K + chunk * CHUNK,        \
                 tiles + (slot) * STAGE_CHUNKS + TILE_M * ROW_CHUNKS +                           \
                     chunkAt(ROW_CHUNKS, row, chunk));                                           \
    }                                                                                            \
  }

#define MULTIPLY_SLICE(slice)                                                     \
  {                                                                               \
    const int chunk = 2 * ((slice) * WARPS_K + warpK);                            \
    local const uint4* left = tiles + slot * STAGE_CHUNKS;                        \
    local const uint4* right = left + TILE_M * ROW_CHUNKS;                        \
    Fragment b[BLOCKS_N];                                                         \
    UNROLLED for (int j = 0; j < BLOCKS_N; ++j) {                                 \
      b[j] = rightFragment(right, ROW_CHUNKS, warpColumn + 16 * j, chunk);        \
    }                                                                             \
    UNROLLED for (int i = 0; i < BLOCKS_M; ++i) {                                 \
      const Fragment a = leftFragment(left, ROW_CHUNKS, warpRow + 16 * i, chunk); \
      UNROLLED for (int j = 0; j < BLOCKS_N; ++j) MULTIPLY(sums[i][j], a, b[j]);  \
    }                                                                             \
  }

KERNEL {
  BIND_ARGUMENTS;
  LOCATE_TILE;
  local uint4 tiles[LOCAL_CHUNKS] __attribute__((aligned(1024)));
  const uint lane = (uint)item % 32, warp = (uint)item / 32;
  const int warpRow = warp % WARPS_M * WARP_M, warpColumn = warp / WARPS_M % WARPS_N * WARP_N;
  const int warpK = WARPS_K == 1 ? 0 : warp / (WARPS_M * WARPS_N);

  Sum sums[BLOCKS_M][BLOCKS_N][8];
  UNROLLED for (int q = 0; q < QUADS; ++q) vstore4((Sum4)0, 0, QUAD(q));

  ROLLED for (int step = 0; step < max(STAGES - 1, 1); ++step) {
    if (step < steps) {
      STAGE(step, step)
    }
    END_COPY_GROUP();
  }
  int slot = 0, freeSlot = STAGES - 1;
  ROLLED for (Index step = 0; step < steps; ++step) {
    AWAIT_COPIES(STAGES > 2 ? STAGES - 2 : 0);
    // The matrix units get work first, and do it while the next addresses are worked out.
#if WARP_GROUPS && HAS_WARP_GROUPS
    SHOW_TILES_TO_WARP_GROUPS();
    barrier(CLK_LOCAL_MEM_FENCE);
    local const uint4* left = tiles + slot * STAGE_CHUNKS;
    START_GROUP_MULTIPLY(GROUP_INSTRUCTION, GROUP_SUMS, sums[0],
        left + warpRow / 64 * 64 * ROW_CHUNKS,
                         left + (TILE_M + warpColumn) * ROW_CHUNKS, ROW_CHUNKS);
#else
    barrier(CLK_LOCAL_MEM_FENCE);
    MULTIPLY_SLICE(0)
#endif
#if STAGES > 1
    if (step + STAGES - 1 < steps) {
      STAGE(step + STAGES - 1, freeSlot)
    }
    END_COPY_GROUP();
#endif
#if WARP_GROUPS && HAS_WARP_GROUPS
    AWAIT_GROUP_MULTIPLY(GROUP_SUMS, sums[0]);
#else
    HOT_LOOP for (int slice = 1; slice < ROW_CHUNKS / 2 / WARPS_K; ++slice) MULTIPLY_SLICE(slice)
#endif
    freeSlot = slot;
    slot = slot + 1 == STAGES ? 0 : slot + 1;
  }

  bool finishes = warpK == 0;
#if WARPS_K > 1
  local Sum4* others = (local Sum4*)tiles + (uint)item % OWNERS;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (warpK > 0) {
    UNROLLED for (int q = 0; q < QUADS; ++q) {
      others[((warpK - 1) * QUADS + q) * OWNERS] = vload4(0, QUAD(q));
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (warpK == 0) {
    UNROLLED for (int q = 0; q < (WARPS_K - 1) * QUADS; ++q) {
      vstore4(vload4(0, QUAD(q % QUADS)) + others[q * OWNERS], 0, QUAD(q % QUADS));
    }
  }
#endif

#if SPLITS > 1
  // Nothing waits: whichever work-group arrives last adds up all the splits, in a fixed order.
  global Sum4* partial = (global Sum4*)PARTIAL_SUMS + tile * SPLITS * QUADS * OWNERS + item;
  if (finishes) {
    UNROLLED for (int q = 0; q < QUADS; ++q)
        partial[(split * QUADS + q) * OWNERS] = vload4(0, QUAD(q));
  }
  local int* arrivals = (local int*)tiles;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (item == 0) {
    DEVICE_FENCE();
    *arrivals = atomic_inc(tickets + tile) + 1;
    DEVICE_FENCE();
    if (*arrivals == SPLITS) tickets[tile] = 0;
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  finishes = finishes && *arrivals == SPLITS;
  if (finishes) {
    UNROLLED for (int q = 0; q < QUADS; ++q) {
      Sum4 total = 0;
      UNROLLED for (int s = 0; s < SPLITS; ++s) total += partial[(s * QUADS + q) * OWNERS];
      vstore4(total, 0, QUAD(q));
    }
  }
#endif
  if (!finishes) return;

#if ROUNDS_OPERANDS
  // In tf32 the largest floats round to infinity, and splitting an infinity gives NaN. Either way
  // the sum is not finite, so only such sums are done again, directly, and the loop above needs no
  // test. Zero times a sum is NaN unless the sum is finite.
  Sum probe = 0;
  FOR_LANE_SUMS(HOT_LOOP) {
    if (IS_WITHIN(RESULT_COLUMN(j), COLUMNS, TILE_N)) probe += 0 * LANE_SUM(i, j);
  }
  if (isnan(probe)) {
    // A rolled loop over `sums` itself would keep them out of registers.
    Sum copies[LANE_ROWS][LANE_COLUMNS];
    FOR_LANE_SUMS(HOT_LOOP) copies[i][j] = LANE_SUM(i, j);
    FOR_LANE_SUMS(ROLLED) {
      if (isfinite(copies[i][j]) || !IS_WITHIN(RESULT_COLUMN(j), COLUMNS, TILE_N)) continue;
      Sum total = 0;
      ROLLED for (Index k = 0; k < DEPTH && !isnan(total); k += CHUNK) {
        Sum a[CHUNK], b[CHUNK];
        loadLeft(ARGUMENTS, batch, RESULT_ROW(i), k, a);
        loadRight(ARGUMENTS, batch, RESULT_COLUMN(j), k, b);
        UNROLLED for (int c = 0; c < CHUNK; ++c) total += a[c] * b[c];
      }
      copies[i][j] = total;
    }
    FOR_LANE_SUMS(HOT_LOOP) LANE_SUM(i, j) = copies[i][j];
  }
#endif

  // Rows past the end repeat other rows' work, which keeps branches from between the loads. They
  // store the same bits again, as long as no result shares memory with what the kernel reads.
  HOT_LOOP for (int j = 0; j < LANE_COLUMNS; j += FINISH_WIDTH) {
    if (!IS_WITHIN(RESULT_COLUMN(j), COLUMNS, TILE_N)) continue;
    HOT_LOOP for (int i = 0; i < LANE_ROWS; ++i) {
      Sum run[FINISH_WIDTH];
      UNROLLED for (int c = 0; c < FINISH_WIDTH; ++c) run[c] = LANE_SUM(i, j + c);
      finish(ARGUMENTS, batch, RESULT_ROW(i), RESULT_COLUMN(j), run);
    }
  }
}
