// Checks `allowed` and `allowed_ids`, which are easy to mistake for each other.
#pragma once

#include "sampling/call.h"

namespace lotcast::sampling {

// Refuses an `allowed` that cannot be a mask of the call's rows.
void check_mask(const Call& call);

// Refuses `allowed_ids` that are really a flag for each token.
void check_allowed_ids(const Call& call);

}  // namespace lotcast::sampling
