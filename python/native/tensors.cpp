// Gets DLPack tensors from Python objects, and turns them into views.
#include "tensors.h"

#include "arrays.h"
#include "arrays/fail.h"

namespace lotcast::python {

const DLPackExchangeAPI* exchange_api(nb::handle object) {
  static PyTypeObject* known_type = nullptr;  // Owned, so that its address is never reused.
  static const DLPackExchangeAPI* known_api = nullptr;
  if (Py_TYPE(object.ptr()) == known_type) {
    return known_api;
  }
  const nb::object capsule = nb::getattr(object.type(), "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) {
    return nullptr;
  }
  const auto* api = static_cast<const DLPackExchangeAPI*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (api->header.version.major != 1 || api->dltensor_from_py_object_no_sync == nullptr) {
    return nullptr;
  }
  Py_XDECREF(known_type);
  known_type = reinterpret_cast<PyTypeObject*>(object.type().inc_ref().ptr());
  return known_api = api;
}

Exported export_tensor(nb::handle object) {
  for (const bool versioned : {true, false}) {
    try {
      const nb::object method = object.attr("__dlpack__");
      const nb::object capsule =
          versioned ? method(nb::arg("max_version") = nb::make_tuple(1, 0)) : method();
      if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
        return {capsule,
                &static_cast<DLManagedTensor*>(nb::borrow<nb::capsule>(capsule).data())->dl_tensor};
      }
      if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
        const auto* managed =
            static_cast<DLManagedTensorVersioned*>(nb::borrow<nb::capsule>(capsule).data());
        return {capsule, &managed->dl_tensor,
                (managed->flags &
                 (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) == 0};
      }
    } catch (const nb::python_error&) {
      // The object predates DLPack 1.0, so retry with no version, or it cannot be exported.
    }
  }
  return {};
}

std::optional<DType> dtype_for(DLDataType type) {
  // In the order of DType.
  constexpr DLDataTypeCode kCodes[] = {kDLFloat, kDLBfloat, kDLFloat, kDLFloat, kDLInt,
                                       kDLInt,   kDLUInt,   kDLUInt,  kDLBool};
  for (size_t i = 0; i < std::size(kCodes) && type.lanes == 1; ++i) {
    if (const auto dtype = static_cast<DType>(i);
        type.code == kCodes[i] && type.bits == 8 * size_of(dtype)) {
      return dtype;
    }
  }
  return std::nullopt;
}

void require_dimensions(const char* operation, const char* name, int64_t count) {
  if (count > 3) {
    fail(operation, name, " has too many dimensions: ", count);
  }
}

Location location_of(const char* operation, const char* name, const DLTensor& tensor,
                     const DLPackExchangeAPI* api) {
  const DLDeviceType kind = tensor.device.device_type;
  if (kind == kDLCPU || kind == kDLCUDAHost) {
    return {};
  }
  if (kind != kDLCUDA || api == nullptr) {
    fail<TypeError>(operation, name, " must be in host memory, or a CUDA tensor of torch 2.10 or ",
                    "later, but is on DLPack device type ", kind);
  }
  Location location = {tensor.device.device_id};
  if (api->current_work_stream(kind, location.gpu, &location.stream) != 0) {
    throw nb::python_error();
  }
  return location;
}

View view_of(const char* operation, const char* name, const DLTensor& tensor) {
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
