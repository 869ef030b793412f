// The scheduler of the stand-in's fibres, with their barriers and warp exchanges.
#include "fibres.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstdio>
#include <deque>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "pages.h"

namespace lotcast::standin {
namespace {

namespace context = boost::context;

struct Thread : Identity {
  context::fiber fiber{};
  context::fiber scheduler{};
  int member = 0;  // Its index in the cluster.
  unsigned exchanges = 0;
  size_t arrivals = 0;
  bool has_arrived = false;
  bool flag = false;
};

struct Barrier {
  std::vector<Thread*> waiting;
  int line = 0;
  bool flag = false;
};

struct Warp {
  Barrier barrier;
  Offer offers[2][32];  // A lane may start the next exchange before another has read the last.
};

struct Cluster {
  std::deque<Pages> shared;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  std::vector<Barrier> ctas;
  Barrier all;
  size_t arrivals = 0;
  std::vector<Thread*> early;  // Those that wait for the others to arrive.
  std::vector<Thread*> ready;
};

Cluster* resident = nullptr;
std::minstd_rand order;

Thread& current() {
  return *static_cast<Thread*>(const_cast<Identity*>(running));
}

void suspend() {
  Thread& me = current();
  me.scheduler = std::move(me.scheduler).resume();
}

void run_cluster(const cuda::Launch& launch, int first_cta, Body body, const void* arguments) {
  static context::pooled_fixedsize_stack stacks(size_t{96} << 10);
  Cluster cluster;
  resident = &cluster;
  cluster.threads.resize(launch.cluster * cuda::kThreads);
  cluster.warps.resize(cluster.threads.size() / 32);
  cluster.ctas.resize(launch.cluster);
  for (int rank = 0; rank < launch.cluster; ++rank) {
    cluster.shared.emplace_back(launch.shared_bytes);
  }
  for (int member = 0; member < std::ssize(cluster.threads); ++member) {
    const int rank = member / cuda::kThreads;
    Thread& thread = cluster.threads[member];
    thread = {{&launch, first_cta + rank, member % cuda::kThreads, cluster.shared[rank].data()}};
    thread.member = member;
    thread.fiber = {std::allocator_arg, stacks, [&thread, body, arguments](context::fiber&& from) {
                      thread.scheduler = std::move(from);
                      body(arguments);
                      return std::move(thread.scheduler);
                    }};
    cluster.ready.push_back(&thread);
  }
  std::shuffle(cluster.ready.begin(), cluster.ready.end(), order);
  // Taking the last thread to wake lets a warp run as far ahead as the barriers allow.
  const bool runs_ahead = order() % 4 != 0;
  while (!cluster.ready.empty()) {
    if (!runs_ahead) {
      std::swap(cluster.ready.back(), cluster.ready[order() % cluster.ready.size()]);
    }
    Thread* next = cluster.ready.back();
    cluster.ready.pop_back();
    running = next;
    next->fiber = std::move(next->fiber).resume();
  }
  for (const Thread& thread : cluster.threads) {
    running = &thread;
    require(!thread.fiber, "it waits for threads that went elsewhere");
  }
  running = nullptr;
  resident = nullptr;
}

}  // namespace

void run_grid(const cuda::Launch& launch, Body body, const void* arguments) {
  std::vector<int> clusters(launch.ctas / launch.cluster);
  std::iota(clusters.begin(), clusters.end(), 0);
  std::shuffle(clusters.begin(), clusters.end(), order);
  for (const int index : clusters) {
    run_cluster(launch, index * launch.cluster, body, arguments);
  }
}

bool meet(Scope scope, int line, bool flag) {
  Thread& me = current();
  require(scope != Scope::cluster || !me.has_arrived, "it arrives twice at a cluster's barrier");
  if (me.cta == 0 && me.thread == 0 && scope != Scope::warp) {
    ++(scope == Scope::cta ? barriers.cta : barriers.cluster);
  }
  const int size =
      scope == Scope::warp ? 32 : cuda::kThreads * (scope == Scope::cta ? 1 : me.launch->cluster);
  Barrier& barrier = scope == Scope::warp  ? resident->warps[me.member / 32].barrier
                     : scope == Scope::cta ? resident->ctas[me.member / size]
                                           : resident->all;
  require(barrier.waiting.empty() || barrier.line == line, "it meets threads from another line");
  barrier.line = line;
  barrier.flag = barrier.flag || flag;
  barrier.waiting.push_back(&me);
  std::swap(barrier.waiting.back(), barrier.waiting[order() % barrier.waiting.size()]);
  if (std::ssize(barrier.waiting) == size) {
    for (Thread* thread : barrier.waiting) {
      thread->flag = barrier.flag;
      resident->ready.push_back(thread);
    }
    barrier.waiting.clear();
    barrier.flag = false;
  }
  suspend();
  return me.flag;
}

void arrive() {
  Thread& me = current();
  require(!std::exchange(me.has_arrived, true), "it arrives twice at a cluster's barrier");
  ++me.arrivals;
  barriers.cluster += me.cta == 0 && me.thread == 0 ? 1 : 0;
  if (++resident->arrivals % resident->threads.size() == 0) {
    resident->ready.insert(resident->ready.begin(), resident->early.begin(), resident->early.end());
    resident->early.clear();
  }
}

void wait_for_arrivals() {
  Thread& me = current();
  require(std::exchange(me.has_arrived, false), "it waits at a barrier that it has not arrived at");
  if (resident->arrivals < me.arrivals * resident->threads.size()) {
    resident->early.push_back(&me);
    suspend();
  }
}

const Offer* exchange(const void* mine, size_t bytes, int line) {
  Thread& me = current();
  Offer* offers = resident->warps[me.member / 32].offers[me.exchanges++ % 2];
  require(bytes <= sizeof(Offer), "a value is too large to exchange");
  std::memcpy(&offers[me.member % 32], mine, bytes);
  meet(Scope::warp, line);
  return offers;
}

void give_way() {
  if (std::vector<Thread*>& ready = resident->ready; order() % 8 == 0) {
    ready.push_back(&current());
    std::swap(ready.back(), ready[order() % ready.size()]);
    suspend();
  }
}

void* in_cta(void* mine, int rank) {
  const size_t offset = static_cast<std::byte*>(mine) - self().shared;
  require(offset < self().launch->shared_bytes, "a pointer is not into shared memory");
  require(rank >= 0 && rank < self().launch->cluster, "a CTA is not in the cluster");
  return resident->shared[rank].data() + offset;
}

void stop(const char* broken) {
  if (running != nullptr) {
    std::fprintf(stderr, "CTA %d, thread %d: ", self().cta, self().thread);
  }
  std::fprintf(stderr, "%s\n", broken);
  std::abort();
}

}  // namespace lotcast::standin
