// The exchanges that settle sharded rows. Every rank reaches the same decisions from the same
// messages, so each knows the size of the next round, and whether there is one.
//
//   1. Each part sends a summary of fixed size: its top k, or else its front.
//   2. If a row needs them: integer masses and counts before each remaining candidate.
//   3. If a row needs its exact cut: its logits.
#pragma once

#include "sampling/job.h"

namespace lotcast::sampling {

class Rounds {
 public:
  explicit Rounds(Job& job)
      : job_(job),
        batch_(job.batch_),
        state_(job.state_),
        group_(job.request_.options().group),
        operation_(job.call_.operation()),
        tasks_(batch_.rows() * batch_.nodes()) {}

  void run();

 private:
  // Calls body(worker, node) for each node that drafts can reach. The body reads so many columns.
  template <class Body>
  void for_each_node(int64_t width, bool cheap, const Body& body) {
    const DraftTree* tree = job_.purpose_.tree;
    const auto visit = [&](const cpu::Worker& worker, int64_t index) {
      Node at = {index / batch_.nodes(), index % batch_.nodes(), {worker.scratch.path}};
      at.path.size = tree != nullptr ? tree->path_to(at.row, at.node, worker.scratch.path) : 0;
      if (at.path.size >= 0) {
        body(worker, at);
      }
    };
    job_.call_.for_each_row(tasks_, job_.scratch_needs(width), visit, cheap);
  }

  // first_round.cpp
  void send_summaries();
  void summarise(const cpu::Worker& worker, const Node& at, int local_part);
  uint64_t call_digest() const;
  uint64_t row_digest(const Node& at) const;
  void check_agreement();

  // rounds.cpp
  void merge(const cpu::Worker& worker, const Node& at);
  void find_candidates(const cpu::Worker& worker, const Node& at, const select::Sieve& sieve);
  void send_answers();
  void answer(const cpu::Worker& worker, const Node& at, int local_part);
  void send_whole_rows();

  Job& job_;
  Batch& batch_;
  ShardState& state_;
  Group* group_;
  const char* operation_;
  int64_t tasks_;
};

}  // namespace lotcast::sampling
