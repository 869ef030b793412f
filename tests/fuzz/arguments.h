// Arguments made from a fuzzer's bytes. Most are valid, so that calls get past their checks.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <random>

#include "lotcast/lotcast.h"

namespace lotcast::fuzz {

class Arguments {
 public:
  Arguments(const uint8_t* data, size_t size) : bytes_(data, size) {}

  int64_t within(int64_t low, int64_t high) { return bytes_.ConsumeIntegralInRange(low, high); }
  bool often() { return within(0, 255) % 3 == 1; }
  bool rarely() { return within(0, 255) % 64 == 63; }
  template <class T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[within(0, std::ssize(values) - 1)];
  }
  int64_t mostly(int64_t usual) {
    return rarely() ? one_of<int64_t>(
                          {0, -1, usual + 1, usual - 1, int64_t{1} << 31, INT64_MAX, INT64_MIN})
                    : usual;
  }

  // An array of numbers in [low, high], in memory of exactly its size, with any strides.
  MutableView array(DType dtype, Dims shape, double low, double high) {
    dtype = rarely() ? static_cast<DType>(within(0, 8)) : dtype;
    if (shape.count > 0 && rarely()) {
      shape.values[--shape.count] = 0;
    }
    MutableView view(nullptr, dtype, shape, shape);
    int64_t span = 1;
    int64_t first = 0;
    for (int axis = shape.count - 1; axis >= 0; --axis) {
      const int64_t extent = view.shape.values[axis] = mostly(shape[axis]);
      const int64_t gap = axis < shape.count - 1 || rarely() ? one_of({1, 1, 1, 2, -1, 0}) : 1;
      // An extent that no memory could have repeats one element.
      const int64_t stride = view.strides.values[axis] =
          extent > 0 && extent < 1 << 20 ? gap * span : 0;
      const int64_t reach = stride != 0 ? stride * (extent - 1) : 0;
      first -= std::min<int64_t>(reach, 0);
      span += std::abs(reach);
    }
    std::vector<std::byte>& memory = held_.emplace_back(span * size_of(dtype));
    fill(memory, dtype, low, high);
    const bool null = view.shape.product() == 0 ? often() : rarely() && rarely();
    return {null ? nullptr : memory.data() + first * size_of(dtype), dtype, view.shape,
            view.strides};
  }

  View reals(const Dims& shape, double low, double high) {
    return array(one_of({DType::float32, DType::float64}), shape, low, high);
  }
  View integers(const Dims& shape, int64_t low, int64_t high) {
    return array(one_of({DType::int32, DType::int64}), shape, static_cast<double>(low),
                 static_cast<double>(high) + 0.99);
  }
  Dims per_row(int64_t rows) { return often() ? Dims{rows} : Dims(); }

 private:
  void fill(std::vector<std::byte>& memory, DType dtype, double low, double high) {
    constexpr double kOdd[] = {NAN,   INFINITY, -INFINITY, -INFINITY, 0,   -0.0,
                               1e-44, 3e38,     -3e38,     -1,        1e19};
    std::minstd_rand random(within(1, 255));
    const int odds = one_of({0, 0, 0, 0, 0, 0, 2, 50, 5000});
    const double odd = kOdd[within(0, std::size(kOdd) - 1)];
    const int levels = one_of({1 << 20, 1 << 20, 4, 1});
    for (size_t at = 0; at < memory.size(); at += size_of(dtype)) {
      const double usual = low + (high - low) * static_cast<double>(1 + random() % levels) / levels;
      const double value = odds != 0 && random() % odds == 0 ? odd : usual;
      const auto single = std::bit_cast<uint32_t>(static_cast<float>(value));
      const int64_t whole =
          std::abs(value) < 9e18 ? static_cast<int64_t>(std::floor(value)) : INT64_MIN;
      const uint64_t bits = dtype >= DType::int32 ? whole
                            : dtype == DType::float64
                                ? std::bit_cast<uint64_t>(value)
                                : single >> (dtype == DType::float32 ? 0 : 16);
      std::memcpy(&memory[at], &bits, size_of(dtype));
    }
  }

  FuzzedDataProvider bytes_;
  std::deque<std::vector<std::byte>> held_;
};

}  // namespace lotcast::fuzz
