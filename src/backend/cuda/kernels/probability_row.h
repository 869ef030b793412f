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
    for (int cta = lane % 4; cta < Cluster::ctas() && chunk < end; cta += 4) {
      Cluster::in(cta, state().scratch.chunk_sums)[chunk] = sum;
    }
  }
  return negative;
}

// Probabilities as the caller stored them, in a slice that begins at 0.
struct Stored {
  sampling::Slice slice;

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
  LOTCAST_DEVICE float at(int32_t id) const {
    return of(logit_at(state().view, id), slice.at(id), id);
  }

  LOTCAST_DEVICE Octet load(int32_t id) const {
    if (id >= slice.end) {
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
  LOTCAST_DEVICE bool sum() const { return sum_chunks(*this, 0, sampling::chunks_of(slice.end)); }
};

// Its chunk sums are in the CTA's scratch, so it is valid only until the next one is made.
template <class Source>
class ProbabilityRow {
 public:
  LOTCAST_DEVICE explicit ProbabilityRow(const Source& source) : source_(source) {
    Cluster::sync();
    const bool negative = Cluster::reduce(source.sum() ? 1 : 0, Plus()) != 0;
    total_ = sampling::total_of(state().scratch.chunk_sums, source.slice.end);
    status_ = sampling::status_of_total(total_, negative);
  }

  LOTCAST_DEVICE Status status() const { return status_; }
  LOTCAST_DEVICE double total() const { return total_; }

  LOTCAST_DEVICE int32_t draw(double uniform) const {
    const double target = uniform * total_;
    const int32_t end = source_.slice.end;
    const sampling::Crossing chunk = sampling::find_chunk(state().scratch.chunk_sums, target);
    float* values = state().scratch.chunk;
    parallel::phase<Cta>(numerics::smaller(sampling::kChunkSize, end - chunk.first_id),
                         [&](int i) { values[i] = source_.at(chunk.first_id + i); });
    return sampling::find_token(chunk, end, target,
                                [&](int id) { return values[id - chunk.first_id]; });
  }

 private:
  Source source_;
  double total_;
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
