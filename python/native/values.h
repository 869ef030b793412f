// Python's numbers, lists and dicts, as the values that the library takes.
#pragma once

#include <span>

#include "arrays.h"
#include "lotcast/options.h"

namespace lotcast::python {

// A number, or a list or array with one per row.
PerRow read_per_row(Arrays& arrays, const char* name, nb::handle value);
// An array of ids, or nested lists of them, which are padded with -1 to one length.
View read_ids(Arrays& arrays, const char* name, nb::handle value);
int64_t read_integer(const Arrays& arrays, const char* name, nb::handle value);
std::optional<int64_t> read_optional(const Arrays& arrays, const char* name, nb::handle value);
// Null for None.
const Device* read_device(const Arrays& arrays, nb::handle value);
// The index of a string among the choices.
int read_choice(const Arrays& arrays, const char* name, nb::handle value,
                std::span<const char* const> choices);
// The choices in quotes, with commas between: 'a', 'b'.
std::string quoted(std::span<const char* const> choices);
bool read_flag(const Arrays& arrays, const char* name, nb::handle value);
// Entropy for an unseeded call on torch input, from torch's generator for the input's device.
PerRow torch_entropy(Arrays& arrays);
// With `seeded`, a list may have None in some rows, and `seeded` is then set to say which do not.
PerRow read_seed(Arrays& arrays, const char* name, nb::handle value, PerRow* seeded = nullptr);
View read_mask(Arrays& arrays, nb::handle value);
Bias read_bias(Arrays& arrays, nb::handle value);

}  // namespace lotcast::python
