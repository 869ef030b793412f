// The Gumbel-max race. Bounds on the blocks' levels leave a few tokens to enter. Their levels are
// estimated in float32, and exact scores are computed only if the best two are too close to call.
// A token's level is log2(its weight / its variate), and the highest level wins.
#pragma once

#include "backend/cuda/kernels/passes.h"
#include "numerics/race.h"

namespace lotcast::cuda {

// A thread's best runner so far.
struct Leader {
  numerics::Runner runner = {0, -kInfinity, kInfinity, -kInfinity};

  // The whole CTA's winner. It is a barrier.
  LOTCAST_DEVICE Key winner() const {
    const auto better = [](const Leader& a, const Leader& b) {
      return numerics::beats(b.runner, a.runner) ? b : a;
    };
    return Cta::reduce(*this, better).runner.key;
  }
};

template <class Enter>
LOTCAST_DEVICE Key race_among(sampling::List list, const Enter& enter) {
  Leader mine;
  parallel::share_out<Cta>(list.size,
                           [&](int i) { numerics::challenge(mine.runner, enter(list.keys[i])); });
  return mine.winner();
}

// -ln(1 - u), within 2^-16 of itself. `rest` is 1 - u, which u is too coarse to give when near 1.
LOTCAST_DEVICE float quick_exponential(float u, float rest) {
  return u < 0x1p-5F ? u * (1.0F + u * (0.5F + u * (1.0F / 3)))
                     : quick_log2(rest) * -static_cast<float>(numerics::kLn2);
}

// An estimate of numerics::variate, within 2^-15 of itself.
LOTCAST_DEVICE float quick_variate(const numerics::TokenBits& bits, uint32_t id) {
  const auto of_block = [](uint32_t lead, uint32_t trail) {
    return (numerics::to_floats(lead >> 6) + (numerics::to_floats(trail >> 6) + 0.5F) * 0x1p-26F) *
           0x1p-26F;
  };
  const auto of_token = [](uint32_t own) { return (static_cast<float>(own) + 0.5F) * 0x1p-32F; };
  const float least =
      quick_exponential(of_block(bits.lead, bits.trail), of_block(~bits.lead, ~bits.trail));
  const float extra = quick_exponential(of_token(bits.own), of_token(~bits.own));
  return least / kBlockSize + ((bits.lead ^ id) % kBlockSize == 0 ? 0 : extra);
}

// The token with the highest estimated level among some.
struct Favourite {
  // An estimate is within 2^-13 of the true level, wherever that is high enough to win.
  static constexpr float kMargin = 0x1p-11F;

  Key key = 0;
  float level = -kInfinity;
  float second = -kInfinity;  // The highest level among the others.

  LOTCAST_DEVICE bool is_certain() const { return second < level - kMargin; }
  // A token whose level_bound is below this cannot win.
  LOTCAST_DEVICE float level_to_beat() const { return level - numerics::kLevelPadding; }

  LOTCAST_DEVICE void add(Key rival, float its_level) {
    second = numerics::larger(second, numerics::smaller(level, its_level));
    key = its_level > level ? rival : key;
    level = numerics::larger(level, its_level);
  }

  LOTCAST_DEVICE Favourite of_warp() const {
    const uint32_t highest = warp_max(numerics::to_ordered(level));
    const int lane = highest_bit(ballot(numerics::to_ordered(level) == highest));
    const uint32_t others = warp_max(numerics::to_ordered(Warp::index() == lane ? second : level));
    return {shuffle(key, lane), numerics::from_ordered(highest), numerics::from_ordered(others)};
  }
};

// There must have been a barrier since the last race.
LOTCAST_OUT_OF_LINE Favourite find_favourite(Scale scale, numerics::Noise noise,
                                             sampling::List list) {
  Favourite mine;
  parallel::share_out<Cta>(list.size, [&](int i) {
    const Key key = list.keys[i];
    const uint32_t id = numerics::id_of(key);
    mine.add(key, numerics::exponent(scale, numerics::logit_of(key)) -
                      quick_log2(quick_variate(numerics::token_bits(noise, id), id)));
  });
  return Cta::gather(mine.of_warp(), state().favourites).of_warp();
}

LOTCAST_OUT_OF_LINE numerics::Runner enter(Key key, Scale scale, numerics::Noise noise) {
  return numerics::enter(key, scale, noise);
}

LOTCAST_OUT_OF_LINE Key race_list_exactly(Scale scale, numerics::Noise noise, sampling::List list) {
  return race_among(list, [&](Key key) { return cuda::enter(key, scale, noise); });
}

// The list must hold the token whose logit is the scale's maximum.
LOTCAST_DEVICE Key race_list(const Scale& scale, const numerics::Noise& noise,
                             sampling::List list) {
  const Favourite favourite = find_favourite(scale, noise, list);
  return favourite.is_certain() ? favourite.key : race_list_exactly(scale, noise, list);
}

// A block's luck is the most that the noise adds to the exponent of any of its tokens. It does not
// depend on the logits. One Philox call serves a pair of blocks. A barrier must follow.
LOTCAST_DEVICE void draw_lucks(const Layout& layout, numerics::Noise noise) {
  struct alignas(8) Pair {
    float even, odd;
  };
  const auto luck = [](uint64_t lead) {
    return numerics::level_bound(0, numerics::least_variate(static_cast<uint32_t>(lead)), 0);
  };
  load_each<Cta, 2>((layout.blocks + 1) / 2,
                    [&](int pair) {
                      const auto words = numerics::random_words(
                          noise, numerics::block_counter(layout.first_id(2 * pair)));
                      return Pair{luck(words.w0), luck(words.w2)};
                    },
                    [lucks = reinterpret_cast<Pair*>(state().scratch.lucks)](int pair, Pair drawn) {
                      lucks[pair] = drawn;
                    });
}

// A level that the winner reaches about 49 times in 50, and few other tokens' bounds do. Like
// start_pass(), it empties the queue and is a barrier.
LOTCAST_DEVICE float guess_level(const RowView& view, const Scale& scale, float least) {
  constexpr float kUnit = 0x1p12F;  // 2^16 blocks of this weight fit an int.
  float mine = 0;
  for_each_maximum(view, [&](float max) {
    mine += max >= least ? quick_exp2(numerics::exponent(scale, max)) : 0;
  });
  if (thread_index() == 0) {
    state().queued = 0;
  }
  const float maxima = numerics::to_floats(warp_sum(Cta::gather(
                           warp_sum(static_cast<int>(mine * kUnit)), state().weights))) /
                       kUnit;
  // The more alike the blocks' maxima are, the more the other tokens add to the row's weight. This
  // guess is about right when one token has all of it, and when all tokens are equal.
  const float total = maxima * (1 + kBlockSize * maxima *
                                        quick_exp2(-quick_log2(numerics::to_floats(view.blocks))));
  // The winner's level is log2(total / an Exp(1) variate), and that variate is seldom above 4.
  return quick_log2(total / 4);
}

// Queues the blocks that may hold a token from `floor` up whose level reaches `level`.
LOTCAST_DEVICE int enqueue_lucky(const RowView& view, const Scale& scale, Key floor, float level) {
  return enqueue<Cta>(view, [&, lucks = state().scratch.lucks](int block, float max) {
    return (max >= numerics::logit_of(floor)) &
           (numerics::exponent(scale, max) + lucks[block] >= level);
  });
}

// For when the winner's level is known to reach `level`.
LOTCAST_OUT_OF_LINE Key race_row_exactly(const RowView& view, Scale scale, numerics::Noise noise,
                                         Key floor, float level) {
  Leader mine;
  start_pass();
  for_each_queued(view, enqueue_lucky(view, scale, floor, level), [&](float logit, int32_t id) {
    const Key key = numerics::key_of(logit, id);
    if (key >= floor &&
        numerics::exponent(scale, logit) + state().scratch.lucks[view.block_of(id)] >= level) {
      numerics::challenge(mine.runner, cuda::enter(key, scale, noise));
    }
  });
  return mine.winner();
}

// Enters the tokens whose bound reaches a guessed level. If the favourite falls short of that, its
// own level is the next guess. The lucks must have been drawn.
LOTCAST_OUT_OF_LINE Key race_row(const RowView& view, Scale scale, numerics::Noise noise,
                                 Key floor) {
  float level = guess_level(view, scale, numerics::logit_of(floor));
  for (int overflows = 0;; start_pass()) {
    const int size = list_tokens(
        view, enqueue_lucky(view, scale, floor, level),
        [&, lucks = state().scratch.lucks](const Octet& octet, int32_t id) {
          // This difference is rounded, but by far less than kLevelPadding.
          return exponents(scale, octet).reaching(level - lucks[view.block_of(id)]);
        },
        [&](Key key) { return key >= floor; });
    const int listed = numerics::smaller(size, state().scratch.key_capacity);
    const Favourite favourite = find_favourite(scale, noise, {state().scratch.keys, listed});
    const float to_beat = favourite.level_to_beat();
    const bool complete = listed == size && to_beat >= level;
    if (complete && favourite.is_certain()) {
      return favourite.key;
    }
    if (overflows += listed < size ? 1 : 0; complete || overflows > 1) {
      return race_row_exactly(view, scale, noise, floor, to_beat);
    }
    level = numerics::larger(to_beat, level - 4);
  }
}

}  // namespace lotcast::cuda
