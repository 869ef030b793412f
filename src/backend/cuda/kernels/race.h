// The Gumbel-max race. It bounds the levels of blocks and tokens cheaply, and computes exact scores
// only for the few tokens whose bound could win.
#pragma once

#include "backend/cuda/kernels/passes.h"
#include "numerics/race.h"

namespace lotcast::cuda {

LOTCAST_DEVICE numerics::Runner no_runner() {
  return {0, -kInfinity, kInfinity, -kInfinity};
}

LOTCAST_DEVICE Key winner_of(const numerics::Runner& mine) {
  const auto better = [](const numerics::Runner& a, const numerics::Runner& b) {
    return numerics::beats(b, a) ? b : a;
  };
  return Cta::reduce(mine, better).key;
}

template <class Enter>
LOTCAST_DEVICE Key race_among(sampling::List list, const Enter& enter) {
  numerics::Runner leader = no_runner();
  parallel::share_out<Cta>(list.size,
                           [&](int i) { numerics::challenge(leader, enter(list.keys[i])); });
  return winner_of(leader);
}

// The scale and noise go in shared memory, so that they take no registers during the race.
LOTCAST_DEVICE void start_race(const Scale& scale, const numerics::Noise& noise) {
  parallel::phase<Cta>(1, [&](int) {
    state().race_scale = scale;
    state().race_noise = noise;
  });
}

LOTCAST_DEVICE numerics::Runner enter(Key key) {
  return numerics::enter(key, state().race_scale, state().race_noise);
}

LOTCAST_OUT_OF_LINE Key race_list(Scale scale, numerics::Noise noise, sampling::List list) {
  start_race(scale, noise);
  return race_among(list, [](Key key) { return enter(key); });
}

// Bounds the levels in each block whose maximum reaches `least`, and returns the highest bound. One
// Philox call serves a pair of blocks.
LOTCAST_DEVICE float bound_blocks(const RowView& view, float least) {
  const Scale& scale = state().race_scale;
  const numerics::Noise& noise = state().race_noise;
  float* bounds = state().scratch.bounds;
  float highest = -kInfinity;
  parallel::share_out<Cta>((view.blocks + 1) / 2, [&](int pair) {
    const float even = view.maxima[2 * pair];
    const float odd = 2 * pair + 1 < view.blocks ? view.maxima[2 * pair + 1] : -kInfinity;
    numerics::PhiloxWords words{};
    if (numerics::larger(even, odd) >= least) {
      words = numerics::random_words(noise, numerics::block_counter(view.first_id(2 * pair)));
    }
    const auto bound = [&](float max, uint64_t lead) {
      const float variate = numerics::least_variate(static_cast<uint32_t>(lead));
      const float level = max >= least
                              ? numerics::level_bound(numerics::exponent(scale, max), variate, 0)
                              : -kInfinity;
      highest = numerics::larger(highest, level);
      return level;
    };
    bounds[2 * pair] = bound(even, words.w0);
    bounds[2 * pair + 1] = bound(odd, words.w2);
  });
  return Cta::reduce(highest, Larger());
}

// The four tokens of a block that share a Philox counter.
struct Contenders {
  Key keys[4] = {};
  float bounds[4] = {-kInfinity, -kInfinity, -kInfinity, -kInfinity};

  LOTCAST_DEVICE void open(const RowView& view, Key floor, int32_t first) {
    const Scale& scale = state().race_scale;
    const numerics::Noise& noise = state().race_noise;
    const numerics::PhiloxWords block =
        numerics::random_words(noise, numerics::block_counter(first));
    const numerics::PhiloxWords tokens =
        numerics::random_words(noise, numerics::token_counter(first));
    float logits[4];
    LOTCAST_UNROLL
    for (int i = 0; i < 4; ++i) {
      logits[i] =
          view.slice.at(view.slice.holds(first + 16 * i) ? first + 16 * i : view.slice.begin);
    }
    LOTCAST_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int32_t id = first + 16 * i;
      const float logit = view.edited ? EditWord(view, id).apply(id, logits[i]) : logits[i];
      const numerics::TokenBits bits = numerics::token_bits(block, tokens, id);
      const uint32_t extra = (bits.lead ^ id) % kBlockSize == 0 ? 0 : bits.own;
      keys[i] = numerics::key_of(logit, id);
      if (view.slice.holds(id) && keys[i] >= floor) {
        bounds[i] = numerics::level_bound(numerics::exponent(scale, logit),
                                          numerics::least_variate(bits.lead), extra);
      }
    }
  }

  // Removes and returns the token with the highest bound, or returns 0 if none reaches `level`.
  LOTCAST_DEVICE Key take(float level) {
    Key taken = 0;
    LOTCAST_UNROLL
    for (int i = 0; i < 4; ++i) {
      taken = bounds[i] >= level ? keys[i] : taken;
      level = numerics::larger(level, bounds[i]);
    }
    LOTCAST_UNROLL
    for (int i = 0; i < 4; ++i) {
      bounds[i] = keys[i] == taken ? -kInfinity : bounds[i];
    }
    return taken;
  }
};

// The blocks with the highest bounds go first: a strong leader leaves most others unopened.
LOTCAST_OUT_OF_LINE Key race_row(const RowView& view, Scale scale, numerics::Noise noise,
                                 Key floor) {
  constexpr float kFirstBand = 4.0F;
  const Scratch& scratch = state().scratch;
  start_race(scale, noise);
  float high = kInfinity;
  float low = bound_blocks(view, numerics::logit_of(floor)) - kFirstBand;
  float level = numerics::kLowestFinite;
  numerics::Runner leader = no_runner();
  while (low < high) {
    const int size = enqueue<Cta>(0, view.blocks, [&](int block) {
      return scratch.bounds[block] >= low && scratch.bounds[block] < high;
    });
    for (int first = 2 * Cta::warp(); first < size; first += 2 * Cta::warps()) {
      Contenders mine;
      if (const int item = first + Warp::index() / 16; item < size) {
        mine.open(view, floor, view.first_id(scratch.queue[item]) + Warp::index() % 16);
      }
      for (Key key = mine.take(level); Warp::any(key != 0); key = mine.take(level)) {
        if (key != 0) {
          numerics::challenge(leader, enter(key));
        }
        level = Warp::reduce(numerics::larger(level, leader.level), Larger());
      }
    }
    high = low;
    low = level = Cta::reduce(level, Larger());
  }
  return winner_of(leader);
}

}  // namespace lotcast::cuda
