// The four options that choose a row's noise. `Options` is any struct that has all four. It may
// also have `seeded`, which turns the seed off in some rows.
#pragma once

#include <unistd.h>

#include <system_error>

#include "arrays/per_row.h"
#include "numerics/noise.h"

namespace lotcast::arrays {

// Visits the four as entries of the option table. dispatch_probability's checks use it too.
template <class Options, class Row>
LOTCAST_HD_CONSTEXPR void each_seed_option(Options& o, uint32_t flags, Row&& row) {
  row({"seed", flags, "Makes the draw reproducible. It needs a position."}, o.seed,
      Bits{.per_row = true});
  row({"position", flags, "The index, in its sequence, of the token being drawn."}, o.position,
      Integers{0, 0, (int64_t{1} << 62) - 1, "in [0, 2^62)"});
  row({"stream", flags,
       "Tells apart rows that share a seed. With one seed for the batch, it defaults to the row's "
       "index."},
      o.stream, Integers{0, 0, UINT32_MAX, "in [0, 2^32)"});
  row({"entropy", flags,
       "The randomness of a call that has no seed. By default it comes from torch's generator for "
       "tensors, and otherwise from the system."},
      o.entropy, Bits{.per_row = false});
}

template <class Options>
void require_position(const char* operation, const Options& options) {
  if (options.seed.present() && !options.position.present()) {
    fail(operation,
         "a seed needs a position, the token's index in its sequence; without one, every ",
         "step would repeat the same noise");
  }
}

// Whether some row may have no seed.
template <class Options>
bool needs_entropy(const Options& options) {
  if constexpr (requires { options.seeded; }) {
    return !options.seed.present() || options.seeded.present();
  }
  return !options.seed.present();
}

template <class Options, class Values = RowValues>
LOTCAST_HD bool has_seed(const Options& options, const Values& values) {
  if constexpr (requires { options.seeded; }) {
    return options.seed.present() && values.integer(options.seeded, 1) != 0;
  } else {
    return options.seed.present();
  }
}

// Fills in `entropy` if it is needed and missing. It asks the system each time, so that a forked
// child cannot repeat its parent.
template <class Options>
void supply_entropy(Options& options) {
  if (uint64_t bits = 0; needs_entropy(options) && !options.entropy.present()) {
    if (getentropy(&bits, sizeof bits) != 0) {
      throw std::system_error(errno, std::generic_category(), "lotcast: getentropy");
    }
    options.entropy = bits;
  }
}

// The noise of a row, `depth` draft tokens past its position.
template <class Options, class Values = RowValues>
LOTCAST_HD numerics::Noise noise_of(const Options& o, const Values& values, int64_t depth = 0) {
  const bool seeded = has_seed(o, values);
  const int64_t default_stream = !seeded || o.seed.size() == PerRow::kScalar ? values.row : 0;
  // With no seed, rows must differ even if their streams are equal. No sequence is 2^40 long.
  const int64_t apart = !seeded && o.stream.present() ? values.row << 40 : 0;
  return {seeded ? values.bits(o.seed) : values.shared_bits(o.entropy),
          static_cast<uint64_t>(values.integer(o.position, 0)) + depth + apart,
          static_cast<uint32_t>(values.integer(o.stream, default_stream))};
}

}  // namespace lotcast::arrays
