// Each row's seed, stream and position.
#pragma once

#include <unistd.h>

#include <optional>
#include <system_error>

#include "check/per_row.h"
#include "rules/noise.h"

namespace lotcast::check {

// A system call each time, so that a forked child cannot repeat its parent.
inline uint64_t fresh_entropy() {
  uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) {
    throw std::system_error(errno, std::generic_category(), "lotcast: getentropy");
  }
  return bits;
}

class Seeds {
 public:
  // The options must outlive this.
  template <class Options>
  Seeds(const char* operation, const Options& options, int64_t rows)
      : seed_(options.seed), position_(options.position), stream_(options.stream) {
    const PerRowChecker require(operation, rows);
    require.integers("seed", seed_, "", [](int64_t) { return true; });
    require.integers("position", position_, "in [0, 2^62)",
                     [](int64_t position) { return position >= 0 && position >> 62 == 0; });
    require.integers("stream", stream_, "in [0, 2^32)",
                     [](int64_t stream) { return stream >= 0 && stream >> 32 == 0; });
    if (seed_.present() && !position_.present()) {
      fail(operation,
           "a seed needs a position, the token's index in its sequence; without one, every "
           "step would repeat the same noise");
    }
  }

  // Sets the noise of a call without a seed.
  void draw_entropy(std::optional<uint64_t> given) {
    if (!seeded()) {
      entropy_ = given ? *given : fresh_entropy();
    }
  }

  bool seeded() const { return seed_.present(); }
  uint64_t entropy() const { return entropy_; }

  rules::Noise noise(int64_t row, int64_t depth = 0) const {
    const int64_t default_stream = seed_.size() == PerRow::kScalar ? row : 0;
    return {seeded() ? read_bits(seed_.address(row), seed_.dtype()) : entropy_,
            static_cast<uint64_t>(integer_at(position_, row, 0) + depth),
            static_cast<uint32_t>(integer_at(stream_, row, default_stream))};
  }

 private:
  const PerRow& seed_;
  const PerRow& position_;
  const PerRow& stream_;
  uint64_t entropy_ = 0;
};

}  // namespace lotcast::check
