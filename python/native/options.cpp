#include "options.h"

#include <algorithm>

#include "check/arrays.h"
#include "lotcast/device.h"

namespace lotcast::python {
namespace {

Py_ssize_t length(nb::handle list) {
  return PySequence_Fast_GET_SIZE(list.ptr());
}

// Checked each time: converting one item can run Python code that shortens the list.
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
    check::fail<TypeError>(arrays.operation(), name, " must be an integer, but is ",
                           nb::repr(value).c_str());
  }
  return nb::steal(number);
}

// Signed or not, as 64 bits.
uint64_t read_bits(const Arrays& arrays, const char* name, nb::handle value) {
  const nb::object number = as_int(arrays, name, value);
  int64_t negative = 0;
  uint64_t positive = 0;
  if (nb::try_cast(number, negative, false)) {
    return static_cast<uint64_t>(negative);
  }
  if (!nb::try_cast(number, positive, false)) {
    check::fail(arrays.operation(), name, " must fit in 64 bits, but is ", nb::repr(value).c_str());
  }
  return positive;
}

PerRow read_seed(Arrays& arrays, const char* name, nb::handle value) {
  if (PyLong_Check(value.ptr())) {
    return read_bits(arrays, name, value);
  }
  if (!is_list(value)) {
    return read_per_row(arrays, name, value);
  }
  // NumPy would round a mix of negative and huge seeds to floats.
  const MutableView seeds = arrays.temporary(DType::uint64, {length(value)});
  for (Py_ssize_t row = 0; row < seeds.shape[0]; ++row) {
    const nb::object seed = item(value, row);
    const bool column = is_list(seed) && length(seed) == 1;
    static_cast<uint64_t*>(seeds.data)[row] =
        read_bits(arrays, name, column ? item(seed, 0) : seed);
  }
  return View(seeds);
}

MutableView padded_ids(Arrays& arrays, const Dims& shape) {
  const MutableView ids = arrays.temporary(DType::int64, shape);
  std::fill_n(static_cast<int64_t*>(ids.data), shape.product(), -1);
  return ids;
}

void copy_bias(const Arrays& arrays, nb::handle dict, int64_t width, int64_t* ids, double* values) {
  int64_t i = 0;
  for (const auto [id, value] : nb::borrow<nb::dict>(dict)) {
    if (i == width) {
      throw std::runtime_error("a dict changed size while lotcast read it");
    }
    ids[i] = read_integer(arrays, "each id in bias", id);
    if (ids[i] < 0) {
      check::fail(arrays.operation(), "bias must have ids of at least 0, but has ", ids[i]);
    }
    if (!nb::try_cast(value, values[i++])) {
      check::fail<TypeError>(arrays.operation(), "bias must have numbers as values, but has ",
                             nb::repr(value).c_str());
    }
  }
}

// Lists and 64-bit arrays hold the same 32-bit words, signed or not.
View read_mask(Arrays& arrays, nb::handle value) {
  const View given = arrays.read_rows("allowed", value);
  if ((given.dtype != DType::int64 && given.dtype != DType::uint64) || given.location.on_gpu()) {
    return given;
  }
  const MutableView words = arrays.temporary(DType::uint32, given.shape);
  auto* to = static_cast<uint32_t*>(words.data);
  for (int64_t index = 0; index < (given.shape.count == 3 ? given.shape[0] : 1); ++index) {
    const check::Matrix from = check::matrix_at(given, index);
    for (int64_t i = 0; i < from.rows * from.columns; ++i) {
      const int64_t word = from.integer(i / from.columns, i % from.columns);
      if (word < INT32_MIN || word > UINT32_MAX) {
        check::fail(arrays.operation(), "allowed must hold words of 32 bits, but has ", word);
      }
      *to++ = static_cast<uint32_t>(word);
    }
  }
  return words;
}

// Integers and 16-bit floats, as float64.
View as_reals(Arrays& arrays, const View& given) {
  if (!given.present || given.location.on_gpu() || given.shape.count > 2 ||
      given.dtype == DType::float32 || given.dtype == DType::float64) {
    return given;
  }
  const check::Matrix from(given);
  const MutableView reals = arrays.temporary(DType::float64, given.shape);
  for (int64_t i = 0; i < given.shape.product(); ++i) {
    static_cast<double*>(reals.data)[i] = from.real(i / from.columns, i % from.columns);
  }
  return reals;
}

Bias read_bias(Arrays& arrays, nb::handle value) {
  const bool single = PyDict_Check(value.ptr());
  const nb::object dicts = single ? nb::make_tuple(value) : nb::borrow(value);
  bool all_dicts = is_list(dicts);
  int64_t width = 0;
  for (Py_ssize_t row = 0; all_dicts && row < length(dicts); ++row) {
    const nb::object dict = item(dicts, row);
    all_dicts = dict.is_none() || PyDict_Check(dict.ptr());
    width = all_dicts && !dict.is_none() ? std::max(width, PyDict_Size(dict.ptr())) : width;
  }
  if (!all_dicts) {
    if (!is_list(value) || length(value) != 2) {
      check::fail<TypeError>(arrays.operation(), "bias must be a dict, a list of dicts, or a pair ",
                             "of arrays (ids, values), but is ", class_name(value));
    }
    return {read_ids(arrays, "bias ids", item(value, 0)),
            as_reals(arrays, arrays.read("bias values", item(value, 1)))};
  }
  const Dims shape = single ? Dims{width} : Dims{length(dicts), width};
  const MutableView ids = padded_ids(arrays, shape);
  const MutableView values = arrays.temporary(DType::float64, shape);
  std::fill_n(static_cast<double*>(values.data), shape.product(), 0.0);
  for (Py_ssize_t row = 0; row < (single ? 1 : shape[0]); ++row) {
    if (const nb::object dict = item(dicts, row); PyDict_Check(dict.ptr())) {
      copy_bias(arrays, dict, width, static_cast<int64_t*>(ids.data) + row * width,
                static_cast<double*>(values.data) + row * width);
    }
  }
  return {ids, values};
}

struct Argument {
  Options& to;
  Arrays& arrays;
  const char* name;
  nb::handle value;
};

struct Keyword {
  const char* name;
  unsigned family;
  void (*read)(const Argument&);
};

template <PerRow SampleOptions::*kField>
void per_row(const Argument& a) {
  a.to.sample.*kField = read_per_row(a.arrays, a.name, a.value);
}

void read_bad_token(const Argument& a) {
  const int64_t token = read_integer(a.arrays, a.name, a.value);
  if (token != static_cast<int32_t>(token)) {
    check::fail(a.arrays.operation(), "bad_token must fit in int32, but is ", token);
  }
  a.to.sample.bad_token = static_cast<int32_t>(token);
}

void read_device(const Argument& a) {
  if (!nb::try_cast(nb::getattr(a.value, "_native", a.value), a.to.sample.device)) {
    check::fail<TypeError>(a.arrays.operation(), "device must come from open_device, but is ",
                           class_name(a.value));
  }
}

using A = const Argument&;
constexpr Keyword kKeywords[] = {
    {"temperature", kFilters, per_row<&SampleOptions::temperature>},
    {"top_k", kFilters, per_row<&SampleOptions::top_k>},
    {"top_p", kFilters, per_row<&SampleOptions::top_p>},
    {"min_p", kFilters, per_row<&SampleOptions::min_p>},
    {"seed", kNoise, [](A a) { a.to.sample.seed = read_seed(a.arrays, a.name, a.value); }},
    {"position", kNoise, per_row<&SampleOptions::position>},
    {"stream", kNoise, per_row<&SampleOptions::stream>},
    {"out", kAlways, [](A a) { a.to.out = a.value; }},
    {"check", kAlways, [](A a) { a.to.check = read_flag(a.arrays, a.name, a.value); }},
    {"logprobs", kLogprobs, per_row<&SampleOptions::logprobs>},
    {"logprobs_mode", kLogprobsMode,
     [](A a) {
       a.to.sample.logprobs_mode = static_cast<LogprobsMode>(
           read_choice(a.arrays, a.name, a.value, {"raw", "tempered", "processed"}));
     }},
    {"allowed", kFilters, [](A a) { a.to.sample.allowed = read_mask(a.arrays, a.value); }},
    {"bias", kFilters, [](A a) { a.to.sample.bias = read_bias(a.arrays, a.value); }},
    {"history", kFilters, [](A a) { a.to.sample.history = read_ids(a.arrays, a.name, a.value); }},
    {"prompt_length", kFilters, per_row<&SampleOptions::prompt_length>},
    {"repetition_penalty", kFilters, per_row<&SampleOptions::repetition_penalty>},
    {"frequency_penalty", kFilters, per_row<&SampleOptions::frequency_penalty>},
    {"presence_penalty", kFilters, per_row<&SampleOptions::presence_penalty>},
    {"filter_order", kFilters,
     [](A a) {
       a.to.sample.filter_order = static_cast<FilterOrder>(
           read_choice(a.arrays, a.name, a.value, {"transformers", "vllm", "sglang", "llama.cpp"}));
     }},
    {"valid_vocab_size", kAlways,
     [](A a) { a.to.sample.valid_vocab_size = read_integer(a.arrays, a.name, a.value); }},
    {"bad_token", kNoise, read_bad_token},
    {"entropy", kNoise, [](A a) { a.to.sample.entropy = read_seed(a.arrays, a.name, a.value); }},
    {"device", kAlways, read_device},
    {"group", kShards, [](A) {}},  // Read first, by the call: it must hear of any later error.
    {"vocab_offset", kShards,
     [](A a) { a.to.sample.vocab_offset = read_integer(a.arrays, a.name, a.value); }},
    {"nextn", kNextn, [](A a) { a.to.nextn = read_flag(a.arrays, a.name, a.value); }},
    {"parents", kDrafts, [](A a) { a.to.drafts.parents = read_ids(a.arrays, a.name, a.value); }},
    {"draft_probs", kDrafts,
     [](A a) { a.to.drafts.probs = a.arrays.read_floats(a.name, a.value); }},
};

const Keyword* find_keyword(nb::handle name) {
  // Keywords in source code are interned, so their addresses almost always match.
  static const auto interned = [] {
    std::array<PyObject*, std::size(kKeywords)> names{};
    for (size_t i = 0; i < names.size(); ++i) {
      names[i] = PyUnicode_InternFromString(kKeywords[i].name);
    }
    return names;
  }();
  const auto* found = std::find(interned.begin(), interned.end(), name.ptr());
  if (found == interned.end()) {
    found = std::find_if(interned.begin(), interned.end(),
                         [&](PyObject* known) { return name.equal(nb::handle(known)); });
  }
  return found == interned.end() ? nullptr : kKeywords + (found - interned.begin());
}

}  // namespace

int64_t read_integer(const Arrays& arrays, const char* name, nb::handle value) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(as_int(arrays, name, value).ptr(), &overflow);
  if (overflow != 0) {
    check::fail(arrays.operation(), name, " must fit in int64, but is ", nb::repr(value).c_str());
  }
  return number;
}

int read_choice(const Arrays& arrays, const char* name, nb::handle value,
                std::initializer_list<const char*> choices) {
  const auto matches = [&](const char* choice) {
    return PyUnicode_Check(value.ptr()) &&
           PyUnicode_CompareWithASCIIString(value.ptr(), choice) == 0;
  };
  const auto* found = std::find_if(choices.begin(), choices.end(), matches);
  if (found == choices.end()) {
    std::string names;
    for (const char* choice : choices) {
      names += check::text(names.empty() ? "'" : ", '", choice, "'");
    }
    check::fail(arrays.operation(), name, " must be one of ", names, ", but is ",
                nb::repr(value).c_str());
  }
  return static_cast<int>(found - choices.begin());
}

bool read_flag(const Arrays& arrays, const char* name, nb::handle value) {
  const int truth = PyNumber_Check(value.ptr()) != 0 ? PyObject_IsTrue(value.ptr()) : -1;
  if (truth < 0) {
    PyErr_Clear();
    check::fail<TypeError>(arrays.operation(), name, " must be True or False, but is ",
                           nb::repr(value).c_str());
  }
  return truth != 0;
}

PerRow read_per_row(Arrays& arrays, const char* name, nb::handle value) {
  if (PyFloat_Check(value.ptr())) {
    return PyFloat_AS_DOUBLE(value.ptr());
  }
  if (PyLong_Check(value.ptr())) {
    return read_integer(arrays, name, value);
  }
  return arrays.read(name, value);
}

View read_ids(Arrays& arrays, const char* name, nb::handle value) {
  if (!is_list(value)) {
    return arrays.read(name, value);
  }
  if (length(value) > 0 && nb::hasattr(item(value, 0), "tolist")) {
    nb::list lists;
    for (const nb::handle row : value) {
      lists.append(nb::hasattr(row, "tolist") ? row.attr("tolist")() : nb::borrow(row));
    }
    return read_ids(arrays, name, lists);
  }
  const bool nested = length(value) > 0 && is_list(item(value, 0));
  const nb::object rows = nested ? nb::borrow(value) : nb::make_tuple(value);
  int64_t width = 0;
  for (Py_ssize_t row = 0; row < length(rows); ++row) {
    if (!is_list(item(rows, row))) {
      check::fail<TypeError>(arrays.operation(), name, " must be a list in every row, but row ",
                             row, " is ", class_name(item(rows, row)));
    }
    width = std::max(width, length(item(rows, row)));
  }
  const MutableView ids = padded_ids(arrays, nested ? Dims{length(rows), width} : Dims{width});
  for (Py_ssize_t row = 0; row < (nested ? ids.shape[0] : 1); ++row) {
    const nb::object list = item(rows, row);
    for (Py_ssize_t i = 0; is_list(list) && i < std::min(length(list), width); ++i) {
      static_cast<int64_t*>(ids.data)[row * width + i] = read_integer(arrays, name, item(list, i));
    }
  }
  return ids;
}

PerRow torch_entropy(Arrays& arrays) {
  static PyObject* entropy = nullptr;
  return arrays.read("entropy", arrays.keep(import_attribute(entropy, "lotcast._torch",
                                                             "entropy")(arrays.first())));
}

void Options::read(Arrays& arrays, const nb::dict& keywords, unsigned accepts) {
  for (const auto [name, value] : keywords) {
    const Keyword* keyword = find_keyword(name);
    if (keyword == nullptr || (keyword->family & (accepts | kAlways)) == 0) {
      check::fail<TypeError>(arrays.operation(), "there is no option ", nb::repr(name).c_str());
    }
    if (!value.is_none()) {
      keyword->read({*this, arrays, keyword->name, value});
    }
  }
}

}  // namespace lotcast::python
