// A team is the workers that run one piece of deciding code together: one CPU thread, or a GPU's
// warp, CTA or cluster. All of them hold the same values and take the same branches. They share out
// the loops, and worker 0 writes each single result.
#pragma once

#include "parallel/portable.h"

namespace lotcast::parallel {

template <class T>
concept Team = requires {
  T::index();  // This worker's index, from 0.
  T::count();
};

// After sync(), each worker sees what all the others wrote before it.
template <class T>
concept SyncingTeam = Team<T> && requires { T::sync(); };

template <class T>
concept SummingTeam = Team<T> && requires(int mine) {
  T::sum(mine);          // Over all workers. Each of them gets the result.
  T::running_sum(mine);  // Over the workers up to and including this one.
};

// The team of one, which is how a CPU thread runs the deciding code.
struct Solo {
  // clang-format off
  LOTCAST_HD static constexpr int index() { return 0; }
  LOTCAST_HD static constexpr int count() { return 1; }
  LOTCAST_HD static void sync() {}
  template <class T> LOTCAST_HD static T sum(T mine) { return mine; }
  template <class T> LOTCAST_HD static T running_sum(T mine) { return mine; }
  // clang-format on
};

// Long loops report their work here. A team that can be interrupted, as by Ctrl-C, may throw.
template <Team Workers>
LOTCAST_HD void checkpoint([[maybe_unused]] int64_t work) {
  if constexpr (requires { Workers::checkpoint(work); }) {
    Workers::checkpoint(work);
  }
}

// Calls body(i) once for each i below `size`, on some worker.
template <Team Workers, class Size, class Body>
LOTCAST_HD void share_out(Size size, const Body& body) {
  LOTCAST_NO_UNROLL
  for (Size i = Workers::index(); i < size; i += Workers::count()) {
    body(i);
  }
}

// share_out between two barriers: the loop sees all earlier writes, and later reads see its own.
template <SyncingTeam Workers, class Size, class Body>
LOTCAST_HD void phase(Size size, const Body& body) {
  Workers::sync();
  share_out<Workers>(size, body);
  Workers::sync();
}

}  // namespace lotcast::parallel
