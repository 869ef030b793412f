// A checked call on logits, whole or sharded, on any back end.
#pragma once

#include "sampling/batch.h"
#include "sampling/check_options.h"

namespace lotcast::sampling {

inline arrays::Outputs outputs_of(const char* operation, const DrawView& out) {
  return {operation,
          {{"out.tokens", out.tokens},
           {"out.status", out.status},
           {"out.logprobs", out.logprobs},
           {"out.ranks", out.ranks},
           {"out.top_tokens", out.top_tokens},
           {"out.top_logprobs", out.top_logprobs},
           {"out.accepted", out.accepted},
           {"out.nodes", out.nodes}}};
}

inline arrays::Outputs outputs_of(const char* operation, const ValuesView& out) {
  return {operation, {{"out", out.values}, {"out.status", out.status}}};
}

class Job {
  // Takes shard in the first round, with a refusal, unless it is disarmed.
  struct Refusal {
    Group* group;
    const Dims& shape;
    Refusal(Group* group, const Dims& shape) : group(group), shape(shape) {}
    Refusal(const Refusal&) = delete;
    ~Refusal();
  } refusal_;

 public:
  // Checks the arguments. It comes before anything that can throw, since on its way out it tells
  // the other ranks of a group on the host that this one has refused the call.
  Job(const char* operation, Context& context, const Logits& logits, const SampleOptions& options,
      bool has_nodes);

  const char* operation() const { return call.operation(); }
  int gpu() const { return batch.gpu(); }
  int64_t tasks() const { return batch.rows() * batch.nodes(); }

  // The last checks, once the request has any drafts or scored tokens.
  void start(const Purpose& purpose, const arrays::Outputs& outputs);
  // For a rank of a group: the checks that need the number of columns of all ranks.
  void set_total_columns(int64_t total);
  // From here on, the other ranks have heard from this one.
  void join() { refusal_.group = nullptr; }

  // Messages grow with the batch and the mesh, and so cannot be sure of room in a caller's buffer.
  // With one, the shards of this process are joined there instead, a row at a time.
  bool joins_shards() const {
    return batch.sharded() && options.group == nullptr && !call.config().buffer.empty();
  }

  ShardHeader header(int local_shard) const;
  ScratchNeeds scratch_needs(int64_t width) const;

  const SampleOptions& options;
  Call call;
  Batch batch;
  Request request;
  int64_t top_n;  // The most top tokens of any row, or -1 if none has logprobs.
  ShardState& shards;

 private:
  void limit(int64_t total);
};

}  // namespace lotcast::sampling
