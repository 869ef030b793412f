// The methods of Row that combine several kernels or share a pass among threads.
#include "backend/cpu/row.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "parallel/threads.h"
#include "sampling/cut.h"

namespace lotcast::cpu {
namespace {

// Runs a pass over ranges of whole block groups, on the row's threads, and merges the results.
template <class Result, class Pass, class Merge>
[[gnu::noinline]] Result over_threads(const RowView& view, int threads, const Pass& pass,
                                      const Merge& merge) {
  const int step = padded_blocks((view.blocks + threads - 1) / threads);
  std::array<Result, parallel::kMaxThreadsPerRow> results{};
  parallel::parallel_for(threads, threads, [&](int /*thread*/, int64_t part) {
    const int begin = static_cast<int>(part) * step;
    if (begin < view.blocks) {
      results[part] = pass(BlockRange{begin, std::min(begin + step, view.blocks)});
    }
  });
  Result merged{};
  for (int part = 0; part < threads; ++part) {
    merged = merge(merged, results[part]);
  }
  return merged;
}

template <class Result, class Pass, class Merge>
Result over_blocks(const RowView& view, int threads, const Pass& pass, const Merge& merge) {
  return threads == 1 ? pass(BlockRange{0, view.blocks})
                      : over_threads<Result>(view, threads, pass, merge);
}

// Puts keys that are in id order into rank order, by a stable radix sort on their logit halves. It
// skips any byte that all keys share, such as the lowest byte of logits widened from 16 bits.
void sort_by_logit(Key* keys, int size, Key* spare) {
  Key differing = 0;
  for (int i = 0; i < size; ++i) {
    differing |= keys[i] ^ keys[0];
  }
  Key* from = keys;
  for (int shift = 32; shift < 64; shift += 8) {
    if ((differing >> shift & 0xFF) == 0) {
      continue;
    }
    std::array<int, 256> indices{};
    const auto digit = [shift](Key key) { return ~key >> shift & 0xFF; };
    std::for_each(from, from + size, [&](Key key) { ++indices[digit(key)]; });
    std::exclusive_scan(indices.begin(), indices.end(), indices.begin(), 0);
    std::for_each(from, from + size, [&](Key key) { spare[indices[digit(key)]++] = key; });
    std::swap(from, spare);
  }
  if (from != keys) {
    std::copy_n(from, size, keys);
  }
}

}  // namespace

Row::Row(const Worker& worker, const Slice& slice, const Edits& edits, float* maxima)
    : worker_(worker), kernels_(worker.kernels), view_(slice, maxima) {
  if (edits.any()) {
    view_.shown = worker.scratch.shown;
    view_.patches = edits.patches() ? worker.scratch.patches : Patches{};
    kernels_.mark_edits(view_, edits);
  }
  Peak peak = scan();
  if (edits.patches()) {
    peak.max = std::max(peak.max, kernels_.apply_patches(view_, edits));
  }
  if (peak.nan) {
    status_ = Status::nan;
  } else if (peak.max == -numerics::kInfinity) {
    status_ = Status::nothing_to_draw;
  } else {
    best_ = nth_at(peak.max, 1);
  }
}

Peak Row::scan() {
  // Pads the maxima with -inf. Filling the whole last group takes only a few fixed-size stores, and
  // the scan then overwrites the entries of real blocks.
  std::fill_n(view_.maxima + std::max(padded_blocks(view_.blocks) - kBlockGroup, 0), kBlockGroup,
              -numerics::kInfinity);
  return over_blocks<Peak>(
      view_, worker_.threads, [&](BlockRange range) { return kernels_.scan(view_, range); },
      [](Peak a, Peak b) { return Peak{std::max(a.max, b.max), a.nan || b.nan}; });
}

sampling::List Row::top(int k) const {
  assert(k >= 1 && k <= kListLimit);
  return {worker_.scratch.keys, kernels_.top(view_, k, worker_.scratch.keys)};
}

sampling::List Row::ranked(int n) {
  const Scratch& scratch = worker_.scratch;
  n = std::min(n, view_.slice.end - view_.slice.begin);
  int size = 0;
  if (status_ == Status::ok && n > kListLimit) {
    size = kernels_.collect(view_, first_floor(n), numerics::kNoToken, scratch.narrow_logits,
                            scratch.narrow_ids, false);
    for (int i = 0; i < size; ++i) {
      scratch.keys[i] = numerics::key_of(scratch.narrow_logits[i], scratch.narrow_ids[i]);
    }
    sort_by_logit(scratch.keys, size, scratch.spare_keys);
  } else if (status_ == Status::ok && n > 0) {
    size = top(n).size;
  }
  for (int32_t id = view_.slice.begin; size < n; ++id) {
    if (logit(id) == -numerics::kInfinity) {
      scratch.keys[size++] = numerics::key_of(-numerics::kInfinity, id);
    }
  }
  return {scratch.keys, size};
}

Key Row::race(const Scale& scale, const numerics::Noise& noise, Key floor) {
  const BlockNoise drawn = worker_.scratch.noise;
  if (!first_runner_) {
    highest_bound_ = kernels_.draw_blocks(view_, scale, noise, floor, drawn);
    first_runner_ = numerics::enter(best_, scale, noise);
  }
  // The blocks with the highest bounds go first: a strong leader leaves most others unopened.
  constexpr float kFirstBand = 4.0F;
  const float middle = highest_bound_ - kFirstBand;
  numerics::Runner leader = *first_runner_;
  kernels_.race_blocks(view_, scale, noise, floor, drawn, middle, numerics::kInfinity, leader);
  if (leader.level < middle) {
    kernels_.race_blocks(view_, scale, noise, floor, drawn, -numerics::kInfinity, middle, leader);
  }
  return leader.key;
}

Mass Row::mass(const Scale& scale, Key floor) const {
  if (floor != numerics::kEveryToken) {
    return tally(&scale, floor, numerics::kNoToken).mass;
  }
  return over_blocks<Mass>(
      view_, worker_.threads,
      [&](BlockRange range) { return kernels_.whole_mass(view_, scale, range); }, std::plus<>());
}

void Row::write_distribution(const sampling::Filters& filters, const sampling::Sieve& sieve,
                             float* out) {
  if (sieve.floor == numerics::kEveryToken) {
    kernels_.write_whole_distribution(view_, filters.draw_scale(numerics::logit_of(best_)), out);
    return;
  }
  const auto kept = sampling::distribution(*this, LogprobsMode::processed, filters, sieve);
  write_probabilities(kept.scale, kept.floor, kept.share(), out);
}

Key Row::first_floor(int k) {
  return sampling::cut_by_count(*this, k);
}

Row Row::narrowed(Key floor, Key ceiling) const {
  const Scratch& scratch = worker_.scratch;
  const int size =
      kernels_.collect(view_, floor, ceiling, scratch.narrow_logits, scratch.narrow_ids, false);
  return {Worker{kernels_, scratch, 1}, Slice{scratch.narrow_logits, DType::float32, 0, size},
          Edits{}, scratch.narrow_maxima};
}

void Row::narrow_again(Key floor, Key ceiling) {
  const Scratch& scratch = worker_.scratch;
  const int size =
      kernels_.collect(view_, floor, ceiling, scratch.narrow_logits, scratch.narrow_ids, true);
  view_ = RowView({scratch.narrow_logits, DType::float32, 0, size}, scratch.narrow_maxima);
  scan();
}

sampling::Interval Row::guess_cut(const Scale& scale, Key base, double share) const {
  if (!scale.plain || fits_narrowed(view_.slice.end - view_.slice.begin)) {
    return {base, numerics::kNoToken};
  }
  return kernels_.guess_cut(view_, scale, base, share, worker_.scratch.narrow_capacity / 2);
}

}  // namespace lotcast::cpu
