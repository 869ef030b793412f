// Checks a call's options, as far as the host can read them.
#pragma once

#include "sampling/request.h"
#include "sampling/scratch_needs.h"

namespace lotcast::sampling {

// Checks the `logprobs` option, and returns the largest value that is on the host.
int64_t largest_top_n(const char* operation, const PerRow& logprobs, int64_t rows, int gpu);

Request read_request(const char* operation, const SampleOptions& options, int64_t rows,
                     int64_t nodes, bool has_drafts, int gpu);

// Raw logprobs pass over every filter and edit, which a caller who names no mode may not expect.
void require_mode_for_options(const SampleOptions& options, const Request& request);

// Score's tokens, with a row for each row of the batch.
arrays::Matrix read_scored(const Dims& batch, const View& tokens, int gpu);

// The checks that need the number of tokens, which a shard learns only from the others.
void check_ids(const char* operation, const Request& request);
void check_top_k(const char* operation, const Request& request, int64_t rows, int gpu);

// False only if every row is known to be greedy.
bool needs_noise(const Request& request);

// Whether some row may have a top-k that is too long for a list of `limit`.
bool may_pass_list(const Request& request, int limit);

}  // namespace lotcast::sampling
