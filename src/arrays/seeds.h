// Each row's seed, stream and position.
#pragma once

#include <unistd.h>

#include <system_error>

#include "arrays/per_row.h"
#include "numerics/noise.h"

namespace lotcast::arrays {

// A system call each time, so that a forked child cannot repeat its parent.
inline uint64_t fresh_entropy() {
  uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) {
    throw std::system_error(errno, std::generic_category(), "lotcast: getentropy");
  }
  return bits;
}

struct Seeds {
  PerRow seed, position, stream;
  PerRow entropy;  // Stands in for a missing seed.

  template <class Options>
  Seeds(const char* operation, const Options& options, int64_t rows, int gpu)
      : seed(options.seed),
        position(options.position),
        stream(options.stream),
        entropy(options.entropy) {
    const PerRowChecker require(operation, rows, gpu);
    each_rule(require);
    PerRowChecker(operation, 1, gpu).integers("entropy", entropy, "", [](int64_t) { return true; });
    if (seed.present() && !position.present()) {
      fail(operation,
           "a seed needs a position, the token's index in its sequence; without one, every "
           "step would repeat the same noise");
    }
  }

  template <class Require>
  LOTCAST_HD void each_rule(Require& require) const {
    require.integers("seed", seed, "", [](int64_t) { return true; });
    require.integers("position", position, "in [0, 2^62)",
                     [](int64_t value) { return value >= 0 && value >> 62 == 0; });
    require.integers("stream", stream, "in [0, 2^32)",
                     [](int64_t value) { return value >= 0 && value >> 32 == 0; });
  }

  template <class Visit>
  void each_array(const Visit& visit) const {
    visit("seed", seed);
    visit("position", position);
    visit("stream", stream);
    visit("entropy", entropy);
  }

  bool on_gpu() const { return std::max({seed.gpu(), position.gpu(), stream.gpu()}) != kHost; }

  void draw_entropy() {
    if (!seeded() && !entropy.present()) {
      entropy = fresh_entropy();
    }
  }

  LOTCAST_HD bool seeded() const { return seed.present(); }
  LOTCAST_HD uint64_t entropy_bits() const {
    return entropy.present() ? read_bits(entropy.address(0), entropy.dtype()) : 0;
  }

  LOTCAST_HD numerics::Noise noise(int64_t row, int64_t depth = 0) const {
    const int64_t default_stream = seed.size() == PerRow::kScalar ? row : 0;
    // With no seed, rows must differ even if their streams are equal. No sequence is 2^40 long.
    const int64_t apart = !seeded() && stream.present() ? row << 40 : 0;
    return {seeded() ? read_bits(seed.address(row), seed.dtype()) : entropy_bits(),
            static_cast<uint64_t>(integer_at(position, row, 0)) + depth + apart,
            static_cast<uint32_t>(integer_at(stream, row, default_stream))};
  }
};

}  // namespace lotcast::arrays
