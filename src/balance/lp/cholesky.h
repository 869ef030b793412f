// A symmetric matrix and its factors L D L^T. Each back end supplies a Factoriser with these
// three functions, and all of them sum in the same order so as to get the same bits:
//
//   factor(f, least_pivot)   Subtracts from each column the earlier columns' parts, first to last.
//   A
//                            pivot below least_pivot times its diagonal entry counts as zero.
//   forward(f, y)            Solves with L, by its columns.
//   backward(f, y)           Solves with L^T, by the rows of L.
#pragma once

#include <cstdint>

namespace lotcast::balance {

inline constexpr int kMostRows = 4096;
inline constexpr int kMostColumns = 16384;

// `lower` stores the factor by columns and `upper` by rows, each with a stride that is a multiple
// of 8. Before factoring, `lower` holds the matrix's lower triangle, and is otherwise zero.
struct Cholesky {
  int size;
  int64_t stride;
  double* lower;
  double* upper;
  double* inverse;  // Of each pivot, or 0 for a row that depends on earlier ones.
};

}  // namespace lotcast::balance
