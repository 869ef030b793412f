// Converts Python's numbers, lists and dicts into option values.
#include "values.h"

#include <algorithm>

#include "arrays/checks.h"
#include "lotcast/device.h"
#include "tensors.h"

namespace lotcast::python {
namespace {

Py_ssize_t length(nb::handle list) {
  return PySequence_Fast_GET_SIZE(list.ptr());
}

// The length is checked each time: converting one item can run Python code that shortens the list.
nb::object item(nb::handle list, Py_ssize_t index) {
  if (index >= length(list)) {
    throw std::runtime_error("a list changed size while lotcast read it");
  }
  return nb::borrow(PySequence_Fast_GET_ITEM(list.ptr(), index));
}

bool is_index(nb::handle value) {
  return PyIndex_Check(value.ptr()) != 0 && !PyBool_Check(value.ptr());
}

nb::object as_int(const Arrays& arrays, const char* name, nb::handle value) {
  PyObject* number = is_index(value) ? PyNumber_Index(value.ptr()) : nullptr;
  if (number == nullptr) {
    PyErr_Clear();
    fail<TypeError>(arrays.operation(), name, " must be an integer, but is ",
                    nb::repr(value).c_str());
  }
  return nb::steal(number);
}

// Reads an integer, signed or not, as 64 bits.
uint64_t read_bits(const Arrays& arrays, const char* name, nb::handle value) {
  const nb::object number = as_int(arrays, name, value);
  int64_t negative = 0;
  uint64_t positive = 0;
  if (nb::try_cast(number, negative, false)) {
    return static_cast<uint64_t>(negative);
  }
  if (!nb::try_cast(number, positive, false)) {
    fail(arrays.operation(), name, " must fit in 64 bits, but is ", nb::repr(value).c_str());
  }
  return positive;
}

MutableView padded_ids(Arrays& arrays, const Dims& shape) {
  const MutableView ids = arrays.temporary(DType::int64, shape);
  std::fill_n(static_cast<int64_t*>(ids.data), shape.product(), -1);
  return ids;
}

// Widens `shape` to hold these nested lists, and returns them with any arrays made into lists.
nb::object measured(const Arrays& arrays, const char* name, nb::handle list, int axis,
                    Dims& shape) {
  require_dimensions(arrays.operation(), name, axis + 1);
  [[assume(axis < 3)]];
  shape.count = std::max(shape.count, axis + 1);
  shape.values[axis] = std::max<int64_t>(shape[axis], length(list));
  if (length(list) == 0 || PyLong_Check(item(list, 0).ptr())) {
    return nb::borrow(list);
  }
  nb::list items;
  for (Py_ssize_t i = 0; i < length(list); ++i) {
    const nb::object given = item(list, i);
    const nb::object plain = nb::hasattr(given, "tolist") ? given.attr("tolist")() : given;
    if (PyAnySet_Check(plain.ptr())) {
      fail<TypeError>(arrays.operation(), name, " must be a list in every row, not a set");
    }
    items.append(is_list(plain) ? measured(arrays, name, plain, axis + 1, shape) : plain);
  }
  return items;
}

void copy_ids(const Arrays& arrays, const char* name, nb::handle list, int axis,
              const MutableView& ids, int64_t* to) {
  [[assume(axis < 3)]];
  if (axis + 1 < ids.shape.count && length(list) != ids.shape[axis]) {
    fail(arrays.operation(), name, " must have ", ids.shape[axis],
         " lists in every row, but one has ", length(list));
  }
  for (Py_ssize_t i = 0; i < std::min<int64_t>(length(list), ids.shape[axis]); ++i) {
    const nb::object part = item(list, i);
    if (axis + 1 == ids.shape.count) {
      to[i] = read_integer(arrays, name, part);
    } else if (is_list(part)) {
      copy_ids(arrays, name, part, axis + 1, ids, to + i * ids.strides[axis]);
    } else {
      fail<TypeError>(arrays.operation(), name, " must be a list in every row, but row ", i, " is ",
                      class_name(part));
    }
  }
}

// Two lists of two numbers could be (ids, values), or two (id, value) pairs. Only the documented
// spelling, a tuple of lists, is read as (ids, values).
bool may_be_pairs(nb::handle value) {
  const auto is_pair = [](nb::handle part) {
    return is_list(part) && length(part) == 2 && !is_list(item(part, 0));
  };
  if (!is_pair(item(value, 0)) || !is_pair(item(value, 1)) || !is_index(item(item(value, 1), 0))) {
    return false;
  }
  return PyList_Check(value.ptr()) || PyTuple_Check(item(value, 0).ptr());
}

void copy_bias(const Arrays& arrays, nb::handle dict, int64_t width, int64_t* ids, double* values) {
  int64_t i = 0;
  for (const auto [id, value] : nb::borrow<nb::dict>(dict)) {
    if (i == width) {
      throw std::runtime_error("a dict changed size while lotcast read it");
    }
    ids[i] = read_integer(arrays, "each id in bias", id);
    if (ids[i] < 0) {
      fail(arrays.operation(), "bias must have ids of at least 0, but has ", ids[i]);
    }
    if (PyBool_Check(value.ptr()) || !nb::try_cast(value, values[i++])) {
      fail<TypeError>(arrays.operation(), "bias must have numbers as values, but has ",
                      nb::repr(value).c_str());
    }
  }
}

// One dict of a bias, and its index along each axis before the last.
struct PlacedDict {
  nb::object dict;
  std::array<int64_t, 2> index;
};

// Appends the dicts in a bias that is a dict or None, or lists of those, and widens `shape` to hold
// them. Returns false if it is anything else.
bool list_dicts(nb::handle value, int axis, std::array<int64_t, 2> index, Dims& shape,
                std::vector<PlacedDict>& dicts) {
  if (value.is_none() || PyDict_Check(value.ptr())) {
    shape.count = dicts.empty() ? axis + 1 : shape.count;
    dicts.push_back({nb::borrow(value), index});
    shape.values[axis] = std::max(shape[axis], value.is_none() ? 0 : PyDict_Size(value.ptr()));
    return shape.count == axis + 1;
  }
  if (!is_list(value) || axis == 2 || (axis > 0 && length(value) == 0)) {
    return false;
  }
  const int64_t size = length(value);
  shape.values[axis] = std::max(shape[axis], size);
  for (; index[axis] < size; ++index[axis]) {
    if (!list_dicts(item(value, index[axis]), axis + 1, index, shape, dicts)) {
      return false;
    }
  }
  return true;
}

// Reads a bias's amounts, and converts integers and 16-bit floats to float64.
View read_amounts(Arrays& arrays, nb::handle value) {
  const View given = arrays.read("bias values", value);
  if (!given.present || given.dtype == DType::float32 || given.dtype == DType::float64) {
    return given;
  }
  if (given.location.on_gpu()) {
    return arrays.read("bias values", arrays.keep(value.attr("double")()));
  }
  arrays::require_sound(arrays.operation(), "bias", given);
  const MutableView reals = arrays.temporary(DType::float64, given.shape);
  auto* to = static_cast<double*>(reals.data);
  for (int64_t index = 0; index < arrays::matrices_in(given); ++index) {
    const arrays::Matrix from = arrays::matrix_at(given, index);
    for (int64_t i = 0; i < from.rows * from.columns; ++i) {
      *to++ = from.real(i / from.columns, i % from.columns);
    }
  }
  return reals;
}

}  // namespace

int64_t read_integer(const Arrays& arrays, const char* name, nb::handle value) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(as_int(arrays, name, value).ptr(), &overflow);
  if (overflow != 0) {
    fail(arrays.operation(), name, " must fit in int64, but is ", nb::repr(value).c_str());
  }
  return number;
}

std::optional<int64_t> read_optional(const Arrays& arrays, const char* name, nb::handle value) {
  return value.is_none() ? std::nullopt : std::optional(read_integer(arrays, name, value));
}

const Device* read_device(const Arrays& arrays, nb::handle value) {
  const Device* device = nullptr;
  if (!value.is_none() && !nb::try_cast(nb::getattr(value, "_native", value), device)) {
    fail<TypeError>(arrays.operation(), "device must come from open_device, as in ",
                    "device=lotcast.open_device('cpu'), but is ", nb::repr(value).c_str());
  }
  return device;
}

std::string quoted(std::span<const char* const> choices) {
  std::string names;
  for (const char* choice : choices) {
    names += text(names.empty() ? "'" : ", '", choice, "'");
  }
  return names;
}

int read_choice(const Arrays& arrays, const char* name, nb::handle value,
                std::span<const char* const> choices) {
  const auto matches = [&](const char* choice) {
    return PyUnicode_Check(value.ptr()) &&
           PyUnicode_CompareWithASCIIString(value.ptr(), choice) == 0;
  };
  const auto found = std::find_if(choices.begin(), choices.end(), matches);
  if (found == choices.end()) {
    fail(arrays.operation(), name, " must be one of ", quoted(choices), ", but is ",
         nb::repr(value).c_str());
  }
  return static_cast<int>(found - choices.begin());
}

bool read_flag(const Arrays& arrays, const char* name, nb::handle value) {
  const int truth = PyNumber_Check(value.ptr()) != 0 ? PyObject_IsTrue(value.ptr()) : -1;
  if (truth < 0) {
    PyErr_Clear();
    fail<TypeError>(arrays.operation(), name, " must be True or False, but is ",
                    nb::repr(value).c_str());
  }
  return truth != 0;
}

PerRow read_per_row(Arrays& arrays, const char* name, nb::handle value) {
  if (PyFloat_Check(value.ptr())) {
    return PyFloat_AS_DOUBLE(value.ptr());
  }
  if (PyBool_Check(value.ptr())) {
    fail<TypeError>(arrays.operation(), name, " must be a number, but is ", to_text(value));
  }
  if (PyLong_Check(value.ptr())) {
    return read_integer(arrays, name, value);
  }
  for (Py_ssize_t row = 0; is_list(value) && row < length(value); ++row) {
    if (const nb::object one = item(value, row); one.is_none() || PyBool_Check(one.ptr())) {
      fail<TypeError>(arrays.operation(), name, " must be a number in every row, but row ", row,
                      " is ", to_text(one), "; to leave a row alone, give it the value ",
                      "that turns ", name, " off, which help(lotcast.sample) lists");
    }
  }
  return arrays.read(name, value);
}

View read_ids(Arrays& arrays, const char* name, nb::handle value) {
  if (!is_list(value)) {
    return arrays.read(name, value);
  }
  Dims shape;
  const nb::object lists = measured(arrays, name, value, 0, shape);
  const MutableView ids = padded_ids(arrays, shape);
  copy_ids(arrays, name, lists, 0, ids, static_cast<int64_t*>(ids.data));
  return ids;
}

PerRow torch_entropy(Arrays& arrays) {
  static PyObject* entropy = nullptr;
  return arrays.read("entropy", arrays.keep(import_attribute(entropy, "lotcast._torch",
                                                             "entropy")(arrays.first())));
}

PerRow read_seed(Arrays& arrays, const char* name, nb::handle value, PerRow* seeded) {
  if (PyLong_Check(value.ptr())) {
    return read_bits(arrays, name, value);
  }
  if (!is_list(value)) {
    return read_per_row(arrays, name, value);
  }
  // NumPy would round a mix of negative and huge seeds to floats.
  const MutableView seeds = arrays.temporary(DType::uint64, {length(value)});
  MutableView flags;
  for (Py_ssize_t row = 0; row < seeds.shape[0]; ++row) {
    const nb::object given = item(value, row);
    const nb::object seed = is_list(given) && length(given) == 1 ? item(given, 0) : given;
    const bool absent = seed.is_none() && seeded != nullptr;
    if (absent && !flags.present) {
      flags = arrays.temporary(DType::boolean, seeds.shape);
      std::fill_n(static_cast<bool*>(flags.data), seeds.shape[0], true);
      *seeded = View(flags);
    }
    if (absent) {
      static_cast<bool*>(flags.data)[row] = false;
    }
    static_cast<uint64_t*>(seeds.data)[row] = absent ? 0 : read_bits(arrays, name, seed);
  }
  return View(seeds);
}

// Lists and 64-bit arrays hold the same 32-bit words, signed or not.
View read_mask(Arrays& arrays, nb::handle value) {
  const View given = arrays.read_mask(value);
  if (given.dtype != DType::int64 && given.dtype != DType::uint64) {
    return given;
  }
  if (given.location.on_gpu()) {
    return arrays.read_rows("allowed", arrays.keep(value.attr("int")()));
  }
  arrays::require_sound(arrays.operation(), "allowed", given);
  const MutableView words = arrays.temporary(DType::uint32, given.shape);
  auto* to = static_cast<uint32_t*>(words.data);
  for (int64_t index = 0; index < arrays::matrices_in(given); ++index) {
    const arrays::Matrix from = arrays::matrix_at(given, index);
    for (int64_t i = 0; i < from.rows * from.columns; ++i) {
      const int64_t word = from.integer(i / from.columns, i % from.columns);
      if (word < INT32_MIN || word > UINT32_MAX) {
        fail(arrays.operation(), "allowed must hold words of 32 bits, but has ", word);
      }
      *to++ = static_cast<uint32_t>(word);
    }
  }
  return words;
}

Bias read_bias(Arrays& arrays, nb::handle value) {
  Dims shape = {0, 0};
  std::vector<PlacedDict> dicts;
  if (!list_dicts(value, 0, {}, shape, dicts)) {
    if (!is_list(value) || length(value) != 2 || may_be_pairs(value)) {
      fail<TypeError>(arrays.operation(), "bias must be a dict, a list of dicts, or a tuple ",
                      "([ids], [values]) of lists or arrays. For (id, value) pairs, pass ",
                      "dict(pairs)");
    }
    return {read_ids(arrays, "bias ids", item(value, 0)), read_amounts(arrays, item(value, 1))};
  }
  const int64_t width = shape.back();
  const MutableView ids = padded_ids(arrays, shape);
  const MutableView values = arrays.temporary(DType::float64, shape);
  std::fill_n(static_cast<double*>(values.data), shape.product(), 0.0);
  for (const auto& [dict, index] : dicts) {
    const int64_t first = index[0] * ids.strides[0] + index[1] * width;
    if (!dict.is_none()) {
      copy_bias(arrays, dict, width, static_cast<int64_t*>(ids.data) + first,
                static_cast<double*>(values.data) + first);
    }
  }
  return {ids, values};
}

}  // namespace lotcast::python
