// What each sampling call does with one row. `Row` is a back end's row, or a MergedRow of shards.
#pragma once

#include "sampling/draw.h"
#include "sampling/request.h"

namespace lotcast::sampling {

template <ReportingRow Row, class Team>
LOTCAST_HD void write_token(Row& row, const RowTask& task, const Sieve& sieve, int32_t token,
                            const DrawWriter& out, Cell<Team> cell) {
  out.write(cell, Status::ok, token);
  if (task.top_n >= 0) {
    auto&& source = reported(row, task.mode);
    out.report(cell, source, distribution(source, task.mode, task.filters, sieve), token,
               task.top_n, task.ties);
  }
}

// Returns the token, or -1 for a bad row. For score, it reports the given token in place of a draw.
template <ReportingRow Row, class Team>
LOTCAST_HD int32_t sample_row(Row& row, const RowTask& task, const DrawWriter& out,
                              Cell<Team> cell) {
  if (row.status() != Status::ok) {
    out.write(cell, row.status(), -1);
    return -1;
  }
  Sieve sieve = !task.scores || task.needs_kept_set() ? make_sieve(row, task.filters) : Sieve{};
  if (task.needs_kept_set()) {
    sieve = settled(row, task.filters, sieve);
  }
  const auto token =
      task.scores
          ? task.given
          : static_cast<int32_t>(numerics::id_of(draw(row, task.filters, sieve, task.noise)));
  write_token(row, task, sieve, token, out, cell);
  return token;
}

// What sample_from_probs does with a back end's row of probabilities.
template <class Row, class Team>
LOTCAST_HD void sample_cdf(const Row& row, Status status, double uniform, const DrawWriter& out,
                           Cell<Team> cell) {
  out.write(cell, status, status == Status::ok ? row.draw(uniform) : -1);
}

// Where score, probabilities and kept write.
template <class T>
struct ValuesWriter {
  arrays::Output<T> values;
  arrays::Output<Status> statuses;
  int64_t width;  // How many values each row has.

  ValuesWriter(const char* operation, const Dims& batch, const Dims& shape, const ValuesView& out,
               int gpu)
      : values(operation, "out", out.values, shape, batch.count, gpu),
        width(shape.count > batch.count ? shape.back() : 1) {
    if (out.status.present) {
      statuses = {operation, "out.status", out.status, batch, batch.count, gpu};
    }
  }

  // Returns whether the row is good. A bad one has all its values set to `bad`.
  template <class Team>
  LOTCAST_HD bool begin(Cell<Team> cell, Status status, T bad) const {
    if (Team::index() == 0 && statuses.present()) {
      statuses(cell.row) = status;
    }
    if (status != Status::ok) {
      parallel::share_out<Team>(width, [&](int64_t i) { values(cell.row, i) = bad; });
    }
    return status == Status::ok;
  }
};

// In raw mode the row must have no edits.
template <DrawableRow Row, class Team>
LOTCAST_HD void score_row(Row& row, const RowTask& task, const Numbers& tokens,
                          const ValuesWriter<float>& out, Cell<Team> cell) {
  if (!out.begin(cell, row.status(), numerics::kNotANumber)) {
    return;
  }
  const auto sieve = task.needs_kept_set() ? settled_sieve(row, task.filters) : Sieve{};
  const Distribution distribution = sampling::distribution(row, task.mode, task.filters, sieve);
  parallel::share_out<Team>(tokens.size, [&](int64_t i) {
    const int32_t id = tokens.id(i);
    out.values(cell.row, i) =
        id < 0 ? -numerics::kInfinity
               : distribution.logprob(numerics::key_of(row.scored_logit(i, id), id));
  });
}

// What probabilities and kept do with one row. Values past the `vocab` tokens that exist are 0.
template <class T, LocalRow Row, class Team>
LOTCAST_HD void write_kept_set(Row& row, const Filters& filters, int32_t vocab,
                               const ValuesWriter<T>& out, Cell<Team> cell) {
  constexpr bool kMask = !std::is_same_v<T, float>;
  Team::sync();  // The result may overwrite the row or its mask, so all must have read them.
  // quiet_NaN() is 0 for an integer type, so a bad row gets an empty mask.
  if (!out.begin(cell, row.status(), std::numeric_limits<T>::quiet_NaN())) {
    return;
  }
  T* to = &out.values(cell.row);
  const Sieve sieve = settled_sieve(row, filters);
  if constexpr (kMask) {
    row.write_kept(sieve.floor, reinterpret_cast<uint32_t*>(to));
  } else {
    row.write_distribution(filters, sieve, to);
  }
  const int64_t filled = kMask ? (vocab + 31) / 32 : vocab;
  parallel::share_out<Team>(out.width - filled, [&](int64_t i) { to[filled + i] = 0; });
}

}  // namespace lotcast::sampling
