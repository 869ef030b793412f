// Borrows NumPy arrays, DLPack tensors and lists as views, and makes the arrays for results.
#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <cstring>
#include <optional>

#include "parallel/float_mode.h"
#include "sampling/batch.h"
#include "tensors.h"

namespace lotcast::python {
namespace {

nb::object checked(PyObject* result) {
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

// In the order of DType. NumPy has no bfloat16 of its own, so that travels as its bits.
constexpr int kNumpyTypes[] = {NPY_FLOAT32, NPY_UINT16, NPY_FLOAT16, NPY_FLOAT64, NPY_INT32,
                               NPY_INT64,   NPY_UINT32, NPY_UINT64,  NPY_BOOL};

int numpy_type(DType dtype) {
  return kNumpyTypes[static_cast<int>(dtype)];
}

// DLPack's code for NumPy's kind of element.
uint8_t code_of(char kind) {
  return kind == 'f'   ? kDLFloat
         : kind == 'i' ? kDLInt
         : kind == 'u' ? kDLUInt
         : kind == 'b' ? kDLBool
                       : kDLOpaqueHandle;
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

void require_unmasked(const char* operation, const char* name, nb::handle object) {
  static PyObject* masked = nullptr;
  if (PyArray_Check(object.ptr()) && !PyArray_CheckExact(object.ptr()) &&
      nb::isinstance(object, import_attribute(masked, "numpy.ma", "MaskedArray"))) {
    fail<TypeError>(operation, name, " must be a plain array, but is a masked one; say what ",
                    "stands in the masked places, as in logits.filled(-inf)");
  }
}

// Bytes could be packed in either bit order, or be one for each token.
[[noreturn]] void refuse_mask(const char* operation, const std::string& given) {
  fail<TypeError>(operation, "allowed must be bool, or int32 words of 32 tokens each, but is ",
                  given, ". View packed bytes as int32 (np.packbits needs ",
                  "bitorder='little'), and pass token ids as allowed_ids");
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

nb::object make_record(nb::handle type, std::span<const nb::object> fields) {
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

// Refuses an oversized array before it is copied. The call would too, but only after the copy.
void Arrays::require_copyable(const char* name, const View& view, Need need) const {
  if (need == Need::floats && view.shape.product() > 0 && view.shape.count > 0) {
    sampling::check_shape(operation_, name, view.shape, view.shape.count == 3);
  }
  arrays::require_sound(operation_, name, View(view.data, DType::int32, view.shape));
}

View Arrays::borrow_numpy(const char* name, nb::handle object, Need need, bool bfloat) {
  require_unmasked(operation_, name, object);
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const PyArray_Descr* type = PyArray_DESCR(array);
  const int64_t bytes = PyArray_ITEMSIZE(array);
  bfloat = bfloat || (bytes == 2 && std::strcmp(type->typeobj->tp_name, "ml_dtypes.bfloat16") == 0);
  const std::optional<DType> dtype =
      dtype_for({bfloat ? uint8_t{kDLBfloat} : code_of(type->kind),
                 static_cast<uint8_t>(8 * std::min<int64_t>(bytes, 16)), 1});
  if (need == Need::mask && !dtype) {
    refuse_mask(operation_, to_text(object.attr("dtype")));
  }
  if (dtype ? dtype == DType::boolean && need != Need::mask && need != Need::flags
            : type->kind != 'i' && type->kind != 'u') {
    fail<TypeError>(
        operation_, name, " must hold numbers, but has dtype ", to_text(object.attr("dtype")),
        dtype && std::strcmp(name, "allowed_ids") == 0 ? "; pass bools as allowed" : "");
  }
  require_dimensions(operation_, name, PyArray_NDIM(array));
  View view(PyArray_DATA(array), dtype.value_or(DType::int64), {}, {});
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    view.shape.push_back(PyArray_DIM(array, axis));
    view.strides.push_back(PyArray_STRIDE(array, axis) >> __builtin_ctzll(bytes));
  }
  const bool usable = dtype && PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array);
  if (need == Need::writable && !(usable && PyArray_ISWRITEABLE(array))) {
    fail(operation_, name, " must be writable, aligned, and of the result's own type");
  }
  const bool rounds = need == Need::floats && dtype == DType::float64;
  if (usable && !rounds && (need == Need::any || need == Need::writable || adjacent(view))) {
    return view;
  }
  require_copyable(name, view, need);
  const parallel::IeeeMode mode;
  const int wanted = bfloat ? type->type_num : numpy_type(rounds ? DType::float32 : view.dtype);
  const nb::handle copy = keep(checked(PyArray_FromArray(
      array, PyArray_DescrFromType(wanted), NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST)));
  return {PyArray_DATA(reinterpret_cast<PyArrayObject*>(copy.ptr())),
          rounds ? DType::float32 : view.dtype, view.shape};
}

// Finishes a torch tensor's pending collective or negation, since DLPack exposes only its memory.
nb::handle Arrays::settled(const char* name, nb::handle tensor, Need need) {
  static PyObject* const is_neg = PyUnicode_InternFromString("is_neg");
  static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
  static PyObject* increment_version = nullptr;
  const bool is_first = tensor.is(first_);
  if (std::strcmp(class_name(tensor), "AsyncCollectiveTensor") == 0) {
    tensor = keep(tensor.attr("wait")());
  }
  // torch may put off a negation, as it does for `z.conj().imag`.
  if (checked(PyObject_CallMethodNoArgs(tensor.ptr(), is_neg)).is(Py_True)) {
    if (need == Need::writable) {
      fail(operation_, name, " must not have its negation bit set; use resolve_neg()");
    }
    tensor = keep(tensor.attr("resolve_neg")());
  }
  if (need == Need::writable) {
    if (nb::getattr(tensor, requires_grad).is(Py_True) &&
        nb::module_::import_("torch").attr("is_grad_enabled")().is(Py_True)) {
      fail<std::runtime_error>(operation_, name, " must not require a gradient");
    }
    // So that autograd refuses to go on with a saved tensor that has been overwritten.
    import_attribute(increment_version, "torch._C", "_increment_version")(nb::make_tuple(tensor));
  }
  if (exchange_api(tensor) == nullptr) {
    tensor = keep(tensor.attr("detach")());
  }
  first_ = is_first ? tensor : first_;
  return tensor;
}

// Numbers and lists, as a NumPy array.
nb::handle Arrays::converted(const char* name, nb::handle object, Need need) {
  if (is_list(object)) {
    for (const nb::handle row : object) {
      require_unmasked(operation_, name, row);
    }
  }
  const bool floats = need == Need::floats && is_list(object);
  PyObject* array = PyArray_FromAny(
      object.ptr(), floats ? PyArray_DescrFromType(NPY_FLOAT64) : nullptr, 0, 0, 0, nullptr);
  if (array == nullptr) {
    const nb::python_error cause;
    fail(operation_, name, " must be an array of numbers: ", to_text(cause.value()),
         need == Need::mask ? " Pass lists of token ids as allowed_ids." : "");
  }
  const nb::handle made = keep(nb::steal(array));
  if (PyArray_TYPE(reinterpret_cast<PyArrayObject*>(array)) == NPY_OBJECT && !is_list(object)) {
    fail<TypeError>(operation_, name, " must be a number, a list or a plain array, but is ",
                    class_name(object));
  }
  return made;
}

View Arrays::borrow(const char* name, nb::handle object, Need need) {
  if (!object.is_valid() || object.is_none()) {
    return {};
  }
  if (PyArray_Check(object.ptr())) {
    return borrow_numpy(name, object, need, false);
  }
  const bool torch = !is_list(object) && is_torch(object);
  object = torch ? settled(name, object, need) : object;
  const bool asks = need == Need::writable && !torch;  // Only __dlpack__ reports writability.
  const DLPackExchangeAPI* api = is_list(object) || asks ? nullptr : exchange_api(object);
  const Exported exported =
      api == nullptr && nb::hasattr(object, "__dlpack__") ? export_tensor(object) : Exported();
  if (asks && !nb::hasattr(object, "__dlpack__")) {
    fail<TypeError>(operation_, name, " must be an array, but is ", class_name(object));
  }
  if (asks && !exported.writable) {
    fail(operation_, name, " must be writable, but this ", class_name(object),
         " does not say through DLPack that it is");
  }
  DLTensor tensor;
  if (exported.tensor != nullptr) {
    keep(exported.capsule);
    tensor = *exported.tensor;
  } else if (api == nullptr || api->dltensor_from_py_object_no_sync(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    if (torch) {
      fail<TypeError>(operation_, name, " must be a dense tensor that holds its values, but is a ",
                      class_name(object), " with layout ", to_text(object.attr("layout")),
                      " on device ", to_text(object.attr("device")));
    }
    return borrow_numpy(name, converted(name, object, need), need, false);
  }
  if (need == Need::mask && tensor.dtype.bits < 32 && dtype_for(tensor.dtype) != DType::boolean) {
    refuse_mask(operation_, text("of a type of ", int{tensor.dtype.bits}, " bits"));
  }
  const Location location = location_of(operation_, name, tensor, torch ? api : nullptr);
  const View view = view_of(operation_, name, tensor).at(location);
  if (need != Need::mask && need != Need::flags) {
    arrays::require_numbers(operation_, name, view.dtype);
  }
  if (object.is(first_)) {
    on_gpu_ = location.on_gpu();
  }
  const bool aligned = reinterpret_cast<uintptr_t>(view.data) % size_of(view.dtype) == 0;
  if (aligned && (need == Need::any || need == Need::writable ||
                  (adjacent(view) && (need != Need::floats || view.dtype != DType::float64)))) {
    return view;
  }
  if (location.on_gpu()) {
    static PyObject* copy = nullptr;
    require_copyable(name, view, need);
    const bool rounds = need == Need::floats && view.dtype == DType::float64;
    return borrow(name, keep(import_attribute(copy, "lotcast._torch", "packed")(object, rounds)),
                  need == Need::mask || need == Need::flags ? need : Need::any);
  }
  return borrow_numpy(name, wrap(view), need, view.dtype == DType::bfloat16);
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
