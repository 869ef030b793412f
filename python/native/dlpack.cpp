#include "dlpack.h"

#include "arrays.h"
#include "arrays/fail.h"

namespace lotcast::python {

const ExchangeTable* exchange_table(nb::handle object) {
  static PyTypeObject* known_type = nullptr;  // Owned, so that its address is never reused.
  static const ExchangeTable* known_table = nullptr;
  if (Py_TYPE(object.ptr()) == known_type) {
    return known_table;
  }
  const nb::object capsule = nb::getattr(object.type(), "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) {
    return nullptr;
  }
  const auto* table =
      static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (table->major != 1 || table->lend == nullptr) {
    return nullptr;
  }
  Py_XDECREF(known_type);
  known_type = reinterpret_cast<PyTypeObject*>(object.type().inc_ref().ptr());
  return known_table = table;
}

std::optional<DType> dtype_for(char kind, int64_t bytes) {
  if (kind == 'b') {
    return DType::boolean;
  }
  if (kind == 'E' || (kind == 'f' && bytes == 2)) {
    return kind == 'E' ? DType::bfloat16 : DType::float16;
  }
  if ((bytes != 4 && bytes != 8) || (kind != 'f' && kind != 'i' && kind != 'u')) {
    return std::nullopt;
  }
  if (kind == 'f') {
    return bytes == 4 ? DType::float32 : DType::float64;
  }
  if (kind == 'i') {
    return bytes == 4 ? DType::int32 : DType::int64;
  }
  return bytes == 4 ? DType::uint32 : DType::uint64;
}

std::optional<DType> dtype_for(nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  const auto code = static_cast<Code>(type.code);
  const char kind = code == Code::Float                    ? 'f'
                    : code == Code::Int                    ? 'i'
                    : code == Code::UInt                   ? 'u'
                    : code == Code::Bfloat                 ? 'E'
                    : code == Code::Bool && type.bits == 8 ? 'b'
                                                           : '?';
  return dtype_for(type.lanes == 1 ? kind : '?', type.bits / 8);
}

void require_writable(const char* operation, const char* name, nb::handle object) {
  if (!nb::hasattr(object, "__dlpack__")) {
    fail<TypeError>(operation, name, " must be an array, but is ", class_name(object));
  }
  // The start of DLManagedTensorVersioned.
  struct Header {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
  };
  constexpr uint64_t kReadOnlyOrCopied = 3;
  constexpr const char* kVersioned = "dltensor_versioned";
  nb::object capsule;
  try {
    capsule = object.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 0));
  } catch (const nb::python_error&) {
    // It is from before DLPack 1.0, or cannot be exported at all.
  }
  if (PyCapsule_IsValid(capsule.ptr(), kVersioned) == 0 ||
      (static_cast<Header*>(PyCapsule_GetPointer(capsule.ptr(), kVersioned))->flags &
       kReadOnlyOrCopied) != 0) {
    fail(operation, name, " must be writable, but this ", class_name(object),
         " does not say through DLPack that it is");
  }
}

void require_dimensions(const char* operation, const char* name, int64_t count) {
  if (count > 3) {
    fail(operation, name, " has too many dimensions: ", count);
  }
}

Location location_of(const char* operation, const char* name, const dltensor& tensor,
                     const ExchangeTable* table) {
  constexpr int kPinnedHost = 3;
  const int32_t kind = tensor.device.device_type;
  if (kind == nb::device::cpu::value || kind == kPinnedHost) {
    return {};
  }
  if (kind != nb::device::cuda::value || table == nullptr) {
    fail<TypeError>(operation, name, " must be in host memory, or a CUDA tensor of torch 2.10 or ",
                    "later, but is on DLPack device type ", kind);
  }
  Location location = {tensor.device.device_id};
  if (table->current_stream(kind, location.gpu, &location.stream) != 0) {
    throw nb::python_error();
  }
  return location;
}

View view_of(const char* operation, const char* name, const dltensor& tensor) {
  const std::optional<DType> dtype = dtype_for(tensor.dtype);
  if (!dtype) {
    fail<TypeError>(operation, name, " must hold floats, or integers of 32 or 64 bits, ",
                    "but has another type of ", int{tensor.dtype.bits}, " bits");
  }
  require_dimensions(operation, name, tensor.ndim);
  Dims shape;
  Dims strides;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    shape.push_back(tensor.shape[axis]);
    strides.push_back(tensor.strides != nullptr ? tensor.strides[axis] : 0);
  }
  if (tensor.data == nullptr && shape.product() > 0) {
    fail<TypeError>(operation, name, " must be a plain tensor, but has no memory of its own");
  }
  const void* data = static_cast<const char*>(tensor.data) + tensor.byte_offset;
  return tensor.strides != nullptr ? View(data, *dtype, shape, strides) : View(data, *dtype, shape);
}

}  // namespace lotcast::python
