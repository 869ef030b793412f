// Lists tokens in rank order. Block maxima give a floor that leaves few to sort.
#pragma once

#include "backend/cuda/kernels/passes.h"
#include "sampling/sieve.h"

namespace lotcast::cuda {

// Sorts distinct keys, highest first, between two barriers.
LOTCAST_DEVICE void sort_keys(Key* keys, int size) {
  sync_cta();
  if (size <= numerics::smaller(thread_count(), 256)) {
    const bool active = thread_index() < size;
    const Key mine = active ? keys[thread_index()] : 0;
    int index = 0;
    for (int i = 0; active && i < size; ++i) {
      index += keys[i] > mine ? 1 : 0;
    }
    parallel::phase<Cta>(size, [&](int) { keys[index] = mine; });
    return;
  }
  // A bitonic network whose exchanges all go one way, so a missing key acts as the lowest.
  for (int run = 2; run / 2 < size; run *= 2) {
    for (int flip = run - 1, next = run / 4; flip > 0; flip = next, next /= 2) {
      parallel::share_out<Cta>(size, [&](int i) {
        if (const int other = i ^ flip; other > i && other < size && keys[other] > keys[i]) {
          const Key higher = keys[other];
          keys[other] = keys[i];
          keys[i] = higher;
        }
      });
      sync_cta();
    }
  }
}

// Returns how many tokens are in [floor, ceiling). If they fit, the scratch has them in order.
LOTCAST_OUT_OF_LINE int collect(const RowView& view, Key floor, Key ceiling) {
  Key* keys = state().scratch.keys;
  const int capacity = state().scratch.key_capacity;
  const float least = numerics::logit_of(floor);
  const int blocks = enqueue_reaching<Cta>(view, least);
  Cta::start_list();
  open_queue(view, blocks, [&](float logit, int32_t id) {
    const Key key = numerics::key_of(logit, id);
    if (logit >= least && key >= floor && key < ceiling && view.slice.holds(id)) {
      if (const int index = Cta::append(); index < capacity) {
        keys[index] = key;
      }
    }
  });
  sync_cta();
  const int size = Cta::appended();
  if (size <= capacity) {
    sort_keys(keys, size);
  }
  return size;
}

// A floor that keeps at least k tokens, or all of them. It steps down from the maximum until k
// block maxima reach the floor, then bisects until not many more than k do.
LOTCAST_OUT_OF_LINE Key floor_holding(const RowView& view, float max, int k) {
  constexpr int kSteps = 12;
  float low = numerics::kLowestFinite;
  float high = numerics::smaller(max, -numerics::kLowestFinite);
  float gap = 4;
  for (int step = 0; step < kSteps && view.blocks >= k; ++step, gap *= 2) {
    const float middle = low == numerics::kLowestFinite ? high - gap : 0.5F * low + 0.5F * high;
    int reaching = 0;
    parallel::share_out<Cta>(view.blocks,
                             [&](int block) { reaching += view.maxima[block] >= middle ? 1 : 0; });
    reaching = Cta::sum(reaching);
    (reaching >= k ? low : high) = middle;
    if (reaching >= k && reaching <= k + k / 2 + 8) {
      break;
    }
  }
  return numerics::floor_at(low);
}

// The few tokens left around a cut, as the narrowed row of sampling/row.h.
struct ShortRow {
  sampling::List list;

  LOTCAST_DEVICE sampling::Tally tally(const Scale* scale, Key floor, Key ceiling) const {
    Tallier mine = {scale != nullptr ? *scale : Scale{}, scale != nullptr, {floor, ceiling}};
    parallel::share_out<Warp>(
        list.size, [&](int i) { mine.add(numerics::logit_of(list.keys[i]), list.keys[i]); });
    return mine.total<Warp>();
  }

  LOTCAST_DEVICE Key nth_at(float logit, int n) const {
    return list.keys[sampling::reaching(list, numerics::key_of(logit, 0) + 1).size + n - 1];
  }

  LOTCAST_DEVICE void narrow_again(Key floor, Key ceiling) {
    const int above = sampling::reaching(list, ceiling).size;
    list = {list.keys + above, sampling::reaching(list, floor).size - above};
  }
};

}  // namespace lotcast::cuda
