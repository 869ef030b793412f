// The rounds of a sharded call on host arrays. Every rank reaches the same decisions from the same
// messages, so each knows the size of the next round, and whether there is one.
#pragma once

#include "backend/cpu/row_loop.h"

namespace lotcast::cpu {

// Round 1. Returns the call as all ranks now know it: with the width of a row, and rank 0's
// entropy.
Call exchange_summaries(const RowLoop& loop);

// Merges the summaries, then runs round 2 (answers) and round 3 (whole rows of logits) if a row
// needs them. Returns whether any row's logits were gathered.
bool settle_rows(const RowLoop& loop);

}  // namespace lotcast::cpu
