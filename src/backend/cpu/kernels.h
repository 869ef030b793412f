// The passes over a row and the inner loops of balancing, compiled once per SIMD target.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backend/cpu/row_view.h"
#include "balance/lp/cholesky.h"
#include "numerics/race.h"
#include "sampling/row.h"

namespace lotcast::cpu {

using balance::Cholesky;
using numerics::Key;
using numerics::Mass;
using numerics::Scale;

// The largest k for which top-k is a sorted list. The sort is quadratic, but has no branch to
// mispredict.
inline constexpr int kListLimit = 256;

// What a scan finds: the highest logit, and whether any logit is NaN.
struct Peak {
  float max = -numerics::kInfinity;
  bool nan = false;
};

// What one random draw per block reveals about the race. Each array has one entry per block.
struct BlockNoise {
  float* bounds;    // An upper bound on the levels of the block's tokens.
  uint32_t* leads;  // The block's lead word; see numerics::TokenBits.
};

// The replicas that each expert's tokens can go to, with their cumulative probabilities. Row 0 is
// for the padding id -1, and row e + 1 for expert e.
struct ReplicaTable {
  int64_t width;  // A multiple of 4.
  const float* totals;
  const float* sums;     // `width` per row, NaN-padded: the sum before each replica but the first.
  const int32_t* slots;  // `width` + 1 per row.
};

// One SIMD target's functions. sampling/row.h states the contracts of those that Row forwards to.
struct Kernels {
  const char* name;

  // Fills the range's block maxima from the tokens in `shown`. A NaN is reported even if hidden.
  Peak (*scan)(const RowView&, BlockRange);
  // Before the scan: fills `shown`, and finds which tokens are patched.
  void (*mark_edits)(const RowView&, const Edits&);
  // After the scan: computes the patches, folds them into the maxima, and returns the highest one.
  float (*apply_patches)(const RowView&, const Edits&);

  Key (*nth_at)(const RowView&, float logit, int n);
  float (*logit_holding)(const RowView&, int k);
  int (*top)(const RowView&, int k, Key* keys);
  // Copies the tokens in [floor, ceiling) in id order. May write a block past the last. With
  // `in_place`, the row is `logits` itself, and `ids` already names its tokens.
  int (*collect)(const RowView&, Key floor, Key ceiling, float* logits, int32_t* ids,
                 bool in_place);

  int (*count)(const RowView&, Key floor);
  Mass (*whole_mass)(const RowView&, const Scale&, BlockRange);
  sampling::Tally (*tally)(const RowView&, const Scale*, Key floor, Key ceiling);
  sampling::ThreeSums (*weigh_floors)(const RowView&, const Scale&, Key base, sampling::Interval);
  // Guesses an interval of at most about `tokens` tokens that holds top-p's cut.
  sampling::Interval (*guess_cut)(const RowView&, const Scale&, Key base, double share, int tokens);
  sampling::Estimate (*estimate)(const RowView&, const Scale&, Key floor, float low, float high);

  // Fills BlockNoise and returns the highest bound. Blocks under the floor get a bound of -inf.
  float (*draw_blocks)(const RowView&, const Scale&, const numerics::Noise&, Key floor, BlockNoise);
  // Races `leader` against the tokens from `floor` up, in blocks whose bound is in [low, high).
  void (*race_blocks)(const RowView&, const Scale&, const numerics::Noise&, Key floor, BlockNoise,
                      float low, float high, numerics::Runner& leader);
  Key (*race_list)(const Scale&, const numerics::Noise&, sampling::List);

  // These three write an entry (a float or a bit) for each id of a slice that must begin at 0.
  void (*write_probabilities)(const RowView&, const Scale&, Key floor, float share, float* out);
  void (*write_whole_distribution)(const RowView&, const Scale&, float* out);
  void (*write_kept)(const RowView&, Key floor, uint32_t* out);

  // Sums chunks [begin, end) of a slice that begins at 0. False if an entry is negative.
  bool (*sum_chunks)(const Slice&, int begin, int end, double* sums);
  // Subtracts the slice, times `factor`, from a row of probabilities, and clamps the results at 0.
  void (*subtract)(const Slice&, double factor, float* from);

  void (*factor_cholesky)(const Cholesky&, double least_pivot);
  // Both solve in place. `y` must be padded like a column of the matrix.
  void (*solve_forward)(const Cholesky&, double* y);
  void (*solve_backward)(const Cholesky&, double* y);
  bool (*ids_within)(const Numbers&, int64_t limit);
  // Whether every value is in [0, 1].
  bool (*all_shares)(const float* values, int64_t size);
  // Draws a slot for each expert id. `out` has the same integer type as the ids.
  void (*draw_replicas)(const ReplicaTable&, const Numbers& ids, const float* uniforms, void* out,
                        int64_t out_stride);
};

// The targets that this machine runs, best first. The last is "portable".
const std::vector<const Kernels*>& supported_kernels();

}  // namespace lotcast::cpu
