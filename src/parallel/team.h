// A team is the workers that run one piece of deciding code together, all with the same values.
// They share out its loops, and one of them writes each result. backend/cuda/kernels/teams.h has a
// GPU's teams.
#pragma once

#include "parallel/portable.h"

namespace lotcast::parallel {

// The team of one, which is how a CPU thread runs that code.
struct Solo {
  LOTCAST_HD static constexpr int index() { return 0; }
  LOTCAST_HD static constexpr int count() { return 1; }
  // Each worker then sees what the others wrote before it.
  LOTCAST_HD static void sync() {}
  template <class T>
  LOTCAST_HD static T sum(T mine) {
    return mine;
  }
  // Over the workers up to this one.
  template <class T>
  LOTCAST_HD static T running_sum(T mine) {
    return mine;
  }
};

// Long loops report their work here. A team that can be interrupted may throw.
template <class Team>
LOTCAST_HD void checkpoint([[maybe_unused]] int64_t work) {
  if constexpr (requires { Team::checkpoint(work); }) {
    Team::checkpoint(work);
  }
}

// Calls body(i) once for each i below `size`, on some worker.
template <class Team, class Size, class Body>
LOTCAST_HD void share_out(Size size, const Body& body) {
  for (Size i = Team::index(); i < size; i += Team::count()) {
    body(i);
  }
}

// The same, as a step of its own: it sees all earlier writes, and all later reads see its own.
template <class Team, class Size, class Body>
LOTCAST_HD void phase(Size size, const Body& body) {
  Team::sync();
  share_out<Team>(size, body);
  Team::sync();
}

}  // namespace lotcast::parallel
