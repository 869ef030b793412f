#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <nanobind/ndarray.h>
#include <numpy/arrayobject.h>

#include <cstring>
#include <optional>

#include "check/fail.h"
#include "device/float_mode.h"

namespace lotcast::python {
namespace {

using nb::dlpack::dltensor;
using Code = nb::dlpack::dtype_code;

// The leading members of DLPack's C exchange table, major version 1. It lends a tensor in tens of
// nanoseconds, where __dlpack__ takes microseconds.
struct ExchangeTable {
  uint32_t major;
  uint32_t minor;
  void* unused[4];
  int (*lend)(void* object, dltensor* out);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** out);
};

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

nb::object checked(PyObject* result) {
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

// In the order of DType. NumPy has no bfloat16 of its own, so that travels as its bits.
constexpr int kNumpyTypes[] = {NPY_FLOAT32, NPY_UINT16, NPY_FLOAT16, NPY_FLOAT64,
                               NPY_INT32,   NPY_INT64,  NPY_UINT32,  NPY_UINT64};

int numpy_type(DType dtype) {
  return kNumpyTypes[static_cast<int>(dtype)];
}

// `kind` is NumPy's letter for it, or 'E' for bfloat16.
std::optional<DType> dtype_for(char kind, int64_t bytes) {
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
  const auto code = static_cast<Code>(type.code);
  const char kind = code == Code::Float    ? 'f'
                    : code == Code::Int    ? 'i'
                    : code == Code::UInt   ? 'u'
                    : code == Code::Bfloat ? 'E'
                                           : '?';
  return dtype_for(type.lanes == 1 ? kind : '?', type.bits / 8);
}

nb::object wrap(const View& view) {
  npy_intp strides[3];
  for (int axis = 0; axis < view.shape.count; ++axis) {
    strides[axis] = view.strides[axis] * size_of(view.dtype);
  }
  return checked(PyArray_New(&PyArray_Type, view.shape.count, view.shape.values.data(),
                             numpy_type(view.dtype), strides, const_cast<void*>(view.data), 0, 0,
                             nullptr));
}

nb::object empty(DType dtype, const Dims& shape, MutableView& view) {
  nb::object array =
      checked(PyArray_SimpleNew(shape.count, shape.values.data(), numpy_type(dtype)));
  view = {PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr())), dtype, shape};
  return array;
}

bool adjacent(const View& view) {
  return view.shape.count == 0 || view.shape.back() <= 1 || view.strides.back() == 1;
}

void require_dimensions(const char* operation, const char* name, int64_t count) {
  if (count > 3) {
    check::fail(operation, name, " has too many dimensions: ", count);
  }
}

// `table` is null unless the array is a torch tensor that came through one.
Location location_of(const char* operation, const char* name, const dltensor& tensor,
                     const ExchangeTable* table) {
  constexpr int kPinnedHost = 3;
  const int32_t kind = tensor.device.device_type;
  if (kind == nb::device::cpu::value || kind == kPinnedHost) {
    return {};
  }
  if (kind != nb::device::cuda::value || table == nullptr) {
    check::fail<TypeError>(operation, name,
                           " must be in host memory, or a CUDA tensor of torch 2.10 or ",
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
    check::fail<TypeError>(operation, name, " must hold floats, or integers of 32 or 64 bits, ",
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
    check::fail<TypeError>(operation, name,
                           " must be a plain tensor, but has no memory of its own");
  }
  const void* data = static_cast<const char*>(tensor.data) + tensor.byte_offset;
  return tensor.strides != nullptr ? View(data, *dtype, shape, strides) : View(data, *dtype, shape);
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) {
    throw nb::python_error();
  }
}

nb::handle import_attribute(PyObject*& cache, const char* module, const char* name) {
  if (cache == nullptr) {
    cache = nb::object(nb::module_::import_(module).attr(name)).release().ptr();
  }
  return cache;
}

nb::object make_record(nb::handle type, std::initializer_list<nb::handle> fields) {
  auto* tuple_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  nb::object record = checked(tuple_type->tp_alloc(tuple_type, std::ssize(fields)));
  Py_ssize_t index = 0;
  for (const nb::handle field : fields) {
    PyTuple_SET_ITEM(record.ptr(), index++, Py_NewRef(field.is_valid() ? field.ptr() : Py_None));
  }
  return record;
}

nb::handle Arrays::keep(nb::object object) {
  return kept_.emplace_back(std::move(object));
}

bool is_torch(nb::handle object) {
  static PyObject* tensor_type = nullptr;
  if (PyArray_Check(object.ptr()) ||
      (tensor_type == nullptr &&
       !nb::borrow<nb::dict>(PyImport_GetModuleDict()).contains("torch"))) {
    return false;
  }
  const nb::handle type = import_attribute(tensor_type, "torch", "Tensor");
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

void Arrays::follow(nb::handle object) {
  torch_ = is_torch(object);
  first_ = object;
}

View Arrays::borrow_numpy(const char* name, nb::handle object, Need need, bool bfloat) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const PyArray_Descr* type = PyArray_DESCR(array);
  const int64_t bytes = PyArray_ITEMSIZE(array);
  bfloat = bfloat || (bytes == 2 && std::strcmp(type->typeobj->tp_name, "ml_dtypes.bfloat16") == 0);
  const std::optional<DType> dtype = dtype_for(bfloat ? 'E' : type->kind, bytes);
  if (!dtype && type->kind != 'i' && type->kind != 'u') {
    check::fail<TypeError>(operation_, name, " must hold floats or integers, but has dtype ",
                           to_text(object.attr("dtype")));
  }
  require_dimensions(operation_, name, PyArray_NDIM(array));
  View view(PyArray_DATA(array), dtype.value_or(DType::int64), {}, {});
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    view.shape.push_back(PyArray_DIM(array, axis));
    view.strides.push_back(PyArray_STRIDE(array, axis) >> __builtin_ctzll(bytes));
  }
  const bool usable = dtype && PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array);
  if (need == Need::writable && !(usable && PyArray_ISWRITEABLE(array))) {
    check::fail(operation_, name, " must be writable, aligned, and of the result's own type");
  }
  const bool rounds = need == Need::floats && dtype == DType::float64;
  if (usable && !rounds && (need == Need::any || need == Need::writable || adjacent(view))) {
    return view;
  }
  const device::IeeeMode mode;
  const int wanted = bfloat ? type->type_num : numpy_type(rounds ? DType::float32 : view.dtype);
  const nb::handle copy = keep(checked(PyArray_FromArray(
      array, PyArray_DescrFromType(wanted), NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST)));
  return {PyArray_DATA(reinterpret_cast<PyArrayObject*>(copy.ptr())),
          rounds ? DType::float32 : view.dtype, view.shape};
}

View Arrays::borrow(const char* name, nb::handle object, Need need) {
  if (!object.is_valid() || object.is_none()) {
    return {};
  }
  if (PyArray_Check(object.ptr())) {
    return borrow_numpy(name, object, need, false);
  }
  dltensor tensor;
  nb::ndarray<nb::ro> lent;
  const ExchangeTable* table = is_list(object) ? nullptr : exchange_table(object);
  if (table != nullptr) {
    if (table->lend(object.ptr(), &tensor) != 0) {
      const nb::python_error cause;
      check::fail<TypeError>(operation_, name, " must be a dense tensor: ", to_text(cause.value()));
    }
    // DLPack cannot say that torch has put off a negation, as it does for `z.conj().imag`.
    static PyObject* const is_neg = PyUnicode_InternFromString("is_neg");
    if (torch_ && need == Need::floats &&
        checked(PyObject_CallMethodNoArgs(object.ptr(), is_neg)).is(Py_True)) {
      const nb::handle resolved = keep(object.attr("resolve_neg")());
      first_ = object.is(first_) ? resolved : first_;
      return borrow(name, resolved, need);
    }
  } else if (nb::hasattr(object, "__dlpack__") && nb::try_cast(object, lent, false)) {
    keep(nb::cast(lent));
    tensor.data = const_cast<void*>(lent.data());
    tensor.device = {lent.device_type(), lent.device_id()};
    tensor.ndim = static_cast<int32_t>(lent.ndim());
    tensor.dtype = lent.dtype();
    tensor.shape = const_cast<int64_t*>(lent.shape_ptr());
    tensor.strides = const_cast<int64_t*>(lent.stride_ptr());
  } else if (need == Need::writable) {
    check::fail<TypeError>(operation_, name, " must be an array, but is ", class_name(object));
  } else {
    const bool floats = need == Need::floats && is_list(object);
    PyObject* array = PyArray_FromAny(
        object.ptr(), floats ? PyArray_DescrFromType(NPY_FLOAT64) : nullptr, 0, 0, 0, nullptr);
    if (array == nullptr) {
      const nb::python_error cause;
      check::fail(operation_, name, " must be an array of numbers: ", to_text(cause.value()));
    }
    const nb::handle made = keep(nb::steal(array));
    if (PyArray_TYPE(reinterpret_cast<PyArrayObject*>(array)) == NPY_OBJECT && !is_list(object)) {
      check::fail<TypeError>(operation_, name, " must be a number or a plain array, but is ",
                             class_name(object));
    }
    return borrow_numpy(name, made, need, false);
  }
  const Location location =
      location_of(operation_, name, tensor, table != nullptr && is_torch(object) ? table : nullptr);
  const View view = view_of(operation_, name, tensor).at(location);
  if (object.is(first_)) {
    on_gpu_ = location.on_gpu();
  }
  const bool aligned = reinterpret_cast<uintptr_t>(view.data) % size_of(view.dtype) == 0;
  if (aligned && (need == Need::any || need == Need::writable ||
                  (adjacent(view) && (need == Need::rows || view.dtype != DType::float64)))) {
    return view;
  }
  if (location.on_gpu()) {
    static PyObject* copy = nullptr;
    const bool rounds = need == Need::floats && view.dtype == DType::float64;
    return borrow(name, keep(import_attribute(copy, "lotcast._torch", "packed")(object, rounds)),
                  Need::any);
  }
  return borrow_numpy(name, wrap(view), need, view.dtype == DType::bfloat16);
}

View Arrays::read(const char* name, nb::handle object) {
  return borrow(name, object, Need::any);
}

View Arrays::read_rows(const char* name, nb::handle object) {
  return borrow(name, object, Need::rows);
}

View Arrays::read_floats(const char* name, nb::handle object) {
  return borrow(name, object, Need::floats);
}

MutableView Arrays::write(const char* name, nb::handle object) {
  const View view = borrow(name, object, Need::writable);
  return view.present
             ? MutableView(const_cast<void*>(view.data), view.dtype, view.shape, view.strides)
                   .at(view.location)
             : MutableView();
}

nb::object Arrays::make(DType dtype, const Dims& shape, MutableView& view) {
  static PyObject* from_numpy = nullptr;
  static PyObject* empty_beside = nullptr;
  if (on_gpu_) {
    nb::list extents;
    for (int axis = 0; axis < shape.count; ++axis) {
      extents.append(shape[axis]);
    }
    nb::object tensor = import_attribute(empty_beside, "lotcast._torch", "empty_beside")(
        first_, extents, static_cast<int>(dtype));
    view = write("out", tensor);
    return tensor;
  }
  nb::object array = empty(dtype, shape, view);
  return torch_ ? import_attribute(from_numpy, "torch", "from_numpy")(array) : array;
}

MutableView Arrays::temporary(DType dtype, const Dims& shape) {
  MutableView view;
  keep(empty(dtype, shape, view));
  return view;
}

}  // namespace lotcast::python
