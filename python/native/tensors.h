// DLPack tensors as views.
#pragma once

#include <dlpack/dlpack.h>

#include <optional>

#include "lotcast/view.h"
#include "module.h"

static_assert(DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION >= 2);

namespace lotcast::python {

// The C exchange API of an object's type, or null. It lends a tensor in tens of nanoseconds, where
// __dlpack__ takes microseconds.
const DLPackExchangeAPI* exchange_api(nb::handle object);

// What __dlpack__ gives. The tensor is null if the object cannot be exported.
struct Exported {
  nb::object capsule;  // Keeps the tensor alive.
  const DLTensor* tensor = nullptr;
  bool writable = false;  // Always false before DLPack 1.0, which has no flag for it.
};
Exported export_tensor(nb::handle object);

// Empty for a type that lotcast does not read.
std::optional<DType> dtype_for(DLDataType type);
void require_dimensions(const char* operation, const char* name, int64_t count);

// A tensor's device, and on a GPU its current stream. `api` is the exchange API of a torch tensor,
// and otherwise null. Only that API gives the stream, so a GPU tensor without it is refused.
Location location_of(const char* operation, const char* name, const DLTensor& tensor,
                     const DLPackExchangeAPI* api);
View view_of(const char* operation, const char* name, const DLTensor& tensor);

}  // namespace lotcast::python
