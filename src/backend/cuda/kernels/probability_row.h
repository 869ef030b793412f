// A row of probabilities, summed by chunks in the order that sampling/cdf.h fixes.
#pragma once

#include "backend/cuda/kernels/row.h"
#include "sampling/cdf.h"

namespace lotcast::cuda {

// Four lanes sum a chunk, with eight of its columns each. Returns whether an entry is negative.
template <class Reader>
LOTCAST_DEVICE bool sum_chunks(const Reader& reader, int begin, int end) {
  constexpr int kDepth = Reader::kDepth;
  const int lane = Warp::index();
  bool negative = false;
  for (int chunk = begin + Cluster::index() / 4; chunk - lane / 4 < end;
       chunk += Cluster::count() / 4) {
    const int32_t first = numerics::smaller(chunk, end - 1) * sampling::kChunkSize + lane % 4 * 8;
    double columns[8] = {};
    for (int32_t id = first; id < first + sampling::kChunkSize;
         id += kDepth * sampling::kChunkColumns) {
      typename Reader::Loaded loaded[kDepth];
      LOTCAST_UNROLL
      for (int line = 0; line < kDepth; ++line) {
        loaded[line] = reader.load(id + line * sampling::kChunkColumns);
      }
      LOTCAST_UNROLL
      for (int line = 0; line < kDepth; ++line) {
        const Octet octet = reader.widen(loaded[line]);
        LOTCAST_UNROLL
        for (int i = 0; i < 8; ++i) {
          columns[i] += octet.z[i];
          negative |= octet.z[i] < 0;
        }
      }
    }
    LOTCAST_UNROLL
    for (double& column : columns) {
      column = Warp::reduce(column, Plus(), 4);
    }
    const double sum = ((columns[0] + columns[4]) + (columns[2] + columns[6])) +
                       ((columns[1] + columns[5]) + (columns[3] + columns[7]));
    if (lane % 4 == 0 && chunk < end) {
      Cluster::store(state().scratch.chunk_sums + chunk, sum);
    }
  }
  return negative;
}

// Probabilities as the caller stored them, in a slice that begins at 0.
struct Stored {
  sampling::Slice slice;

  LOTCAST_DEVICE int32_t end() const { return slice.end; }
  LOTCAST_DEVICE float at(int32_t id) const { return slice.at(id); }
  LOTCAST_DEVICE bool sum() const {
    const int whole = is_aligned(slice) ? slice.end / sampling::kChunkSize : 0;
    const bool negative =
        with_vector_reader(slice, [&](auto reader) { return sum_chunks(reader, 0, whole); });
    return sum_chunks(AnyReader{slice, 0}, whole, sampling::chunks_of(slice.end)) || negative;
  }
};

// The residual distribution of the CTA's current row after a rejected draft. It is never stored:
// each probability is computed as it is read.
struct Residual {
  static constexpr int kDepth = 1;
  using Loaded = Octet;

  sampling::Slice slice;  // The draft's probabilities.
  sampling::Distribution target;
  float share;
  double factor;
  int32_t draft;

  LOTCAST_DEVICE float of(float logit, float drafted, int32_t id) const {
    return id == draft
               ? 0
               : sampling::residual_of(target.probability(logit, id, share), drafted, factor);
  }
  LOTCAST_DEVICE static int32_t end() { return state().view.slice.end; }
  LOTCAST_DEVICE float at(int32_t id) const {
    return of(logit_at(state().view, id), slice.holds(id) ? slice.at(id) : 0, id);
  }

  LOTCAST_DEVICE Octet load(int32_t id) const {
    if (id >= end()) {
      return {};
    }
    const Octet drafted = AnyReader{slice, 0}.load(id);
    Octet octet = octet_at(state().view, id);
    LOTCAST_UNROLL
    for (int i = 0; i < 8; ++i) {
      octet.z[i] = of(octet.z[i], drafted.z[i], id + i);
    }
    return octet;
  }
  LOTCAST_DEVICE static Octet widen(const Octet& loaded) { return loaded; }
  LOTCAST_DEVICE bool sum() const { return sum_chunks(*this, 0, sampling::chunks_of(end())); }
};

// Where a running sum reaches a target, as far as sums in any order can tell.
struct Landing {
  int index = -1;     // -1 if the target is too near a boundary.
  double before = 0;  // About the sum before it.
};

// Finds i where `start` plus value(0) to value(i) reaches the target, with `slack` to spare on both
// sides. Each thread takes a run of the values.
template <class Value>
LOTCAST_DEVICE Landing find_landing(int size, const Value& value, double start, double slack,
                                    double target) {
  const int run = (size + Cta::count() - 1) >> highest_bit(Cta::count());
  const int begin = numerics::smaller(Cta::index() * run, size);
  const int end = numerics::smaller(begin + run, size);
  double mine = 0;
  for (int i = begin; i < end; ++i) {
    mine += value(i);
  }
  double total = 0;
  double before = start + Cta::sum_before(mine, total);
  Landing found;
  const bool holds = before < target - slack && before + mine > target + slack;
  for (int i = begin; holds && i < end; ++i) {
    const double after = before + (run > 1 ? value(i) : mine);
    found = before < target - slack && after > target + slack ? Landing{i, before} : found;
    before = after;
  }
  return Cta::reduce(found, [](Landing a, Landing b) { return a.index > b.index ? a : b; });
}

// Its chunk sums are in the CTA's scratch, so it is valid only until the next one is made.
template <class Source>
class ProbabilityRow {
 public:
  LOTCAST_DEVICE explicit ProbabilityRow(const Source& source) : source_(source) {
    sync_cta();
    Cluster::release();
    Cluster::claim();
    const bool negative = Cluster::reduce(source.sum() ? 1 : 0, Plus()) != 0;
    double mine = 0;
    parallel::share_out<Cta>(chunks(), [&](int chunk) { mine += sums()[chunk]; });
    rough_total_ = Cta::sum(mine);
    status_ = sampling::status_of_total(rough_total_, negative);
  }

  LOTCAST_DEVICE Status status() const { return status_; }
  LOTCAST_DEVICE double total() const { return sampling::total_of(sums(), source_.end()); }

  // The fixed order of additions is serial. But no term is negative and a sum has under 2^14 of
  // them, so in any order its error is below 2^-39 of the row's total. Sums in parallel
  // therefore give the same token, unless the target is nearly that close to a boundary.
  LOTCAST_DEVICE int32_t draw(double uniform) const {
    const double target = uniform * rough_total_;
    const double slack = rough_total_ * 0x1p-36;
    const int32_t end = source_.end();
    const Landing chunk =
        find_landing(chunks(), [&](int i) { return sums()[i]; }, 0, slack, target);
    if (const int32_t first = chunk.index * sampling::kChunkSize; first >= 0) {
      const Landing token = find_landing(
          numerics::smaller(sampling::kChunkSize, end - first),
          [&](int i) { return source_.at(first + i); }, chunk.before, slack, target);
      if (token.index >= 0) {
        return first + token.index;
      }
    }
    const double exact = uniform * total();
    return sampling::find_token(sampling::find_chunk(sums(), exact), end, exact,
                                [&](int id) { return source_.at(id); });
  }

 private:
  LOTCAST_DEVICE int chunks() const { return sampling::chunks_of(source_.end()); }
  LOTCAST_DEVICE static const double* sums() { return state().scratch.chunk_sums; }

  Source source_;
  double rough_total_;
  Status status_;
};

// The rows of probabilities that sampling/speculation/rejection.h draws from.
struct Probabilities {
  LOTCAST_DEVICE ProbabilityRow<Stored> of(const sampling::Slice& slice) const {
    return ProbabilityRow<Stored>({slice});
  }

  LOTCAST_DEVICE ProbabilityRow<Residual> residual(const Row& /*row*/,
                                                   const sampling::Distribution& target,
                                                   const sampling::Slice& drafted, double factor,
                                                   int32_t draft) const {
    return ProbabilityRow<Residual>({drafted, target, target.share(), factor, draft});
  }
};

}  // namespace lotcast::cuda
