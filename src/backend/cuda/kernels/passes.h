// Counts and masses. A pass lists the blocks that matter, and reopens those from the cache.
#pragma once

#include "backend/cuda/kernels/row_view.h"
#include "sampling/row.h"

namespace lotcast::cuda {

// Tests tokens against a floor, in fewer instructions than it takes to make their keys.
struct Floor {
  float logit;
  uint32_t last_id;

  LOTCAST_DEVICE explicit Floor(Key floor)
      : logit(numerics::logit_of(floor)), last_id(numerics::id_of(floor)) {}

  LOTCAST_DEVICE bool reached(float z, int32_t id) const {
    return (z > logit) | ((z == logit) & (static_cast<uint32_t>(id) <= last_id));
  }
};

// The exponents of eight logits, with one test of the kind of scale for them all.
LOTCAST_DEVICE Octet exponents(Scale scale, Octet octet) {
  const auto convert = [&](bool plain) {
    scale.plain = plain;
    LOTCAST_UNROLL
    for (float& z : octet.z) {
      z = numerics::exponent(scale, z);
    }
  };
  scale.plain ? convert(true) : convert(false);
  return octet;
}

// Calls use(i, block, its maximum) for a thread's share of kBlocksAtOnce blocks, which begins with
// `first`. Past the row's end the maxima are NaN.
template <class Use>
LOTCAST_DEVICE void for_my_blocks(const float* maxima, int first, const Use& use) {
  LOTCAST_UNROLL
  for (int i = 0; i < kBlocksAtOnce / kThreads; ++i) {
    use(i, first + i * kThreads, (maxima + first)[i * kThreads]);
  }
}

// Calls use(a block's maximum) for every kThreads-th block from `mine`, and also with some NaNs.
template <class Use>
LOTCAST_DEVICE void for_each_maximum(const RowView& view, const Use& use,
                                     int mine = thread_index()) {
  LOTCAST_NO_UNROLL
  for (int first = 0; first < view.blocks; first += kBlocksAtOnce) {
    for_my_blocks(view.maxima, first + mine, [&](int, int, float max) { use(max); });
  }
}

// Empties the queue of blocks. It is a barrier.
LOTCAST_DEVICE void start_pass() {
  if (thread_index() == 0) {
    state().queued = 0;
  }
  sync_cta();
}

// Queues the blocks for which wanted(block, its maximum), in any order, and returns how many. If
// the team is a cluster, each CTA queues only its share. It must follow start_pass(), and another
// barrier must come before the next start_pass().
template <class Team, class Wanted>
LOTCAST_DEVICE int enqueue(const RowView& view, const Wanted& wanted) {
  uint16_t* queue = state().scratch.queue;
  const float* maxima = view.maxima;
  // The 32 lanes are divided among the team's CTAs, and each CTA looks only at its lanes' blocks.
  const int blocks = Warp::index() * Team::ctas() >> 5 == Team::cta() ? view.blocks : 0;
  LOTCAST_NO_UNROLL
  for (int first = 0; first < blocks; first += kBlocksAtOnce) {
    uint32_t chosen = 0;
    for_my_blocks(maxima, first + thread_index(),
                  [&](int i, int block, float max) { chosen |= wanted(block, max) ? 1U << i : 0; });
    if (chosen != 0) {
      uint16_t* to = queue + atomic_add(&state().queued, popcount(chosen));
      LOTCAST_NO_UNROLL
      for (; chosen != 0; chosen &= chosen - 1) {
        *to++ = static_cast<uint16_t>(first + thread_index() +
                                      highest_bit(chosen & -chosen) * kThreads);
      }
    }
  }
  if (thread_index() == 0) {
    state().listed = 0;
  }
  sync_cta();
  return static_cast<int>(state().queued);
}

template <class Team>
LOTCAST_DEVICE int enqueue_reaching(const RowView& view, float least) {
  return enqueue<Team>(view, [&](int, float max) { return max >= least; });
}

// Calls use(octet, its first id) for the edited logits of the queued blocks. Ids outside the slice
// are at -inf. A thread has kDepth octets in flight, at the price of as many copies of `use`.
template <int kDepth, class Use>
LOTCAST_DEVICE void open_queue(const RowView& shared_view, int size, const Use& use) {
  const RowView view = shared_view;
  const uint16_t* queue = state().scratch.queue;
  const int step = kThreads >> 3;
  const auto id_in = [&](int block) { return view.first_id(block) + (thread_index() & 7) * 8; };
  LOTCAST_NO_UNROLL
  for (int first = thread_index() >> 3; first < size; first += kDepth * step) {
    int blocks[kDepth];
    Vector loaded[kDepth] = {};
    LOTCAST_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      blocks[i] = first + i * step < size ? queue[first + i * step] : -1;
    }
    LOTCAST_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      if (view.is_whole(blocks[i])) {
        loaded[i] = load_vector(view.address(id_in(blocks[i])));
      }
    }
    LOTCAST_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      if (blocks[i] < 0) {
        break;
      }
      const int32_t id = id_in(blocks[i]);
      // The first half of an octet of float32 has brought the second into the cache.
      const auto widen = [&]<class Type>(Type) {
        return Type::widen(loaded[i],
                           Type::kSize == 4 ? load_vector(view.address(id + 4)) : Vector());
      };
      const Octet octet = view.is_whole(blocks[i]) ? with_packed(view.slice.dtype, widen)
                                                   : read_octet(shared_view, id);
      use(view.edited ? edit(view, id, octet) : octet, id);
    }
  }
}

// The same, for rare passes: it calls use(logit, id), and its code is short.
template <class Use>
LOTCAST_DEVICE void for_each_queued(const RowView& view, int size, const Use& use) {
  parallel::share_out<Cta>(size * kBlockSize, [&](int i) {
    const int32_t id = view.first_id(state().scratch.queue[i / kBlockSize]) + i % kBlockSize;
    if (view.slice.holds(id)) {
      use(logit_at(view, id), id);
    }
  });
}

// Lists in the scratch, in any order, the keys of the tokens in the queued blocks that pass two
// tests: a quick one, which gives a bit for each token of an octet, and then wanted(key). Returns
// how many passed, even if they did not fit.
template <class Likely, class Wanted>
LOTCAST_DEVICE int list_tokens(const RowView& view, int blocks, const Likely& likely,
                               const Wanted& wanted) {
  Key* keys = state().scratch.keys;
  const uint32_t capacity = state().scratch.key_capacity;
  open_queue<3>(view, blocks, [&](const Octet& octet, int32_t id) {
    for (uint32_t bits = likely(octet, id); bits != 0;) {
      const int i = highest_bit(bits);
      bits ^= 1U << i;
      if (const Key key = numerics::key_of(octet.at(i), id + i); wanted(key)) {
        if (const uint32_t index = atomic_increment(&state().listed); index < capacity) {
          keys[index] = key;
        }
      }
    }
  });
  if (thread_index() == 0) {
    state().leaders_of = nullptr;
  }
  sync_cta();
  return static_cast<int>(state().listed);
}

// The first token in rank order, given the row's maximum.
LOTCAST_OUT_OF_LINE Key first_at(const RowView& view, float max) {
  Key best = 0;
  start_pass();
  open_queue<1>(view, enqueue_reaching<Cta>(view, max), [&](const Octet& octet, int32_t id) {
    if (const uint32_t bits = octet.reaching(max); bits != 0) {
      best = numerics::larger(best, numerics::key_of(max, id + highest_bit(bits & -bits)));
    }
  });
  return Warp::reduce(Cta::gather(Warp::reduce(best, Larger())), Larger());
}

// The n-th token, from 1, whose logit is `wanted`. Each step halves the range of ids, so all the
// steps together read the row about once at most.
LOTCAST_OUT_OF_LINE Key nth_at(const RowView& view, float wanted, int n) {
  int32_t low = view.slice.begin;
  for (int32_t high = view.slice.end; high - low > 1;) {
    const int32_t middle = (low + high) / 2;
    start_pass();
    const int size = enqueue<Cta>(view, [&](int block, float max) {
      return max >= wanted && block >= view.block_of(low) && block <= view.block_of(middle - 1);
    });
    int count = 0;
    open_queue<1>(view, size, [&](const Octet& octet, int32_t id) {
      LOTCAST_UNROLL
      for (int i = 0; i < 8; ++i) {
        count += octet.z[i] == wanted && id + i >= low && id + i < middle ? 1 : 0;
      }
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
  start_pass();
  const int size = enqueue<Cluster>(view, [&](int, float max) {
    return numerics::exponent(scale, max) > numerics::kMasslessExponent;
  });
  open_queue<4>(view, size, [&](const Octet& octet, int32_t) {
    numerics::SplitMass sum = {};
    const Octet x = exponents(scale, octet);
    LOTCAST_UNROLL
    for (const float exponent : x.z) {
      const numerics::SplitMass split = numerics::split_mass(exponent);
      sum = {sum.high + split.high, sum.low + split.low};
    }
    mass += numerics::join_mass(sum.high, sum.low, 8);
  });
  return Cluster::reduce(mass, Plus());
}

// One thread's part of a Tally.
struct Tallier {
  Scale scale;
  bool weighs;
  sampling::Interval keys;
  sampling::Tally tally{};

  LOTCAST_DEVICE void add(float logit, int32_t id) {
    if (!Floor(keys.floor).reached(logit, id)) {
      tally.next_below = numerics::larger(tally.next_below, logit);
    } else if (!Floor(keys.ceiling).reached(logit, id)) {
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
  mine.keys.floor = numerics::larger(mine.keys.floor, numerics::kEveryToken);
  const float least = numerics::logit_of(mine.keys.floor);
  start_pass();
  const int size = enqueue<Cluster>(view, [&](int, float max) {
    mine.tally.next_below = numerics::larger(mine.tally.next_below, max < least ? max : -kInfinity);
    return max >= least;
  });
  open_queue<2>(view, size, [&](const Octet& octet, int32_t id) {
    LOTCAST_UNROLL
    for (int i = 0; i < 8; ++i) {
      mine.add(octet.z[i], id + i);
    }
  });
  return mine.total<Cluster>();
}

LOTCAST_OUT_OF_LINE sampling::Estimate estimate(const RowView& view, Scale scale, Key floor,
                                                float low, float high) {
  struct Sums {
    float before, opened, unopened;
  } mine = {};
  start_pass();
  const int size = enqueue<Cluster>(view, [&](int, float max) {
    mine.unopened += max < low ? quick_exp2(numerics::exponent(scale, max)) : 0;
    return max >= low && !(max >= high);
  });
  open_queue<4>(view, size, [&, from = Floor(floor)](const Octet& octet, int32_t id) {
    Octet weights = exponents(scale, octet);
    LOTCAST_UNROLL
    for (float& weight : weights.z) {
      mine.opened += weight = quick_exp2(weight);
    }
    if (floor != numerics::kNoToken) {
      LOTCAST_UNROLL
      for (int i = 0; i < 8; ++i) {
        mine.before += from.reached(octet.z[i], id + i) ? weights.z[i] : 0;
      }
    }
  });
  const Sums all = Cluster::reduce(mine, [](Sums a, Sums b) {
    return Sums{a.before + b.before, a.opened + b.opened, a.unopened + b.unopened};
  });
  // Each addition loses at most 2^-24 of the sum. A thread makes one for each of its tokens, and
  // the reduction and the weights' own error together count for less than 64 more. The bound is
  // twice that.
  const int additions = view.blocks * kBlockSize / Cta::count() + 64;
  return {all.before, all.opened, all.unopened, additions * 0x1p-23};
}

}  // namespace lotcast::cuda
