// The one read of a row, which finds each block's maximum.
#pragma once

#include "backend/cuda/kernels/row_view.h"

namespace lotcast::cuda {

// The maximum of the logits in a vector, which begins at `id`, that are neither masked nor patched.
// It is NaN even if the NaN is masked.
template <class Type>
LOTCAST_DEVICE float max_unedited(const RowView& view, int32_t id, const Vector& vector) {
  const EditWord word(view, id);
  const uint32_t shown = (word.shown & ~word.patched) >> (id & 31);
  float max = Type::max(vector) >= -kInfinity ? -kInfinity : numerics::kNotANumber;
  LOTCAST_UNROLL
  for (int i = 0; i < Type::kSize; ++i) {
    max = (shown >> i & 1) != 0 ? max_or_nan(max, Type::at(vector, i)) : max;
  }
  return max;
}

LOTCAST_DEVICE float max_patch(int block) {
  const Scratch& scratch = state().scratch;
  float max = -kInfinity;
  for (uint32_t i = scratch.first_patch[2 * block]; i < scratch.first_patch[2 * block + 2]; ++i) {
    max = max_or_nan(max, scratch.patch_values[i]);
  }
  return max;
}

// Scans the blocks outside [begin, end), with eight lanes to a block and any alignment. Returns
// the largest logit that this thread saw.
LOTCAST_OUT_OF_LINE float scan_edges(const RowView& view, int begin, int end) {
  const int size = 8 * (view.blocks - (end - begin));
  float peak = -kInfinity;
  for (int i = Cluster::index(); i - Warp::index() < size; i += Cluster::count()) {
    const int block = i / 8 < begin ? i / 8 : i / 8 + end - begin;
    float max = -kInfinity;
    if (i < size) {
      const int32_t id = view.first_id(block) + i % 8 * 8;
      const Octet logits = read_octet(view, id);
      max = logits.max();
      max = view.edited && max >= -kInfinity ? edit(view, id, logits).max() : max;
    }
    max = Warp::reduce(max, [](float a, float b) { return max_or_nan(a, b); }, 8);
    peak = max_or_nan(peak, max);
    if (i < size && i % 8 == 0) {
      Cluster::store(view.maxima + block, max);
    }
  }
  return peak;
}

// A warp reads a tile of 4 KB at a time. The constructor starts the first loads, and needs nothing
// but the slice, so that all else that a row needs can be prepared while they are in flight.
class Scan {
 public:
  LOTCAST_DEVICE explicit Scan(const Layout& layout)
      : tile_blocks_(layout.is_wide() ? 16 : 32),
        begin_(layout.whole_begin),
        end_(layout.whole_end - begin_ >= tile_blocks_ ? layout.whole_end : begin_),
        next_(begin_ + Cluster::warp() * tile_blocks_) {
    load(layout);
    Cluster::release();
  }

  // Repeats the first loads, now from the cache. The compiler then need not keep their values, and
  // so has 32 more registers for the code between the constructor and this.
  LOTCAST_DEVICE void restart(const Layout& layout) {
    LOTCAST_UNROLL
    for (Vector& vector : loaded_) {
      vector = {};
    }
    load(layout);
  }

  // Writes the view's maxima in every CTA, and returns the row's maximum, or NaN if it holds one.
  // `view` is a copy in registers of `shared_view`.
  LOTCAST_DEVICE float finish(const RowView& view, const RowView& shared_view) {
    const int lane = Warp::index();
    // The maxima are padded with NaN, which fails every comparison, so no pass opens such a block.
    parallel::share_out<Cta>(padded(view.blocks) - view.blocks,
                             [&](int i) { view.maxima[view.blocks + i] = numerics::kNotANumber; });
    Cluster::claim();
    float peak = end_ - begin_ < view.blocks ? scan_edges(shared_view, begin_, end_) : -kInfinity;
    while (next_ < end_) {
      float maxima[kDepth];
      with_packed(view.slice.dtype, [&]<class Type>(Type) {
        if (!view.edited) {
          LOTCAST_UNROLL
          for (int i = 0; i < kDepth; ++i) {
            maxima[i] = Type::max(loaded_[i]);
          }
          return;
        }
        LOTCAST_UNROLL
        for (int i = 0; i < kDepth; ++i) {
          const int32_t id = view.first_id(first_block()) + (32 * i + lane) * Type::kSize;
          maxima[i] = max_unedited<Type>(view, id, loaded_[i]);
        }
      });
      // A load covers four blocks of 8 lanes, or for float32 two of 16. transposed_max leaves load
      // i's result in lane i of every eight, which says whose maximum this lane will have.
      const bool wide = view.is_wide();
      const int block = first_block() + (wide ? lane % 8 * 2 + lane / 16 : lane % 8 * 4 + lane / 8);
      const bool stores = block >= next_ && !(wide && (lane & 8) != 0);
      next_ += Cluster::warps() * tile_blocks_;
      load(view);
      float max = transposed_max(maxima);
      max = wide ? max_or_nan(max, shuffle(max, lane ^ 8)) : max;
      max = view.patched ? max_or_nan(max, max_patch(block)) : max;
      peak = max_or_nan(peak, max);
      if (stores) {
        Cluster::store(view.maxima + block, max);
      }
    }
    // As an ordered integer, a positive NaN is above +inf.
    uint32_t highest = warp_max(numerics::to_ordered(peak));
    Cluster::store_from_warp(&state().peaks[Cluster::warp()], highest);
    Cluster::sync();
    LOTCAST_UNROLL
    for (int first = 0; first < kLargestCluster * kWarps; first += 32) {
      if (first + lane < Cluster::warps()) {
        highest = numerics::larger(highest, state().peaks[first + lane]);
      }
    }
    return numerics::from_ordered(warp_max(highest)) + 0.0F;
  }

 private:
  static constexpr int kDepth = 8;

  // The last tile is moved back to end with the last block, so that no load needs a bounds check.
  LOTCAST_DEVICE int first_block() const { return numerics::smaller(next_, end_ - tile_blocks_); }

  LOTCAST_DEVICE void load(const Layout& layout) {
    if (next_ < end_) {
      const char* from = layout.address(layout.first_id(first_block())) + 16 * Warp::index();
      LOTCAST_UNROLL
      for (int i = 0; i < kDepth; ++i) {
        loaded_[i] = load_vector(from + 512 * i);
      }
    }
  }

  // In each run of eight lanes, lane i gets the maximum of their values[i]. At each step a lane
  // keeps half of its values and trades the rest, so this takes 7 shuffles and not 24.
  LOTCAST_DEVICE static float transposed_max(float (&values)[kDepth]) {
    LOTCAST_UNROLL
    for (int apart = kDepth / 2; apart > 0; apart /= 2) {
      const bool upper = (Warp::index() & apart) != 0;
      LOTCAST_UNROLL
      for (int i = 0; i < apart; ++i) {
        const float traded = shuffle(upper ? values[i] : values[i + apart], Warp::index() ^ apart);
        values[i] = max_or_nan(upper ? values[i + apart] : values[i], traded);
      }
    }
    return values[0];
  }

  const int tile_blocks_;
  const int begin_, end_;       // The blocks that are read as tiles.
  int next_;                    // The first block of this warp's next tile.
  Vector loaded_[kDepth] = {};  // Left unset, they would hold registers from the kernel's start.
};

}  // namespace lotcast::cuda
