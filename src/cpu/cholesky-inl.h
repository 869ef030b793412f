// Dense L D L^T for the interior-point solver. Each entry's sum runs in the same order on every
// target, so all of them get the same bits.

HWY_INLINE Doubles load(const double* from) {
  return hn::LoadU(kDoubles, from);
}

// Takes the earlier columns' part out of kVectors vectors of column j, from row i down.
template <int kVectors>
HWY_INLINE void eliminate(const Cholesky& f, const double* multiples, int j, int i) {
  Doubles sums[kVectors];
  for (int v = 0; v < kVectors; ++v) {
    sums[v] = load(f.lower + j * f.stride + i + v * kWideLanes);
  }
  for (int k = 0; k < j; ++k) {
    const Doubles multiple = hn::Set(kDoubles, multiples[k]);
    for (int v = 0; v < kVectors; ++v) {
      sums[v] = sums[v] - multiple * load(f.lower + k * f.stride + i + v * kWideLanes);
    }
  }
  for (int v = 0; v < kVectors; ++v) {
    hn::StoreU(sums[v], kDoubles, f.lower + j * f.stride + i + v * kWideLanes);
  }
}

void factor_cholesky(const Cholesky& given, double least_pivot) {
  const Cholesky f = given;
  for (int j = 0; j < f.size; ++j) {
    double* column = f.lower + j * f.stride;
    double* row = f.upper + j * f.stride;  // Until now it holds L D; from here on, L.
    const double original = column[j];
    int i = j / kWideLanes * kWideLanes;
    for (; i + 3 * kWideLanes < f.size; i += 4 * kWideLanes) {
      eliminate<4>(f, row, j, i);
    }
    for (; i < f.size; i += kWideLanes) {
      eliminate<1>(f, row, j, i);
    }
    for (int k = 0; k < j; ++k) {
      row[k] *= f.inverse[k];
    }
    const double inverse = f.inverse[j] = column[j] > least_pivot * original ? 1 / column[j] : 0;
    std::fill(column + j / kWideLanes * kWideLanes, column + j + 1, 0.0);
    for (i = j + 1; i < f.size; ++i) {
      f.upper[i * f.stride + j] = column[i];
      column[i] *= inverse;
    }
  }
}

HWY_INLINE void subtract_multiple(double multiple, const double* from, int begin, int end,
                                  double* to) {
  for (int i = begin / kWideLanes * kWideLanes; i < end; i += kWideLanes) {
    hn::StoreU(load(to + i) - hn::Set(kDoubles, multiple) * load(from + i), kDoubles, to + i);
  }
}

void solve_cholesky(const Cholesky& given, double* y) {
  const Cholesky f = given;
  for (int k = 0; k < f.size; ++k) {
    subtract_multiple(y[k], f.lower + k * f.stride, k, f.size, y);
  }
  for (int k = 0; k < f.size; ++k) {
    y[k] *= f.inverse[k];
  }
  for (int k = f.size - 1; k > 0; --k) {
    subtract_multiple(y[k], f.upper + k * f.stride, 0, k, y);
  }
}
