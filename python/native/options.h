// A sampling call's keyword arguments, read by the table of options.
#pragma once

#include "sampling/options.h"
#include "values.h"

namespace lotcast::python {

struct Keywords {
  sampling::Arguments arguments;
  // These two exist only in Python.
  nb::handle out;
  bool check = true;

  // None stands for the default. The caller reads `group`, since it must hear of any error here.
  void read(Arrays& arrays, sampling::Operation operation, const nb::dict& keywords);
};

// The table for Python: each option's name, kind, calls, whether it is positional, default and
// help.
nb::list describe_options();

}  // namespace lotcast::python
