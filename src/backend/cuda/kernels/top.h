// Lists tokens in rank order. Block maxima give a floor that leaves few to sort.
#pragma once

#include "backend/cuda/kernels/passes.h"
#include "sampling/sieve.h"

namespace lotcast::cuda {

// Calls use(value, how many are higher) for each of some distinct values, on one thread. Two
// threads count for each value. The array must be aligned, and padded with zeros to a multiple of
// 128 bytes.
template <class T, class Use>
LOTCAST_DEVICE void rank_each(const T* values, int size, const Use& use) {
  constexpr int kEach = 16 / sizeof(T);
  struct alignas(16) Some {
    T values[kEach];
  };
  const int part = thread_index() & 1;
  LOTCAST_NO_UNROLL
  for (int i = thread_index() / 2; i - Warp::index() / 2 < size; i += kThreads / 2) {
    const T mine = values[i];
    int higher[2] = {};
    LOTCAST_NO_UNROLL
    for (int first = 0; first < size; first += 8 * kEach) {
      LOTCAST_UNROLL
      for (int j = 0; j < 4; ++j) {
        const Some some = reinterpret_cast<const Some*>(values + first + kEach * part)[2 * j];
        LOTCAST_UNROLL
        for (const T other : some.values) {
          higher[j % 2] += other > mine ? 1 : 0;
        }
      }
    }
    const int rank = Warp::reduce(higher[0] + higher[1], Plus(), 2);
    if (part == 0 && i < size) {
      use(mine, rank);
    }
  }
}

// Sorts distinct keys, highest first, with a bitonic network. Its exchanges all go one way, so a
// missing key acts as the lowest.
LOTCAST_OUT_OF_LINE void sort_keys(Key* keys, int size) {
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

// Splitting values into groups gives a floor that at least k of them reach, with no search: the
// k-th highest of the groups' maxima. Neighbouring values go in different groups, since a tokenizer
// gives its common tokens neighbouring ids.
struct Groups {
  static constexpr int kCount = RowState::kGroups;
  static constexpr int kLargestK = kCount * 3 / 4;  // Past this, far more than k reach the floor.
  static_assert(2 * kCount == kThreads);

  // A thread takes every kThreads-th value from this one. It shares its group with its neighbour.
  LOTCAST_DEVICE static int first_value() {
    return thread_index() / 2 + thread_index() % 2 * kCount;
  }

  // `max` is the highest of the thread's values. It calls start_pass() last, so a pass may follow.
  LOTCAST_OUT_OF_LINE static Key floor(float max, int k) {
    // The group's index replaces the last bits, so that no two tie.
    const uint32_t group = thread_index() / 2;
    const uint32_t highest =
        (numerics::to_ordered(Warp::reduce(max, Larger(), 2)) & ~(kCount - 1U)) | group;
    if (thread_index() % 2 == 0) {
      state().groups[group] = highest;
    }
    sync_cta();
    rank_each(state().groups, kCount, [&](uint32_t value, int rank) {
      if (rank == k - 1) {
        state().threshold = value & ~(kCount - 1U);
      }
    });
    start_pass();
    return numerics::larger(Key{state().threshold} << 32, numerics::kEveryToken);
  }
};

// Drops most of the scratch's `size` keys that are not among the first k, and returns how many are
// left. That number depends on the order in which the keys were listed.
LOTCAST_DEVICE int thin_out(int size, int k) {
  Key* keys = state().scratch.keys;
  Key mine[kSortLimit / kThreads];
  Key best = 0;
  LOTCAST_UNROLL
  for (int i = 0; i < kSortLimit / kThreads; ++i) {
    const int index = Groups::first_value() + i * kThreads;
    mine[i] = index < size ? keys[index] : 0;
    best = numerics::larger(best, mine[i]);
  }
  keys[Groups::first_value()] = 0;
  const Key floor = Groups::floor(best != 0 ? numerics::logit_of(best) : -kInfinity, k);
  LOTCAST_UNROLL
  for (const Key key : mine) {
    if (key >= floor) {
      keys[atomic_increment(&state().queued)] = key;
    }
  }
  sync_cta();
  return static_cast<int>(state().queued);
}

// The tokens in [floor, ceiling), in rank order. If `enough` is not 0, the list may stop after that
// many. If the scratch has no room for them, the list has their number but no keys. It must follow
// start_pass().
LOTCAST_OUT_OF_LINE sampling::List collect(const RowView& view, Key floor, Key ceiling,
                                           int enough) {
  RowState& shared = state();
  static_assert(RowState::kShortList == kThreads);
  shared.scratch.keys[thread_index()] = 0;  // The padding that rank_each needs.
  const float least = numerics::logit_of(floor);
  const int found = list_tokens(
      view, enqueue_reaching<Cta>(view, least),
      [&](const Octet& octet, int32_t) { return octet.reaching(least); },
      [&](Key key) {
        return key >= floor && key < ceiling && view.slice.holds(numerics::id_of(key));
      });
  // In real logits a few blocks hold many of the likeliest tokens, so a floor from the blocks'
  // maxima often leaves several times too many to sort quickly.
  const bool thins =
      found > Groups::kCount && found <= kSortLimit && enough > 0 && enough <= Groups::kLargestK;
  const int size = thins ? thin_out(found, enough) : found;
  // What thinning leaves differs between the CTAs of a cluster, and what they return must not.
  sampling::List list = {shared.scratch.keys, thins ? enough : size};
  if (size <= RowState::kShortList) {
    rank_each(list.keys, size, [&](Key key, int rank) { shared.short_list[rank] = key; });
    list.keys = shared.short_list;
  } else if (size <= shared.scratch.key_capacity) {
    sort_keys(shared.scratch.keys, size);
  } else {
    list.keys = nullptr;
  }
  if (thread_index() == 0 && ceiling == numerics::kNoToken && list.keys != nullptr) {
    shared.leaders_of = &view;
    shared.leaders = list;
  }
  sync_cta();
  return list;
}

// Steps down from the maximum until k block maxima reach the floor, then bisects until not many
// more than k do. It calls start_pass() last.
LOTCAST_OUT_OF_LINE Key floor_by_search(const RowView& view, float max, int k) {
  constexpr int kSteps = 12;
  float low = numerics::kLowestFinite;
  float high = numerics::smaller(max, -numerics::kLowestFinite);
  float gap = 4;
  for (int step = 0; step < kSteps && view.blocks >= k; ++step, gap *= 2) {
    const float middle = low == numerics::kLowestFinite ? high - gap : 0.5F * low + 0.5F * high;
    int reaching = 0;
    for_each_maximum(view, [&](float value) { reaching += value >= middle ? 1 : 0; });
    reaching = Cta::sum(reaching);
    (reaching >= k ? low : high) = middle;
    if (reaching >= k && reaching <= k + k / 2 + 8) {
      break;
    }
  }
  start_pass();
  return numerics::floor_at(low);
}

// A floor that keeps at least k tokens, or all of them. It calls start_pass() last.
LOTCAST_DEVICE Key floor_holding(const RowView& view, float max, int k) {
  if (k > Groups::kLargestK) {
    return floor_by_search(view, max, k);
  }
  float mine = -kInfinity;
  for_each_maximum(
      view, [&](float value) { mine = value > mine ? value : mine; }, Groups::first_value());
  return Groups::floor(mine, k);
}

// The few tokens left around a cut, as the narrowed row of sampling/row.h.
struct ShortRow {
  sampling::List list;

  LOTCAST_DEVICE sampling::Tally tally(const Scale* scale, Key floor, Key ceiling) const {
    Tallier mine = {scale != nullptr ? *scale : Scale{}, scale != nullptr, {floor, ceiling}};
    parallel::share_out<Warp>(list.size, [&](int i) {
      mine.add(numerics::logit_of(list.keys[i]), numerics::id_of(list.keys[i]));
    });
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
