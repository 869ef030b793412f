// A GPU's teams, as parallel/team.h describes them. Every member gets the result of a reduction.
#pragma once

#include <array>

#include "backend/cuda/kernels/intrinsics.h"
#include "backend/cuda/launch.h"
#include "numerics/scalar.h"
#include "parallel/team.h"

namespace lotcast::cuda {

// Room for a value of up to 32 bytes from each of so many workers.
template <int kWorkers>
struct alignas(16) Room {
  std::byte bytes[kWorkers][32];
};
using WarpRoom = Room<kWarps>;

// The start of every kernel's shared memory, which holds the partial results of a reduction.
struct Partials {
  WarpRoom warps;
  Room<kLargestCluster> ctas;
};

LOTCAST_DEVICE Partials& partials() {
  return *reinterpret_cast<Partials*>(shared_memory());
}

LOTCAST_DEVICE std::byte* cta_scratch(const ScratchSpace& space) {
  return space.workspace == nullptr ? shared_memory() + kHeaderBytes
                                    : space.workspace + space.bytes * cta_index();
}

// clang-format off
struct Plus {
  template <class T>
  LOTCAST_DEVICE T operator()(T a, T b) const { return a + b; }
};
struct Larger {
  template <class T>
  LOTCAST_DEVICE T operator()(T a, T b) const { return numerics::larger(a, b); }
};

struct Warp {
  LOTCAST_DEVICE static int index() { return thread_index() & 31; }
  LOTCAST_DEVICE static int count() { return 32; }
  LOTCAST_DEVICE static bool any(bool mine) { return ballot(mine) != 0; }
  template <class T>
  LOTCAST_DEVICE static T sum(T mine) { return reduce(mine, Plus()); }
  // clang-format on

  // Reduces each aligned run of `lanes` lanes. `merge` must be commutative, so that every lane gets
  // the same bits.
  template <class T, class Merge>
  LOTCAST_DEVICE static T reduce(T mine, const Merge& merge, int lanes = 32) {
    for (int apart = lanes / 2; apart > 0; apart /= 2) {
      mine = merge(mine, shuffle(mine, index() ^ apart));
    }
    return mine;
  }
  // The hardware reduces 32-bit integers, so a wider one goes in pieces.
  LOTCAST_DEVICE static int reduce(int mine, Plus) { return warp_sum(mine); }
  LOTCAST_DEVICE static uint64_t reduce(uint64_t mine, Plus) {
    const auto piece = [&](int shift) {
      return uint64_t{static_cast<uint32_t>(warp_sum(mine >> shift & 0xFFFFFF))} << shift;
    };
    return piece(0) + piece(24) + piece(48);
  }
  LOTCAST_DEVICE static uint64_t reduce(uint64_t mine, Larger) {
    const uint32_t high = warp_max(mine >> 32);
    return uint64_t{high} << 32 | warp_max(mine >> 32 == high ? static_cast<uint32_t>(mine) : 0);
  }

  template <class T>
  LOTCAST_DEVICE static T running_sum(T mine) {
    for (int apart = 1; apart < 32; apart *= 2) {
      const T earlier = shuffle(mine, (index() - apart) & 31);
      mine += index() >= apart ? earlier : 0;
    }
    return mine;
  }
};

// clang-format off
struct Cta {
  LOTCAST_DEVICE static int index() { return thread_index(); }
  LOTCAST_DEVICE static int count() { return kThreads; }
  LOTCAST_DEVICE static int warp() { return thread_index() >> 5; }
  LOTCAST_DEVICE static int warps() { return kWarps; }
  LOTCAST_DEVICE static int cta() { return 0; }
  LOTCAST_DEVICE static int ctas() { return 1; }
  LOTCAST_DEVICE static void sync() { sync_cta(); }
  LOTCAST_DEVICE static bool any(bool mine) { return any_in_cta(mine); }
  template <class T>
  LOTCAST_DEVICE static T sum(T mine) { return reduce(mine, Plus()); }
  // clang-format on

  // It is also a barrier. Merging with T() must change nothing.
  template <class T, class Merge>
  LOTCAST_DEVICE static T reduce(T mine, const Merge& merge) {
    mine = Warp::reduce(mine, merge);
    sync();
    return Warp::reduce(gather(mine), merge);
  }

  // The sum of the values of the threads before this one. It is also a barrier.
  template <class T>
  LOTCAST_DEVICE static T sum_before(T mine, T& total) {
    const T reached = Warp::running_sum(mine);
    sync();
    const T of_warps = gather(shuffle(reached, 31));
    total = Warp::sum(of_warps);
    return Warp::sum(Warp::index() < warp() ? of_warps : T()) + (reached - mine);
  }

  // Gives lane i of every warp the value of warp i, or T() if there is no such warp. It is a
  // barrier, and there must be another between any two calls that have the same `room`.
  template <class T>
  LOTCAST_DEVICE static T gather(T of_warp, WarpRoom& room = partials().warps) {
    static_assert(sizeof(T) <= sizeof(WarpRoom) / kWarps);
    T* partial = reinterpret_cast<T*>(&room);
    if (Warp::index() == 0) {
      partial[warp()] = of_warp;
    }
    sync();
    return Warp::index() < warps() ? partial[Warp::index()] : T();
  }
};

// The CTAs of one row. Each keeps all of the row's state and makes each decision for itself;
// only passes over many logits are shared out. Without clusters it is one CTA.
//
// All CTAs must join the same passes. So no decision that leads to one may depend on the order in
// which a CTA's threads happened to run.
// clang-format off
struct Cluster {
  // Consecutive warps are in different CTAs, so that a short loop still uses them all.
  LOTCAST_DEVICE static int warp() { return Cta::warp() * ctas() + cta(); }
  LOTCAST_DEVICE static int warps() { return Cta::warps() * ctas(); }
  LOTCAST_DEVICE static int index() { return warp() * 32 + Warp::index(); }
  LOTCAST_DEVICE static int count() { return kThreads * ctas(); }
  LOTCAST_DEVICE static int cta() { return cluster_rank(); }
  LOTCAST_DEVICE static int ctas() { return cluster_size(); }
  LOTCAST_DEVICE static void sync() { ctas() == 1 ? sync_cta() : sync_cluster(); }

  // The CTAs share results in four steps. Each thread calls `release` once it has stopped reading
  // the places that will be written, `claim` before its first `store`, and sync() after its last.
  LOTCAST_DEVICE static void release() { ctas() == 1 ? void() : arrive_in_cluster(); }
  LOTCAST_DEVICE static void claim() { ctas() == 1 ? void() : wait_for_cluster(); }
  // clang-format on

  // Writes to the same place in the shared memory of CTA `other`.
  template <class T>
  LOTCAST_DEVICE static void store_in(int other, T* place, T value) {
    const auto words = numerics::bit_cast<std::array<uint32_t, sizeof(T) / 4>>(value);
    LOTCAST_UNROLL
    for (size_t i = 0; i < words.size(); ++i) {
      store_in_cta(reinterpret_cast<uint32_t*>(place) + i, other, words[i]);
    }
  }

  // Writes to the same place in every CTA's shared memory.
  template <class T>
  LOTCAST_DEVICE static void store(T* place, T value) {
    if (ctas() == 1) {
      *place = value;
      return;
    }
    LOTCAST_UNROLL
    for (int other = 0; other < kLargestCluster; ++other) {
      if (other < ctas()) {
        store_in(other, place, value);
      }
    }
  }

  // The same for a value that all lanes of the warp have.
  template <class T>
  LOTCAST_DEVICE static void store_from_warp(T* place, T value) {
    if (Warp::index() < ctas()) {
      ctas() == 1 ? void(*place = value) : store_in(Warp::index(), place, value);
    }
  }

  // It is also a barrier. Merging with T() must change nothing.
  template <class T, class Merge>
  LOTCAST_DEVICE static T reduce(T mine, const Merge& merge) {
    release();
    mine = Cta::reduce(mine, merge);
    if (ctas() == 1) {
      return mine;
    }
    T* partial = reinterpret_cast<T*>(&partials().ctas);
    claim();
    if (Cta::warp() == 0) {
      store_from_warp(partial + cta(), mine);
    }
    sync();
    return Warp::reduce(Warp::index() < ctas() ? partial[Warp::index()] : T(), merge);
  }

  // Calls body(i) for this cluster's share of the grid's `size` jobs.
  template <class Body>
  LOTCAST_DEVICE static void for_each_job(int64_t size, const Body& body) {
    for (int64_t i = cluster_index(); i < size; i += cluster_count()) {
      body(i);
    }
  }
};

struct Grid {
  // clang-format off
  LOTCAST_DEVICE static int index() { return cta_index() * kThreads + thread_index(); }
  LOTCAST_DEVICE static int count() { return cta_count() * kThreads; }
  // clang-format on
};

// Calls use(i, load(i)) for each i below `size`, on some thread of the team. A thread starts kDepth
// loads before it uses the first, so that their trips to memory overlap.
template <class Team, int kDepth, class Size, class Load, class Use>
LOTCAST_DEVICE void load_each(Size size, const Load& load, const Use& use) {
  LOTCAST_NO_UNROLL
  for (Size first = Team::index(); first < size; first += kDepth * Team::count()) {
    decltype(load(first)) loaded[kDepth];
    LOTCAST_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      loaded[i] = load(numerics::smaller<Size>(first + i * Team::count(), size - 1));
    }
    LOTCAST_UNROLL
    for (int i = 0; i < kDepth; ++i) {
      if (first + i * Team::count() < size) {
        use(first + i * Team::count(), loaded[i]);
      }
    }
  }
}

}  // namespace lotcast::cuda
