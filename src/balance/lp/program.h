// The balancing problem as a linear program. docs/balancing.md gives its rows and columns.
#pragma once

#include "arrays/output.h"
#include "balance/exact/graph.h"
#include "lotcast/balance.h"
#include "parallel/team.h"

namespace lotcast::balance {

LOTCAST_HD int program_rows(const Graph& graph) {
  return graph.replicated_count + graph.ranks;
}

LOTCAST_HD int program_columns(const Graph& graph) {
  return graph.replicated_slots() + graph.ranks + 2;
}

// The sum of the loads, but at least 1, since the program divides by it.
LOTCAST_HD double total_load(const arrays::Matrix& loads) {
  double total = 0;
  for (int64_t expert = 0; expert < loads.columns; ++expert) {
    total += loads.real(0, expert);
  }
  return numerics::larger(total, 1.0);
}

struct ProgramWriter {
  int m, n;
  arrays::Output<double> a, b, c;

  ProgramWriter(const ProgramView& out, const Graph& graph, int gpu)
      : m(program_rows(graph)),
        n(program_columns(graph)),
        a("linear_program", "out.a", out.a, {m, n}, 1, gpu),
        b("linear_program", "out.b", out.b, {m}, 1, gpu),
        c("linear_program", "out.c", out.c, {n}, 1, gpu) {}

  template <class Team>
  LOTCAST_HD void write(const Graph& graph, const arrays::Matrix& loads) const {
    const double total = total_load(loads);
    const int per_rank = graph.slots / graph.ranks;
    const int replicated = graph.replicated_count;
    for (int row = 0; row < m; ++row) {
      parallel::share_out<Team>(n, [&](int column) { a(row, column) = 0; });
    }
    parallel::phase<Team>(graph.replicated_slots(), [&](int column) {
      const int32_t slot = graph.rank_slots[column];
      a(index_in(graph.replicated, replicated, graph.expert_of[slot]), column) = 1;
      a(replicated + graph.rank_of[slot], column) = 1;
    });
    // The last column is the artificial variable's. It is b minus the sum of the other columns,
    // which makes x = 1 feasible.
    parallel::share_out<Team>(replicated, [&](int row) {
      b(row) = loads.real(0, graph.replicated[row]) / total;
      a(row, n - 1) = b(row) - graph.copies(graph.replicated[row]);
    });
    parallel::share_out<Team>(graph.ranks, [&](int rank) {
      double own = 0;
      for (int slot = rank * per_rank; slot < (rank + 1) * per_rank; ++slot) {
        own -= graph.copies(graph.expert_of[slot]) == 1
                   ? loads.real(0, graph.expert_of[slot]) / total
                   : 0;
      }
      b(replicated + rank) = own;
      a(replicated + rank, graph.replicated_slots() + rank) = 1;
      a(replicated + rank, n - 2) = -1;
      a(replicated + rank, n - 1) = own - (graph.rank_first[rank + 1] - graph.rank_first[rank]);
    });
    // The artificial variable must cost more than it can save, which grows with a rank's slots.
    parallel::share_out<Team>(n, [&](int column) {
      c(column) = column == n - 1 ? numerics::larger(1000, 2 * per_rank) : column == n - 2 ? 1 : 0;
    });
  }
};

}  // namespace lotcast::balance
