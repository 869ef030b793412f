// A symmetric matrix and its factors L D L^T. Back ends supply the loops, in one order:
//
//   factor(f, least_pivot)   Column j takes off the earlier columns' parts, first to last. A pivot
//                            below that share of its diagonal entry counts as none.
//   forward(f, y)            Solves with L, by its columns.
//   backward(f, y)           Solves with L^T, by the rows of L.
#pragma once

#include <cstdint>

namespace lotcast::balance {

inline constexpr int kMostRows = 4096;
inline constexpr int kMostColumns = 16384;

// `lower` is by columns and `upper` by rows. Each is padded to a stride that is a multiple of 8,
// and starts as zeros but for the matrix's lower triangle.
struct Cholesky {
  int size;
  int64_t stride;
  double* lower;
  double* upper;
  double* inverse;  // Of each pivot, or 0 for a row that depends on earlier ones.
};

}  // namespace lotcast::balance
