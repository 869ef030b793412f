// src/backend/cuda/kernels/intrinsics.h on fibres, so that the kernels' own source runs in tests
// with no GPU.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "fibres.h"
#include "numerics/scalar.h"

#define LOTCAST_DEVICE inline
#define LOTCAST_OUT_OF_LINE [[gnu::noinline]] inline

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define LOTCAST_KERNEL(Arguments)                                                        \
  template <>                                                                            \
  const void* entry<Arguments>() {                                                       \
    static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= 4096); \
    const standin::Body body = [](const void* given) {                                   \
      run(*static_cast<const Arguments*>(given));                                        \
    };                                                                                   \
    return reinterpret_cast<const void*>(body);                                          \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace lotcast::cuda {

using standin::Scope;
using standin::self;

// clang-format off
inline int thread_index() { return self().thread; }
inline int cta_index() { return self().cta; }
inline int cta_count() { return self().launch->ctas; }
inline int cluster_index() { return cta_index() / self().launch->cluster; }
inline int cluster_count() { return cta_count() / self().launch->cluster; }
inline int cluster_rank() { return cta_index() % self().launch->cluster; }
inline int cluster_size() { return self().launch->cluster; }
inline std::byte* shared_memory() { return self().shared; }
inline void store_in_cta(void* mine, int rank, uint32_t value) { std::memcpy(standin::in_cta(mine, rank), &value, sizeof value); }

inline void sync_warp(int line = __builtin_LINE()) { standin::meet(Scope::warp, line); }
inline void sync_cta(int line = __builtin_LINE()) { standin::meet(Scope::cta, line); }
inline void sync_cluster(int line = __builtin_LINE()) { standin::meet(Scope::cluster, line); }
inline void arrive_in_cluster() { standin::arrive(); }
inline void wait_for_cluster() { standin::wait_for_arrivals(); }
inline bool any_in_cta(bool mine) { return standin::meet(Scope::cta, __LINE__, mine); }

inline uint32_t atomic_add(uint32_t* to, uint32_t value) { standin::give_way(); return (*to += value) - value; }
inline uint32_t atomic_increment(uint32_t* to) { return atomic_add(to, 1); }
inline void atomic_or(uint32_t* to, uint32_t value) { standin::give_way(); *to |= value; }

inline int popcount(uint32_t bits) { return std::popcount(bits); }
inline int highest_bit(uint32_t bits) { return 31 - std::countl_zero(bits); }
inline float from_half(uint16_t bits) { return numerics::widen_half(bits); }
inline float quick_exp2(float x) { return std::exp2(x); }
inline float quick_log2(float x) { return std::log2(x); }
inline float max_or_nan(float a, float b) { return std::isunordered(a, b) ? numerics::kNotANumber : std::max(a, b); }
// clang-format on

template <class Widen>
uint32_t max_of_pairs(uint32_t a, uint32_t b, const Widen& widen) {
  const auto max = [&](uint16_t x, uint16_t y) -> uint32_t {
    return std::isunordered(widen(x), widen(y)) ? 0x7FFF : widen(x) > widen(y) ? x : y;
  };
  return max(a >> 16, b >> 16) << 16 | max(a, b);
}

inline uint32_t max_bfloats(uint32_t a, uint32_t b) {
  return max_of_pairs(a, b, numerics::widen_bfloat);
}

inline uint32_t max_halves(uint32_t a, uint32_t b) {
  return max_of_pairs(a, b, from_half);
}

template <class T>
T shuffle(T mine, int from, int line = __builtin_LINE()) {
  standin::require(from >= 0 && from < 32, "a shuffle names no lane");
  const standin::Offer* offers = standin::exchange(&mine, sizeof mine, line);
  std::memcpy(static_cast<void*>(&mine), &offers[from], sizeof mine);
  return mine;
}

inline uint32_t matching(uint32_t mine, int line = __builtin_LINE()) {
  const standin::Offer* offers = standin::exchange(&mine, sizeof mine, line);
  uint32_t lanes = 0;
  for (int lane = 0; lane < 32; ++lane) {
    lanes |= (offers[lane].words[0] == mine ? 1U : 0U) << lane;
  }
  return lanes;
}

inline uint32_t ballot(bool mine, int line = __builtin_LINE()) {
  const uint32_t same = matching(mine ? 1 : 0, line);
  return mine ? same : ~same;
}

inline int warp_sum(int mine, int line = __builtin_LINE()) {
  const standin::Offer* offers = standin::exchange(&mine, sizeof mine, line);
  uint32_t sum = 0;
  for (int lane = 0; lane < 32; ++lane) {
    sum += offers[lane].words[0];
  }
  return static_cast<int>(sum);
}

inline uint32_t warp_max(uint32_t mine, int line = __builtin_LINE()) {
  const standin::Offer* offers = standin::exchange(&mine, sizeof mine, line);
  for (int lane = 0; lane < 32; ++lane) {
    mine = std::max(mine, offers[lane].words[0]);
  }
  return mine;
}

struct Vector {
  uint32_t words[4];
};

inline Vector load_vector(const void* from) {
  standin::require(reinterpret_cast<uintptr_t>(from) % 16 == 0, "a 16-byte load is not aligned");
  Vector loaded;
  std::memcpy(&loaded, from, sizeof loaded);
  return loaded;
}

}  // namespace lotcast::cuda
