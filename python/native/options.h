// A call's keyword arguments, as the C++ options.
#pragma once

#include "arrays.h"
#include "lotcast/options.h"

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

// A number, or a list or array with one per row.
PerRow read_per_row(Arrays& arrays, const char* name, nb::handle value);
// An array of ids, or lists of them, which are padded with -1 to one length.
View read_ids(Arrays& arrays, const char* name, nb::handle value);
int64_t read_integer(const Arrays& arrays, const char* name, nb::handle value);
// The index of a string among the choices.
int read_choice(const Arrays& arrays, const char* name, nb::handle value,
                std::initializer_list<const char*> choices);
bool read_flag(const Arrays& arrays, const char* name, nb::handle value);
// A seed for a call on torch input that has none, from torch's generator for its device.
PerRow torch_entropy(Arrays& arrays);

}  // namespace lotcast::python
