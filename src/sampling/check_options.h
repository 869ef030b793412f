// Checks a call's options, as far as the host can read them.
#pragma once

#include "sampling/call.h"

namespace lotcast::sampling {

void check_options(const Call& call);

// The name of the first option that has all of these flags and may be on in some row, or null.
const char* first_that_is_on(const Request& request, uint32_t flags);

}  // namespace lotcast::sampling
