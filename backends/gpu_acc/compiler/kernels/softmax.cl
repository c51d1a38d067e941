// Given, besides what rows.cl lists: LOGARITHM, and finish(row, position, values).

KERNEL {
  BIND_ARGUMENTS;
  LOCATE_ROW;
  volatile local Sum spare[THREADS];
  HOLD_ROW;

  Sum largest = -INFINITY;
  FOR_RUNS {
    FETCH;
    FOR_VALUES largest = fmax(largest, values[i]);
  }
  ACROSS_LANES(fmax, largest)

  // For a logarithm the largest values' terms, which are 1, are counted apart. Else the others
  // would round away, and a confident class would get a log-probability of 0.
  Sum total = 0, ties = 0;
  FOR_RUNS {
    FETCH;
    FOR_VALUES {
      const bool isTie = LOGARITHM && values[i] - largest == 0;
      total += isTie ? 0 : exp(values[i] - largest);
      ties += isTie ? 1 : 0;
    }
  }
  ACROSS_LANES(ADD, total)
#if LOGARITHM
  ACROSS_LANES(ADD, ties)
#endif

  if (wantedRow != row) return;
  const Sum scale = LOGARITHM ? log1p(total + (ties - 1)) : 1 / total;
  FOR_RUNS {
    FETCH;
    FOR_VALUES {
      const Sum shifted = values[i] - largest;
      values[i] = LOGARITHM ? shifted - scale : exp(shifted) * scale;
    }
    finish(ARGUMENTS, row, POSITION, values);
  }
}
