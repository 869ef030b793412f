// Mehrotra's predictor-corrector method on the homogeneous self-dual form (Xu, Hung and Ye, 1996),
// whose iterates tend either to a solution or to a proof that there is none.
#pragma once

#include <vector>

#include "lotcast/balance.h"

namespace lotcast::balance {

// `x` is filled only for an optimal status.
LpStatus solve_program(const LinearProgram& program, int64_t max_iterations,
                       std::vector<double>& x);

}  // namespace lotcast::balance
