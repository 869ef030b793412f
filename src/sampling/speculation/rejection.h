// One step of rejection sampling (Leviathan et al., 2023; Chen et al., 2023).
#pragma once

#include "sampling/row_steps.h"

namespace lotcast::sampling {

// Accepts `draft` with probability min(1, p / q), and otherwise draws from max(p - q, 0), so that
// the token follows p. Returns the token, or -1 for a bad row. `draft_probs` need not sum to 1,
// and may end before the row does.
// `rows` is the back end's maker of rows of probabilities.
template <class Rows, ReportingRow Row, class Team>
LOTCAST_HD int32_t accept_or_redraw(const Rows& rows, Row& row, const RowTask& task, int32_t draft,
                                    const Slice& draft_probs, const DrawWriter& out,
                                    Cell<Team> cell) {
  const auto drafted = rows.of(draft_probs);
  if (drafted.status() != Status::ok) {
    out.write(cell, drafted.status(), -1);
    return -1;
  }
  const Sieve sieve = settled_sieve(row, task.filters);
  const auto target = distribution(row, LogprobsMode::processed, task.filters, sieve);
  const double to_probability = 1.0 / drafted.total();
  const float p = target.probability(row.logit(draft), draft, target.share());
  const double q = draft_probs.at(draft) * to_probability;
  int32_t token = draft;
  if (p == 0 || numerics::uniform(task.noise, numerics::kAcceptTest) * q > p) {
    const auto rest = rows.residual(row, target, draft_probs, to_probability, draft);
    // Nothing is left only where p equals q up to rounding, and then p itself is right.
    token = rest.status() == Status::ok
                ? rest.draw(numerics::uniform(task.noise, numerics::kResidualDraw))
                : static_cast<int32_t>(numerics::id_of(draw(row, task.filters, sieve, task.noise)));
  }
  write_token(row, task, sieve, token, out, cell);
  return token;
}

// What verify does at a node when it has the drafts' probabilities. Past the last draft it samples.
template <class Rows, ReportingRow Row, class Team>
LOTCAST_HD int32_t reject_or_sample(const Rows& rows, Row& row, const RowTask& task,
                                    const Request& request, int32_t node, const DrawWriter& out,
                                    Cell<Team> cell) {
  const int32_t draft = node < request.tree().size() ? request.tree().token(cell.row, node) : -1;
  return draft < 0 || row.status() != Status::ok
             ? sample_row(row, task, out, cell)
             : accept_or_redraw(rows, row, task, draft, request.drafted(cell.row, node), out, cell);
}

}  // namespace lotcast::sampling
