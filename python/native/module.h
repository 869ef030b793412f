// The parts of lotcast._core. Each adapts arguments and results; none decides anything.
#pragma once

#include <nanobind/nanobind.h>

namespace lotcast::python {

namespace nb = nanobind;

void import_numpy();
void bind_balance(nb::module_& module);
void bind_device(nb::module_& module);
void bind_mesh(nb::module_& module);
void bind_sampling(nb::module_& module);

}  // namespace lotcast::python
