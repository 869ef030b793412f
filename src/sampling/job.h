// A checked call on whole rows of logits.
#pragma once

#include "cpu/row.h"
#include "sampling/batch.h"
#include "sampling/request.h"
#include "sampling/row_steps.h"
#include "sampling/seeds.h"

namespace lotcast::sampling {

struct Job {
  Call call;
  Batch batch;
  Request request;

  Job(const char* operation, Context& context, const View& logits, const SampleOptions& options,
      bool has_nodes)
      : call(operation, context, options.device),
        batch(operation, "logits", logits, has_nodes),
        request(operation, options, batch.rows(), batch.nodes()) {
    batch.limit(call, options.valid_vocab_size);
    request.set_vocab(batch.vocab(), call.config().max_top_k);
  }

  Seeds seeds() const {
    return {call.operation(), request.options(), batch.rows(), request.needs_noise()};
  }

  // Calls body(worker, row) for each row.
  template <class Body>
  void for_each_row(bool whole_sets, const Body& body) {
    call.for_each_row(batch.rows(), request.scratch_needs(batch.vocab(), whole_sets), body);
  }
};

inline RowTask task_for(const Request& request, const Seeds& seeds, int64_t row, int64_t depth) {
  return {request.plan(row), seeds.noise(row, depth), request.mode(), request.top_n(row)};
}

}  // namespace lotcast::sampling
