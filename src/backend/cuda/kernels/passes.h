// Counts and masses. A pass lists the blocks that matter, and reopens those from the cache.
#pragma once

#include "backend/cuda/kernels/row_view.h"
#include "sampling/row.h"

namespace lotcast::cuda {

// Lists the wanted blocks in the scratch's queue, in any order, and returns how many. If the team
// is a cluster, each CTA lists only its share of them.
template <class Team, class Wanted>
LOTCAST_DEVICE int enqueue(int begin, int end, const Wanted& wanted) {
  uint16_t* queue = state().scratch.queue;
  Cta::start_list();
  for (int block = begin + thread_index() * Team::ctas() + Team::cta(); block < end;
       block += Team::count()) {
    if (wanted(block)) {
      queue[Cta::append()] = static_cast<uint16_t>(block);
    }
  }
  sync_cta();
  return Cta::appended();
}

// Calls use(logit, id) for each id in the listed blocks. Those outside the slice are at -inf.
template <class Use>
LOTCAST_DEVICE void open_queue(const RowView& shared_view, int size, const Use& use) {
  const RowView view = shared_view;
  const uint16_t* queue = state().scratch.queue;
  for (int item = thread_index() / 8; item < size; item += thread_count() / 8) {
    const int32_t id = view.first_id(queue[item]) + thread_index() % 8 * 8;
    const Octet octet = octet_at(view, id);
    LOTCAST_UNROLL
    for (int i = 0; i < 8; ++i) {
      use(octet.z[i], id + i);
    }
  }
}

template <class Team>
LOTCAST_DEVICE int enqueue_reaching(const RowView& view, float least) {
  return enqueue<Team>(0, view.blocks, [&](int block) { return view.maxima[block] >= least; });
}

// The first token in rank order, given the row's maximum.
LOTCAST_OUT_OF_LINE Key first_at(const RowView& view, float max) {
  Key best = 0;
  open_queue(view, enqueue_reaching<Cta>(view, max), [&](float logit, int32_t id) {
    best = numerics::larger(best, numerics::key_of(logit, id));
  });
  return Cta::reduce(best, Larger());
}

// The n-th token, from 1, whose logit is `wanted`. Each step halves the range of ids, so all the
// steps together read the row about once at most.
LOTCAST_OUT_OF_LINE Key nth_at(const RowView& view, float wanted, int n) {
  int32_t low = view.slice.begin;
  for (int32_t high = view.slice.end; high - low > 1;) {
    const int32_t middle = (low + high) / 2;
    const int size = enqueue<Cta>(view.block_of(low), view.block_of(middle - 1) + 1,
                                  [&](int block) { return view.maxima[block] >= wanted; });
    int count = 0;
    open_queue(view, size, [&](float logit, int32_t id) {
      count += logit == wanted && id >= low && id < middle ? 1 : 0;
    });
    count = Cta::sum(count);
    if (count >= n) {
      high = middle;
    } else {
      low = middle;
      n -= count;
    }
  }
  return numerics::key_of(wanted, low);
}

LOTCAST_OUT_OF_LINE Mass whole_mass(const RowView& view, Scale scale) {
  Mass mass = 0;
  open_queue(view, enqueue_reaching<Cluster>(view, numerics::kLowestFinite),
             [&](float logit, int32_t) { mass += numerics::mass_of(scale, logit); });
  return Cluster::reduce(mass, Plus());
}

// One thread's part of a Tally.
struct Tallier {
  Scale scale;
  bool weighs;
  sampling::Interval keys;
  sampling::Tally tally{};

  LOTCAST_DEVICE void add(float logit, Key key) {
    if (key < keys.floor) {
      tally.next_below = numerics::larger(tally.next_below, logit);
    } else if (key < keys.ceiling) {
      tally.mass += weighs ? numerics::mass_of(scale, logit) : 0;
      tally.count += 1;
      tally.lowest = numerics::smaller(tally.lowest, logit);
    }
  }

  template <class Team>
  LOTCAST_DEVICE sampling::Tally total() const {
    return Team::reduce(tally, [](sampling::Tally a, sampling::Tally b) {
      return sampling::Tally{a.mass + b.mass, a.count + b.count,
                             numerics::smaller(a.lowest, b.lowest),
                             numerics::larger(a.next_below, b.next_below)};
    });
  }
};

LOTCAST_OUT_OF_LINE sampling::Tally tally(const RowView& view, Tallier mine) {
  const float least =
      numerics::larger(numerics::logit_of(mine.keys.floor), numerics::kLowestFinite);
  mine.keys.floor = numerics::larger(mine.keys.floor, numerics::kEveryToken);
  const int size = enqueue<Cluster>(0, view.blocks, [&](int block) {
    if (view.maxima[block] < least) {
      mine.add(view.maxima[block], 0);
    }
    return view.maxima[block] >= least;
  });
  open_queue(view, size,
             [&](float logit, int32_t id) { mine.add(logit, numerics::key_of(logit, id)); });
  return mine.total<Cluster>();
}

LOTCAST_OUT_OF_LINE sampling::Estimate estimate(const RowView& view, Scale scale, Key floor,
                                                float low, float high) {
  // A thread has at most 2^14 terms, so float32 loses under 2^-10 of their sum.
  float before = 0;
  float opened = 0;
  float unopened = 0;
  const auto weight = [&](float logit) { return quick_exp2(numerics::exponent(scale, logit)); };
  const int size = enqueue<Cluster>(0, view.blocks, [&](int block) {
    const float max = view.maxima[block];
    unopened += max < low ? weight(max) : 0;
    return max >= low && !(max >= high);
  });
  open_queue(view, size, [&](float logit, int32_t id) {
    const float share = weight(logit);
    opened += share;
    before += numerics::key_of(logit, id) >= floor ? share : 0;
  });
  return Cluster::reduce(sampling::Estimate{before, opened, unopened}, [](sampling::Estimate a,
                                                                          sampling::Estimate b) {
    return sampling::Estimate{a.before + b.before, a.opened + b.opened, a.unopened + b.unopened};
  });
}

}  // namespace lotcast::cuda
