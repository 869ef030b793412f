// The exchanges that settle sharded rows on the host. Every rank reaches the same decisions from
// the same messages, so each knows the size of the next round, and whether there is one.
//
//   1. Each shard sends a summary of fixed size: its top k, or else its front.
//   2. If a row needs them: integer masses and counts before each remaining candidate.
//   3. If a row needs its exact cut: its logits.
#pragma once

#include "sampling/job.h"

namespace lotcast::sampling {

// The ranks' columns in all, after checking that their slices tile them.
int64_t checked_columns(const char* operation, const sampling::Messages& messages);

class Rounds {
 public:
  explicit Rounds(Job& job)
      : job_(job),
        batch_(job.batch),
        request_(job.request),
        state_(job.shards),
        group_(job.options.group),
        tasks_(job.tasks()) {}

  // Returns whether any row was gathered whole.
  bool run();

 private:
  // Calls body(worker, node) for each node that drafts can reach. The body reads so many columns.
  template <class Body>
  void for_each_node(int64_t width, bool cheap, const Body& body) {
    const auto visit = [&](const cpu::Worker& worker, int64_t index) {
      Node at = {index / batch_.nodes(), index % batch_.nodes(), {worker.scratch.path}};
      at.path.size = request_.tree.path_to(at.row, at.node, worker.scratch.path);
      if (at.path.size >= 0) {
        body(worker, at);
      }
    };
    job_.call.for_each_row(tasks_, job_.scratch_needs(width), visit, cheap);
  }

  // first_round.cpp
  void send_summaries();
  void summarise(const cpu::Worker& worker, const Node& at, int local_shard);
  void check_agreement();

  // rounds.cpp
  void send_answers();
  void answer(const cpu::Worker& worker, const Node& at, int local_shard);
  bool send_whole_rows();

  Job& job_;
  Batch& batch_;
  sampling::Request& request_;
  ShardState& state_;
  Group* group_;
  int64_t tasks_;
};

}  // namespace lotcast::sampling
