// A call's keyword arguments, as the C++ options.
#pragma once

#include "values.h"

namespace lotcast::python {

// Which families of keywords a function takes.
enum Accepts : unsigned {
  kAlways = 1U << 0,
  kFilters = 1U << 1,
  kNoise = 1U << 2,
  kLogprobs = 1U << 3,
  kLogprobsMode = 1U << 4,
  kNextn = 1U << 5,
  kDrafts = 1U << 6,
  kShards = 1U << 7,
};

struct Options {
  SampleOptions sample;
  Drafts drafts;
  bool nextn = false;
  bool check = true;
  nb::handle out;

  void read(Arrays& arrays, const nb::dict& keywords, unsigned accepts);
};

}  // namespace lotcast::python
