// One row's numbers, as a warp holds them: lane i has loaded entry i of backend/cuda/numbers.h.
#pragma once

#include "backend/cuda/kernels/teams.h"
#include "backend/cuda/sampling_kernels.h"

namespace lotcast::cuda {

// A number of any type, in a register. The readers in arrays/matrix.h convert it.
struct Loaded {
  uint64_t bits;
};

template <class T>
LOTCAST_HD T read_as(Loaded from) {
  T value;
  memcpy(&value, &from.bits, sizeof value);
  return value;
}

// It stands in for arrays::RowValues. The whole warp must make it, and make each call.
class RowNumbers {
 public:
  const int64_t row;

  LOTCAST_DEVICE RowNumbers(const RowWork& work, int64_t row) : row(row), request_(work.request) {
    const Number mine = work.numbers[numerics::smaller(Warp::index(), kNumbers - 1)];
    // The loads come before any branch on the type, so that they all go out together.
    const void* from = mine.data + (mine.bytes != 0 ? row * mine.step : 0);
    const uint8_t one = mine.bytes == 1 ? *static_cast<const uint8_t*>(from) : 0;
    const uint16_t two = mine.bytes == 2 ? *static_cast<const uint16_t*>(from) : 0;
    const uint32_t four = mine.bytes == 4 ? *static_cast<const uint32_t*>(from) : 0;
    const uint64_t eight = mine.bytes == 8 ? *static_cast<const uint64_t*>(from) : 0;
    const Loaded loaded = {mine.bytes != 0 ? one | two | four | eight : mine.step};
    value_ = arrays::read_bits(loaded, mine.dtype);
    if (mine.converts) {
      value_ = mine.is_real
                   ? numerics::as_words(static_cast<float>(arrays::read_real(loaded, mine.dtype)))
                   : arrays::read_integer(loaded, mine.dtype);
    }
    const auto real = [](uint64_t bits) {
      return numerics::as_floats(static_cast<uint32_t>(bits));
    };
    const auto integer = static_cast<int64_t>(value_);
    const bool real_fits = (real(value_) >= real(mine.least)) & (real(value_) <= real(mine.most));
    const bool integer_fits = (integer >= mine.least) & (integer <= mine.most);
    refused_ = Warp::any(mine.is_real ? !real_fits : !integer_fits);
    present_ = ballot(mine.present);
  }

  LOTCAST_DEVICE bool admitted() const {
    return request_.admits_top_k(integer(request_.top_k, 0)) && !refused_;
  }

  LOTCAST_DEVICE float real(const PerRow& option, float otherwise) const {
    return numerics::as_floats(of(option, numerics::as_words(otherwise)));
  }
  // clang-format off
  LOTCAST_DEVICE int64_t integer(const PerRow& option, int64_t otherwise) const { return of(option, otherwise); }
  LOTCAST_DEVICE uint64_t bits(const PerRow& option) const { return of(option, uint64_t{0}); }
  LOTCAST_DEVICE uint64_t shared_bits(const PerRow& option) const { return bits(option); }
  // clang-format on

 private:
  template <class T>
  LOTCAST_DEVICE T of(const PerRow& option, T otherwise) const {
    int lane = 0;  // The compiler works this out.
    each_number(request_, [&](int index, const PerRow& field, const auto&) {
      lane = &field == &option ? index : lane;
    });
    const T value = shuffle(static_cast<T>(value_), lane);
    return (present_ >> lane & 1) != 0 ? value : otherwise;
  }

  const sampling::Request& request_;
  uint64_t value_;
  uint32_t present_;
  bool refused_;
};

}  // namespace lotcast::cuda
