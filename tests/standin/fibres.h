// Runs a grid of GPU threads as fibres, in an order that differs from launch to launch. Only one
// cluster is resident at a time. A broken rule ends the program with a message.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/launch.h"

namespace lotcast::standin {

using Body = void (*)(const void* arguments);

// The scheduler's state is global, so only one launch may run at a time.
void run_grid(const cuda::Launch& launch, Body body, const void* arguments);

struct Identity {
  const cuda::Launch* launch;
  int cta;
  int thread;
  std::byte* shared;
};

// How many barriers the grid's first thread has passed.
struct Barriers {
  int cta, cluster;
};
inline Barriers barriers;

inline const Identity* running = nullptr;

inline const Identity& self() {
  return *running;
}

enum class Scope { warp, cta, cluster };

// A barrier for the scope's threads, which must all call it from the same source line. Returns
// whether any of them set `flag`.
bool meet(Scope scope, int line, bool flag = false);

// The halves of a barrier for the cluster. Each thread must call them in turn.
void arrive();
void wait_for_arrivals();

struct Offer {
  uint32_t words[8];
};

// Waits for the whole warp, and returns the value that each of its 32 lanes offered.
const Offer* exchange(const void* mine, size_t bytes, int line);

// Sometimes lets other threads run first.
void give_way();
void* in_cta(void* mine, int rank);

[[noreturn]] void stop(const char* broken);

inline void require(bool holds, const char* broken) {
  if (!holds) {
    stop(broken);
  }
}

}  // namespace lotcast::standin
