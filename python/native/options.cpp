#include "options.h"

#include <algorithm>

#include "arrays/fail.h"

namespace lotcast::python {
namespace {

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
    fail(a.arrays.operation(), "bad_token must fit in int32, but is ", token);
  }
  a.to.sample.bad_token = static_cast<int32_t>(token);
}

void read_logprobs(const Argument& a) {
  if (PyBool_Check(a.value.ptr())) {
    fail<TypeError>(a.arrays.operation(), "logprobs must be an integer, the number of top ",
                    "tokens: 0 gives only the drawn token's logprob, and None gives none");
  }
  per_row<&SampleOptions::logprobs>(a);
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
    {"logprobs", kLogprobs, read_logprobs},
    {"logprobs_mode", kLogprobsMode,
     [](A a) {
       a.to.sample.logprobs_mode = static_cast<LogprobsMode>(
           read_choice(a.arrays, a.name, a.value, {"raw", "tempered", "processed"}));
     }},
    {"allowed", kFilters, [](A a) { a.to.sample.allowed = read_mask(a.arrays, a.value); }},
    {"allowed_ids", kFilters,
     [](A a) { a.to.sample.allowed_ids = read_ids(a.arrays, a.name, a.value); }},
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
    {"device", kAlways, [](A a) { a.to.sample.device = read_device(a.arrays, a.value); }},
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

void Options::read(Arrays& arrays, const nb::dict& keywords, unsigned accepts) {
  for (const auto [name, value] : keywords) {
    const Keyword* keyword = find_keyword(name);
    if (keyword == nullptr || (keyword->family & (accepts | kAlways)) == 0) {
      fail<TypeError>(arrays.operation(), "there is no option ", nb::repr(name).c_str());
    }
    if (!value.is_none()) {
      keyword->read({*this, arrays, keyword->name, value});
    }
  }
}

}  // namespace lotcast::python
