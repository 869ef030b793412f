// A checked call on logits, whole or sharded.
#pragma once

#include "check/seeds.h"
#include "cpu/row.h"
#include "sampling/batch.h"
#include "sampling/draft_tree.h"
#include "sampling/merged_row.h"
#include "sampling/request.h"

namespace lotcast::sampling {

// What the call does with its rows. Score sets `scored`, and verify sets `tree`.
struct Purpose {
  bool draws = false;
  const check::Matrix* scored = nullptr;
  const DraftTree* tree = nullptr;
  bool whole_rows = false;  // Each row's logits are needed in one place.
  bool whole_sets = false;  // Each row's exact kept set is needed.
};

// A row of the batch, or one node of it with the drafts that lead there.
struct Node {
  int64_t row;
  int64_t node = 0;
  cpu::Numbers path{};
};

class Job {
 public:
  // Checks the arguments. It comes before anything that can throw, since on its way out it tells
  // the other ranks of a group that this one has refused the call.
  Job(const char* operation, Context& context, const Logits& logits, const SampleOptions& options,
      bool has_nodes);

  // After the last check of arguments. Sharded logits are summarised and exchanged here.
  void start(const Purpose& purpose);

  const Call& call() const { return call_; }
  const Batch& batch() const { return batch_; }
  select::Plan plan(int64_t row) const { return request_.plan(row); }
  RowTask task(const Node& at) const;

  // Calls body(worker, row) for each row.
  template <class Body>
  void for_each_row(const Body& body) {
    call_.for_each_row(batch_.rows(), scratch_needs(batch_.vocab()), body, settled_cheaply_);
  }

  // The row as a cpu::EditedRow, which it must be for a purpose of whole rows.
  cpu::EditedRow whole_row(const cpu::Worker& worker, const Node& at) const;

  template <class Use>
  auto with_merged_row(const cpu::Worker& worker, const Node& at, const Use& use) const {
    const cpu::Numbers ids = scored(at.row);
    MergedRow row(worker, state_, index(at), task(at), purpose_.scored != nullptr ? &ids : nullptr);
    return use(row);
  }

  // Returns use(row, task), with the row as a cpu::EditedRow or a MergedRow.
  template <class Use>
  auto with_row(const cpu::Worker& worker, const Node& at, const Use& use) const {
    if (batch_.sharded() && !state_.merged[index(at)].whole) {
      return with_merged_row(worker, at, [&](MergedRow& row) { return use(row, task(at)); });
    }
    cpu::EditedRow row = whole_row(worker, at);
    return use(row, task(at));
  }

 private:
  friend class Rounds;

  // Takes part in the first round, with a refusal, unless it is disarmed.
  struct Refusal {
    Group* group;
    const Dims& shape;
    Refusal(Group* group, const Dims& shape) : group(group), shape(shape) {}
    Refusal(const Refusal&) = delete;
    ~Refusal();
  };

  int64_t index(const Node& at) const { return at.row * batch_.nodes() + at.node; }
  cpu::Numbers scored(int64_t row) const {
    return purpose_.scored != nullptr ? numbers(*purpose_.scored, row) : cpu::Numbers{};
  }
  cpu::Edits edits(const Node& at) const;
  cpu::ScratchNeeds scratch_needs(int64_t width) const;
  void check_ids(int32_t vocab);

  Refusal refusal_;
  Call call_;
  Batch batch_;
  Request request_;
  check::Seeds seeds_;
  ShardState& state_;
  Purpose purpose_;
  bool settled_cheaply_ = false;  // No row will be read again.
};

}  // namespace lotcast::sampling
