// DLPack tensors as views.
#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "lotcast/view.h"
#include "module.h"

namespace lotcast::python {

using nb::dlpack::dltensor;

// The leading members of DLPack's C exchange table, major version 1. It lends a tensor in tens of
// nanoseconds, where __dlpack__ takes microseconds.
struct ExchangeTable {
  uint32_t major;
  uint32_t minor;
  void* unused[4];
  int (*lend)(void* object, dltensor* out);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** out);
};

// Null if the object's type has none.
const ExchangeTable* exchange_table(nb::handle object);

// `kind` is NumPy's letter for it, or 'E' for bfloat16.
std::optional<DType> dtype_for(char kind, int64_t bytes);
std::optional<DType> dtype_for(nb::dlpack::dtype type);
// For an array of neither NumPy nor torch. Only DLPack 1.0 and later can say that one is writable.
void require_writable(const char* operation, const char* name, nb::handle object);
void require_dimensions(const char* operation, const char* name, int64_t count);

// `table` is null unless the array is a torch tensor that came through one.
Location location_of(const char* operation, const char* name, const dltensor& tensor,
                     const ExchangeTable* table);
View view_of(const char* operation, const char* name, const dltensor& tensor);

}  // namespace lotcast::python
