// Python arrays as views, with no copy unless the layout or type forces one.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lotcast/view.h"
#include "module.h"

namespace lotcast::python {

// The arrays of one call. It keeps alive whatever it had to make, and remembers which library the
// results should come from.
class Arrays {
 public:
  explicit Arrays(const char* operation) : operation_(operation) {}

  const char* operation() const { return operation_; }
  bool torch() const { return torch_; }
  nb::handle first() const { return first_; }
  // Known once the first argument has been read.
  bool on_gpu() const { return on_gpu_; }

  // Records the call's first argument. Results are of its kind, and on its device.
  void follow(nb::handle object);

  // From NumPy, any DLPack producer, or nested lists. None is absent.
  View read(const char* name, nb::handle given) { return borrow(name, given, Need::any); }
  // The same, but it may be bool.
  View read_flags(const char* name, nb::handle given) { return borrow(name, given, Need::flags); }
  // Like read, with adjacent columns.
  View read_rows(const char* name, nb::handle given) { return borrow(name, given, Need::rows); }
  // The same, with float64 and lists rounded to float32.
  View read_floats(const char* name, nb::handle given) { return borrow(name, given, Need::floats); }
  // `allowed`, with adjacent columns. It may be bool, and its integers are never widened.
  View read_mask(nb::handle given) { return borrow("allowed", given, Need::mask); }
  // An `out` array: never a copy.
  MutableView write(const char* name, nb::handle object);

  // A new array for the caller, of the kind that it passed.
  nb::object make(DType dtype, const Dims& shape, MutableView& view);
  // A new array that lasts as long as the call.
  MutableView temporary(DType dtype, const Dims& shape);
  // Holds an object for as long as the call.
  nb::handle keep(nb::object object);

 private:
  enum class Need { any, flags, rows, mask, floats, writable };

  void require_copyable(const char* name, const View& view, Need need) const;
  nb::handle settled(const char* name, nb::handle tensor, Need need);
  nb::handle converted(const char* name, nb::handle object, Need need);
  View borrow(const char* name, nb::handle object, Need need);
  View borrow_numpy(const char* name, nb::handle object, Need need, bool bfloat);

  const char* operation_;
  nb::handle first_;
  bool torch_ = false;
  bool on_gpu_ = false;
  std::vector<nb::object> kept_;
};

bool is_torch(nb::handle object);

// Whether this is a CUDA tensor. It works even on one that the call refuses.
inline bool is_on_gpu(nb::handle object) {
  return nb::getattr(object, "is_cuda", nb::none()).is(Py_True);
}

// Whether this is a list or a tuple.
inline bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

inline const char* class_name(nb::handle object) {
  return Py_TYPE(object.ptr())->tp_name;
}

// Python's str().
inline std::string to_text(nb::handle object) {
  return nb::str(object).c_str();
}

// Imports `module.name` into `cache` on first use, since the package's modules import _core first.
nb::handle import_attribute(PyObject*& cache, const char* module, const char* name);

// An instance of a NamedTuple class, without the cost of its Python constructor.
nb::object make_record(nb::handle type, std::span<const nb::object> fields);

}  // namespace lotcast::python
