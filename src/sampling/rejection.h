// One step of rejection sampling (Leviathan et al., 2023; Chen et al., 2023).
#pragma once

#include "cpu/probability_row.h"
#include "cpu/row.h"
#include "sampling/row_steps.h"

namespace lotcast::sampling {

// Accepts `draft` with probability min(1, p / q), and otherwise draws from max(p - q, 0), so that
// the token follows p. Returns the token, or -1 for a bad row. `draft_probs` need not sum to 1.
inline int32_t accept_or_redraw(const cpu::Worker& worker, cpu::EditedRow& row, const RowTask& task,
                                int32_t draft, const cpu::Slice& draft_probs, const DrawWriter& out,
                                Place place) {
  const cpu::ProbabilityRow drafted(worker, draft_probs);
  const Status status = row.status() != Status::ok ? row.status() : drafted.status();
  if (status != Status::ok) {
    out.write(place, status, -1);
    return -1;
  }
  const select::Sieve sieve = select::settled_sieve(row, task.plan);
  const auto target = select::distribution(row, LogprobsMode::processed, task.plan, sieve);
  const double to_probability = 1.0 / drafted.total();
  const float logit = row.logit(draft);
  const float p = rules::key_of(logit, draft) < target.floor
                      ? 0.0F
                      : rules::probability(rules::exponent(target.scale, logit), target.share());
  const double q = draft_probs.at(draft) * to_probability;
  int32_t token = draft;
  if (p == 0 || rules::uniform(task.noise, rules::kAcceptTest) * q > p) {
    float* residual = worker.scratch.residual;
    row.write_probabilities(target.scale, target.floor, target.share(), residual);
    worker.kernels.subtract(draft_probs, to_probability, residual);
    residual[draft] = 0;
    const cpu::ProbabilityRow rest(worker, {residual, DType::float32, 0, draft_probs.end});
    // Nothing is left only where p equals q up to rounding, and then p itself is right.
    token = rest.status() == Status::ok
                ? rest.draw(rules::uniform(task.noise, rules::kResidualDraw))
                : static_cast<int32_t>(rules::id_of(draw(row, task.plan, sieve, task.noise)));
  }
  write_token(row, task, sieve, token, out, place);
  return token;
}

}  // namespace lotcast::sampling
