// Dense L D L^T for the interior-point solver. Each entry's sum runs in the same order on every
// target, so all of them get the same bits.
#if defined(LOTCAST_SIMD_CHOLESKY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOTCAST_SIMD_CHOLESKY_INL_H
#undef LOTCAST_SIMD_CHOLESKY_INL_H
#else
#define LOTCAST_SIMD_CHOLESKY_INL_H
#endif

#include "backend/cpu/simd/vectors-inl.h"
#include "parallel/interrupt.h"

HWY_BEFORE_NAMESPACE();
namespace lotcast::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Doubles load(const double* from) {
  return hn::LoadU(kDoubles, from);
}

// Subtracts the listed columns' contributions from a tile. The tile is kColumns columns wide from
// column j, and kVectors vectors tall from row i.
template <int kColumns, int kVectors>
HWY_INLINE void eliminate_tile(const Cholesky& f, std::span<const uint16_t> columns, int j, int i) {
  Doubles sums[kColumns * kVectors];
  const auto index = [&](int s) {
    return f.lower + (j + s / kVectors) * f.stride + i + s % kVectors * kWideLanes;
  };
  LOTCAST_UNROLL
  for (int s = 0; s < kColumns * kVectors; ++s) {
    sums[s] = load(index(s));
  }
  for (const int k : columns) {
    LOTCAST_UNROLL
    for (int s = 0; s < kColumns * kVectors; ++s) {
      const Doubles multiple = hn::Set(kDoubles, f.upper[(j + s / kVectors) * f.stride + k]);
      sums[s] = sums[s] - multiple * load(f.lower + k * f.stride + i + s % kVectors * kWideLanes);
    }
  }
  LOTCAST_UNROLL
  for (int s = 0; s < kColumns * kVectors; ++s) {
    hn::StoreU(sums[s], kDoubles, index(s));
  }
}

template <int kColumns>
HWY_INLINE void eliminate(const Cholesky& f, int begin, int end, int j) {
  // In a sparse program, most earlier columns have nothing in these rows.
  uint16_t listed[balance::kMostRows];
  size_t size = 0;
  for (int k = begin; k < end; ++k) {
    uint64_t bits = 0;
    for (int c = 0; c < kColumns; ++c) {
      bits |= std::bit_cast<uint64_t>(f.upper[(j + c) * f.stride + k]);
    }
    listed[size] = static_cast<uint16_t>(k);
    size += bits != 0 ? 1 : 0;
  }
  const std::span<const uint16_t> columns(listed, size);
  int i = size > 0 ? j / kWideLanes * kWideLanes : f.size;
  for (; i + kWideLanes < f.size; i += 2 * kWideLanes) {
    eliminate_tile<kColumns, 2>(f, columns, j, i);
  }
  if (i < f.size) {
    eliminate_tile<kColumns, 1>(f, columns, j, i);
  }
}

// Columns are eliminated in panels of kPanel, which share each read of the earlier columns, because
// those do not fit the L1 cache.
void factor_cholesky(const Cholesky& given, double least_pivot) {
  constexpr int kPanel = 4;
  const Cholesky f = given;
  for (int j = 0; j < f.size; ++j) {
    f.inverse[j] = least_pivot * f.lower[j * f.stride + j];  // Holds the pivot's threshold for now.
  }
  for (int j = 0; j < f.size; ++j) {
    parallel::Interruptible::checkpoint(int64_t{j} * (f.size - j));
    const int first = j / kPanel * kPanel;
    const bool in_panel = first + kPanel <= f.size;
    if (in_panel && j == first) {
      eliminate<kPanel>(f, 0, j, j);
    }
    eliminate<1>(f, in_panel ? first : 0, j, j);
    double* column = f.lower + j * f.stride;
    double* row = f.upper + j * f.stride;  // Until now it holds L D; from here on, L.
    for (int k = 0; k < j; ++k) {
      row[k] *= f.inverse[k];
    }
    const double inverse = f.inverse[j] = column[j] > f.inverse[j] ? 1 / column[j] : 0;
    std::fill(column + j / kWideLanes * kWideLanes, column + j + 1, 0.0);
    for (int i = j + 1; i < f.size; ++i) {
      f.upper[i * f.stride + j] = column[i];
    }
    for (int i = j / kWideLanes * kWideLanes; i < f.size; i += kWideLanes) {
      hn::StoreU(load(column + i) * hn::Set(kDoubles, inverse), kDoubles, column + i);
    }
  }
}

HWY_INLINE void subtract_multiple(double multiple, const double* from, int begin, int end,
                                  double* to) {
  for (int i = begin / kWideLanes * kWideLanes; i < end; i += kWideLanes) {
    hn::StoreU(load(to + i) - hn::Set(kDoubles, multiple) * load(from + i), kDoubles, to + i);
  }
}

void solve_forward(const Cholesky& given, double* y) {
  const Cholesky f = given;
  for (int k = 0; k < f.size; ++k) {
    subtract_multiple(y[k], f.lower + k * f.stride, k, f.size, y);
  }
}

void solve_backward(const Cholesky& given, double* y) {
  const Cholesky f = given;
  for (int k = f.size - 1; k > 0; --k) {
    subtract_multiple(y[k], f.upper + k * f.stride, 0, k, y);
  }
}

}  // namespace
}  // namespace lotcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
