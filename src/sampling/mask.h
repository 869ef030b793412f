// Checks `allowed` and `allowed_ids`.
#pragma once

#include "sampling/request.h"

namespace lotcast::sampling {

// What can be checked before the number of tokens is known.
void check_masks(const char* operation, const SampleOptions& options, int64_t rows, int64_t nodes,
                 int gpu);

// Refuses an `allowed` that cannot be a mask of rows of `total` columns.
void check_mask_fits(const char* operation, const Request& request, int64_t total);

}  // namespace lotcast::sampling
