// The one read of a row, which finds each block's maximum.
#pragma once

#include "backend/cuda/kernels/row_view.h"

namespace lotcast::cuda {

// Eight lanes read a block. Lane i of the eight stores the block's maximum in CTA i of the cluster,
// so that every CTA has all the maxima. Returns the largest logit that this thread saw.
template <class Reader>
LOTCAST_DEVICE float scan_blocks(const RowView& view, const Reader& reader, int begin, int end) {
  const int lane = Warp::index();
  const bool stores = lane % 8 < Cluster::ctas();
  float* maxima = Cluster::in(stores ? lane % 8 : 0, view.maxima);
  const int stride = Cluster::count();
  const auto id_of = [&](int octet) {
    return view.origin + 8 * numerics::smaller(octet, 8 * end - 1);
  };
  float peak = -kInfinity;
  for (int first = 8 * begin + Cluster::index(); first - lane < 8 * end;
       first += Reader::kDepth * stride) {
    typename Reader::Loaded loaded[Reader::kDepth];
    LOTCAST_UNROLL
    for (int i = 0; i < Reader::kDepth; ++i) {
      loaded[i] = reader.load(id_of(first + i * stride));
    }
    LOTCAST_UNROLL
    for (int i = 0; i < Reader::kDepth; ++i) {
      const int octet = first + i * stride;
      const Octet logits = reader.widen(loaded[i]);
      float max = logits.max();
      if (view.edited && max >= -kInfinity) {  // A NaN counts even if it is masked.
        max = edit(view, id_of(octet), logits).max();
      }
      peak = max_or_nan(peak, max);
      max = Warp::reduce(
          max, [](float a, float b) { return max_or_nan(a, b); }, 8);
      if (stores && octet < 8 * end) {
        maxima[octet / 8] = max;
      }
    }
  }
  return peak;
}

// Returns the row's maximum, or NaN if it holds one. The whole blocks of an aligned slice take the
// vector reader, and the rest take the general one.
LOTCAST_OUT_OF_LINE float scan(const RowView& shared_view) {
  const RowView view = shared_view;
  const int begin =
      numerics::smaller(view.block_of(view.slice.begin + kBlockSize - 1), view.blocks);
  const int end =
      is_aligned(view.slice) ? numerics::larger(view.block_of(view.slice.end), begin) : begin;
  Cluster::sync_with_others();
  float peak = with_vector_reader(
      view.slice, [&](auto reader) { return scan_blocks(view, reader, begin, end); });
  for (int edge = 0; edge < 2; ++edge) {
    const AnyReader reader = {view.slice, -kInfinity};
    peak = max_or_nan(
        peak, scan_blocks(view, reader, edge == 0 ? 0 : end, edge == 0 ? begin : view.blocks));
  }
  return Cluster::reduce(peak, [](float a, float b) { return max_or_nan(a, b); });
}

}  // namespace lotcast::cuda
