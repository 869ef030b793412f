// A checked sampling call. It is plain data, complete when check_call returns it, and never
// changed. It borrows check_call's `logits`, `config` and `room`, and the caller's arrays.
#pragma once

#include <bit>

#include "lotcast/sampler.h"
#include "sampling/batch.h"
#include "sampling/request.h"
#include "sampling/scratch_needs.h"

namespace lotcast::sampling {

inline const char* name_of(Operation operation) {
  return kOperationNames[std::countr_zero<uint32_t>(operation)];
}

// What a call names its first argument.
inline const char* input_of(Operation operation) {
  return operation == kSampleFromProbs ? "probs" : "logits";
}

struct Call {
  Batch batch;
  Request request;
  const SamplerConfig* config;
  int64_t columns = 0;  // A whole row's width with padding, or 0 until the ranks have shared it.
  int64_t top_n = -1;   // The largest `logprobs` that the host can read.
  Dims values_shape{};  // The shape of the result of score, probabilities or kept.

  const char* name() const { return name_of(request.operation); }
  const Location& location() const { return batch.logits->location; }
  bool is_sharded() const { return request.group != nullptr || !batch.logits->pieces.empty(); }
  int64_t tasks() const { return batch.rows() * request.nodes; }  // A task is one node of one row.

  DrawShape draw_shape() const {
    return {batch.shape(), request.logprobs, top_n, request.operation == kVerify};
  }

  // One shard of a node's logits, without any padding.
  Slice slice(const Node& at, int shard = 0) const {
    Slice slice = batch.piece(at.row, shard).slice(at);
    slice.end = std::clamp(request.vocab, slice.begin, slice.end);
    return slice;
  }

  // The scratch needed for slices of `width` ids, if a row may ask for `most_top` top tokens.
  ScratchNeeds scratch_needs(int64_t width, int64_t most_top) const;
};

// Checks the shape of an option that may have a list for each node.
inline void require_node_lists(const Call& call, const char* name, const View& lists) {
  const Request& request = call.request;
  arrays::require_lists(call.name(), name, lists,
                        request.is_flat(lists) ? request.flat_rows : call.batch.rows(),
                        request.nodes, call.location().gpu);
}

// The logits' shape as `[B, nodes, V]` if they are flat, and otherwise as it is.
Dims shape_by_node(const Dims& logits, const Arguments& arguments);

// Throws on any bad argument that the host can read. Values on a GPU are left to the kernels.
// `room` receives the list of pieces if the logits come in several.
Call check_call(Operation operation, const Logits& logits, const Arguments& arguments,
                const SamplerConfig& config, std::vector<Rows>& room);

// Returns the call with a whole row's width filled in, and checks it again against that width.
Call with_columns(Call call, int64_t columns);

// The largest `logprobs` that the host can read, or -1.
int64_t largest_top_n(const PerRow& logprobs);

// False only if every row is known to be greedy, or nothing is drawn.
bool needs_noise(const Request& request);

// The largest top-k that any row may have, among those that leave out a token. 0 if there is none.
int64_t longest_top_k(const Request& request);

}  // namespace lotcast::sampling
