// The exact solver. It neither allocates nor throws, and every back end runs it.
//
// The lowest peak is the largest, over sets of ranks, of the load of the experts that live wholly
// in the set, divided by the set's size and rounded up. Excess load is pushed along shortest
// augmenting paths, under a target that is always a lower bound on the peak. If a search cannot
// place all the excess, the ranks that it reached form such a set, and the target rises to their
// mean load.
#pragma once

#include "balance/exact/graph.h"
#include "lotcast/balance.h"
#include "parallel/team.h"

namespace lotcast::balance {

struct MinPeak {
  // How a search reached a rank: load would move from slot `from`, on the previous rank of the
  // path, to slot `to` on this one. `search` numbers the last search that came here.
  struct Step {
    int32_t from, to;
    uint32_t search;
  };

  Graph graph;
  int64_t* quotas;  // Per slot.
  int64_t* loads;   // Per rank.
  Step* steps;
  int32_t* queue;  // Per rank.
  int64_t target = 0;
  uint32_t search = 0;

  // Fills `quotas` and `loads`, and returns the peak. The team adds up the ranks' loads, but the
  // search is serial, so only worker 0's return value is the peak.
  template <class Team>
  LOTCAST_HD int64_t solve(const int64_t* counts) {
    parallel::phase<Team>(graph.ranks, [&](int rank) { assign_unreplicated(rank, counts); });
    if (Team::index() == 0) {
      set_target(counts);
      for (int i = 0; i < graph.replicated_count; ++i) {
        fill(graph.replicated[i], counts[graph.replicated[i]]);
      }
      for (int rank = 0; rank < graph.ranks; ++rank) {
        while (loads[rank] > target) {
          relieve(rank);
        }
      }
    }
    Team::sync();
    return target;
  }

  // For Objective::experts, each expert that has tokens counts as 1 in the loads and the peak. The
  // quotas are tokens for either objective. `active` is scratch with an entry per expert.
  template <class Team>
  LOTCAST_HD int64_t solve(Objective objective, const int64_t* counts, int64_t* active) {
    const bool whole = objective == Objective::experts;
    parallel::phase<Team>(whole ? graph.experts : 0,
                          [&](int expert) { active[expert] = counts[expert] > 0 ? 1 : 0; });
    const int64_t peak = solve<Team>(whole ? active : counts);
    parallel::phase<Team>(whole ? graph.slots : 0,
                          [&](int slot) { quotas[slot] *= counts[graph.expert_of[slot]]; });
    return peak;
  }

 private:
  LOTCAST_HD void assign_unreplicated(int rank, const int64_t* counts) {
    const int per_rank = graph.slots / graph.ranks;
    int64_t load = 0;
    for (int slot = rank * per_rank; slot < (rank + 1) * per_rank; ++slot) {
      load += quotas[slot] = counts[graph.expert_of[slot]];
    }
    for (int i = graph.rank_first[rank]; i < graph.rank_first[rank + 1]; ++i) {
      load -= quotas[graph.rank_slots[i]];
    }
    loads[rank] = load;
    steps[rank].search = 0;
  }

  LOTCAST_HD void set_target(const int64_t* counts) {
    int64_t total = 0;
    int fullest = 0;
    for (int i = 0; i < graph.replicated_count; ++i) {
      total += counts[graph.replicated[i]];
    }
    for (int rank = 0; rank < graph.ranks; ++rank) {
      total += loads[rank];
      fullest = loads[rank] > loads[fullest] ? rank : fullest;
    }
    const int64_t mean = (total + graph.ranks - 1) / graph.ranks;
    target = numerics::larger(mean, loads[fullest]);
  }

  // Makes a greedy first split. It fills the expert's ranks up to the target, last replica first,
  // and leaves whatever remains on the first replica.
  LOTCAST_HD void fill(int expert, int64_t count) {
    const int first = graph.expert_first[expert];
    for (int i = graph.expert_first[expert + 1] - 1; i >= first; --i) {
      const int slot = graph.expert_slots[i];
      int64_t& load = loads[graph.rank_of[slot]];
      const int64_t room = numerics::larger<int64_t>(target - load, 0);
      quotas[slot] = i == first ? count : numerics::smaller(count, room);
      load += quotas[slot];
      count -= quotas[slot];
    }
  }

  // Searches breadth first from an overloaded rank, and pushes load to the ranks below the target.
  // If the search runs out of ranks, it raises the target.
  LOTCAST_HD void relieve(int source) {
    steps[source].search = ++search;
    queue[0] = source;
    int size = 1;
    for (int head = 0; head < size; ++head) {
      for (int i = graph.rank_first[queue[head]]; i < graph.rank_first[queue[head] + 1]; ++i) {
        const int from = graph.rank_slots[i];
        const int expert = graph.expert_of[from];
        const int end = quotas[from] > 0 ? graph.expert_first[expert + 1] : 0;
        for (int j = graph.expert_first[expert]; j < end; ++j) {
          const int to = graph.expert_slots[j];
          const int rank = graph.rank_of[to];
          if (steps[rank].search == search) {
            continue;
          }
          steps[rank] = {from, to, search};
          queue[size++] = rank;
          if (loads[rank] < target && !push(source, rank)) {
            return;
          }
        }
      }
    }
    int64_t total = 0;
    for (int i = 0; i < size; ++i) {
      total += loads[queue[i]];
    }
    target = (total + size - 1) / size;
  }

  // Moves as much load as it can along the path from source to sink. Returns whether the search can
  // go on, which needs the source to have more to shed and the path to have capacity left.
  LOTCAST_HD bool push(int source, int sink) {
    int64_t capacity = loads[source] - target;
    for (int rank = sink; rank != source; rank = graph.rank_of[steps[rank].from]) {
      capacity = numerics::smaller(capacity, quotas[steps[rank].from]);
    }
    const int64_t amount = numerics::smaller(capacity, target - loads[sink]);
    for (int rank = sink; rank != source; rank = graph.rank_of[steps[rank].from]) {
      quotas[steps[rank].from] -= amount;
      quotas[steps[rank].to] += amount;
    }
    loads[source] -= amount;
    loads[sink] += amount;
    return amount < capacity;
  }
};

}  // namespace lotcast::balance
