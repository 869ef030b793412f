// A sampling call's keyword arguments, read by the table of options.
#pragma once

#include "sampling/options.h"
#include "values.h"

namespace lotcast::python {

struct Keywords {
  sampling::Arguments arguments;
  // `out` and `check` exist only in Python.
  nb::handle out;
  bool check = true;

  // None stands for the default. `group` is left to the caller, which joins the group first so that
  // the other ranks hear of any error thrown here.
  void read(Arrays& arrays, sampling::Operation operation, const nb::dict& keywords);
};

// The table as a list of tuples, with the fields of `Option` in python/lotcast/_options.py.
nb::list describe_options();

}  // namespace lotcast::python
