// Reads keyword arguments by the table of options, and describes that table to Python.
#include "options.h"

#include <algorithm>

namespace lotcast::python {
namespace {

using namespace sampling;

// Converts one keyword's Python value into its field, with an overload for each kind of option.
struct Reader {
  Arrays& arrays;
  const char* name;
  nb::handle value;
  PerRow& seeded;  // Set if some rows' seeds are None.

  template <class Number>
  void read(PerRow& to, const arrays::Range<Number>& /*kind*/) const {
    if (PyBool_Check(value.ptr()) && name == std::string_view("logprobs")) {
      fail<TypeError>(arrays.operation(), "logprobs must be an integer, the number of top ",
                      "tokens: 0 gives only the drawn token's logprob, and None gives none");
    }
    to = read_per_row(arrays, name, value);
  }
  void read(int32_t& to, Setting /*kind*/) const {
    const int64_t number = read_integer(arrays, name, value);
    to = static_cast<int32_t>(number);
    if (to != number) {
      fail(arrays.operation(), name, " must fit in int32, but is ", number);
    }
  }
  template <class Enum>
  void read(Enum& to, const Choice& kind) const {
    to = static_cast<Enum>(read_choice(arrays, name, value, kind.choices()));
  }
  template <class Enum>
  void read(std::optional<Enum>& to, const Choice& kind) const {
    read(to.emplace(), kind);
  }
  // clang-format off
  void read(PerRow& to, arrays::Bits kind) const { to = read_seed(arrays, name, value, kind.per_row ? &seeded : nullptr); }
  void read(PerRow& to, const arrays::Flags&) const { to = arrays.read_flags(name, value); }
  void read(View& to, Ids) const { to = read_ids(arrays, name, value); }
  void read(View& to, const History&) const { to = read_ids(arrays, name, value); }
  void read(View& to, Table) const { to = arrays.read_flags(name, value); }
  void read(View& to, Parents) const { to = read_ids(arrays, name, value); }
  void read(View& to, Offsets) const { to = read_ids(arrays, name, value); }
  void read(View& to, Mask) const { to = read_mask(arrays, value); }
  void read(View& to, Probs) const { to = arrays.read_floats(name, value); }
  void read(Bias& to, Amounts) const { to = read_bias(arrays, value); }
  void read(bool& to, Setting) const { to = read_flag(arrays, name, value); }
  void read(std::optional<int64_t>& to, auto) const { to = read_integer(arrays, name, value); }
  void read(const Device*& to, Local) const { to = read_device(arrays, value); }
  void read(nb::handle& to, Local) const { to = value; }
  void read(Group*&, Local) const {}
  // clang-format on
};

// An option's type annotation in Python. python/lotcast/_options.py defines the aliases.
// clang-format off
const char* type_of(const PerRow&, const Reals&) { return "Reals"; }
const char* type_of(const PerRow&, arrays::Bits kind) { return kind.per_row ? "Seeds" : "Integers"; }
const char* type_of(const PerRow&, const auto&) { return "Integers"; }
const char* type_of(const View&, Probs) { return "Array"; }
const char* type_of(const View&, Offsets) { return "Integers"; }
const char* type_of(const View&, Table) { return "Table"; }
const char* type_of(const View&, const auto&) { return "Lists"; }
const char* type_of(const Bias&, Amounts) { return "Bias"; }
const char* type_of(bool, Setting) { return "bool"; }
const char* type_of(int32_t, Setting) { return "int"; }
const char* type_of(std::optional<int64_t>, const auto&) { return "int"; }
const char* type_of(const Device*, Local) { return "Device"; }
const char* type_of(nb::handle, Local) { return "Array"; }
const char* type_of(const Group*, Local) { return "object"; }
// clang-format on

std::string type_of(const auto& /*field*/, const Choice& kind) {
  return "Literal[" + quoted(kind.choices()) + "]";
}

// The default that Python's signature shows. It is None where absent may differ from 0.
template <class Field, class Kind>
nb::object default_of(const Option& option, const Field& field, const Kind& kind) {
  if constexpr (requires { kind.off; }) {
    const bool is_length = (option.flags & (kPenalty | kAlters)) == kPenalty;
    return (option.flags & kNoise) == 0 && !is_length ? nb::cast(kind.off) : nb::none();
  } else if constexpr (std::is_enum_v<Field>) {
    return nb::str(kind.names[plain_value(field)]);
  } else if constexpr (std::is_integral_v<Field>) {
    return nb::cast(field);
  }
  return nb::none();
}

// The table, and the two keywords that exist only in Python.
template <class Row>
void each_keyword(Keywords& keywords, const Row& row) {
  each_option(keywords.arguments, row);
  row({"out", kEveryCall, "An earlier result, to write into."}, keywords.out, Local{});
  row({"check", kEveryCall,
       "Raise ValueError for a row with a NaN or nothing to draw. On a GPU no call does."},
      keywords.check, Setting{});
}

// Each keyword's interned name, and its flags.
std::vector<std::pair<nb::handle, uint32_t>> list_keywords(Keywords defaults = {}) {
  std::vector<std::pair<nb::handle, uint32_t>> all;
  each_keyword(defaults, [&](const Option& option, const auto&, const auto&) {
    all.emplace_back(PyUnicode_InternFromString(option.name), option.flags);
  });
  return all;
}

}  // namespace

void Keywords::read(Arrays& arrays, Operation operation, const nb::dict& keywords) {
  static const auto& known = *new std::vector(list_keywords());
  PerRow seeded;
  for (const auto [name, value] : keywords) {
    // Keywords in source code are interned, so their addresses almost always match.
    auto found = std::ranges::find(known, name.ptr(), [](auto one) { return one.first.ptr(); });
    if (found == known.end()) {
      found =
          std::ranges::find_if(known, [name = name](auto one) { return name.equal(one.first); });
    }
    if (found == known.end() || (found->second & operation) == 0) {
      fail<TypeError>(arrays.operation(), "there is no option ", nb::repr(name).c_str());
    }
    int64_t rows_before = found - known.begin();
    each_keyword(*this, [&, value = value](const Option& option, auto& field, const auto& kind) {
      if (rows_before-- == 0 && !value.is_none()) {
        Reader{arrays, option.name, value, seeded}.read(field, kind);
      }
    });
  }
  if (seeded.present()) {
    if (arguments.seeded.present()) {
      fail(arrays.operation(), "seed must be a number in every row if seeded is given too");
    }
    arguments.seeded = seeded;
  }
}

nb::list describe_options() {
  nb::list table;
  Keywords defaults;
  each_keyword(defaults, [&](const Option& option, const auto& field, const auto& kind) {
    nb::list calls;
    for (size_t i = 0; i < std::size(kOperationNames); ++i) {
      if ((option.flags >> i & 1) != 0) {
        calls.append(kOperationNames[i]);
      }
    }
    table.append(nb::make_tuple(option.name, std::string(type_of(field, kind)).c_str(),
                                nb::tuple(calls), (option.flags & kPositional) != 0,
                                default_of(option, field, kind), option.help));
  });
  return table;
}

}  // namespace lotcast::python
