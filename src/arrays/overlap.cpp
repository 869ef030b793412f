// Decides whether strided arrays share a byte, by searching for offsets at which they meet.
#include "arrays/overlap.h"

#include <algorithm>
#include <span>
#include <utility>

#include "arrays/fail.h"

namespace lotcast::arrays {
namespace {

// The addresses that an array lies between. They are equal if it is empty.
template <class Void>
std::pair<uintptr_t, uintptr_t> bounds_of(const BasicView<Void>& view) {
  const auto size = static_cast<uintptr_t>(size_of(view.dtype));
  auto begin = reinterpret_cast<uintptr_t>(view.data);
  uintptr_t end = begin + size;
  for (int axis = 0; axis < view.shape.count; ++axis) {
    if (view.shape[axis] == 0) {
      return {};
    }
    (view.strides[axis] < 0 ? begin : end) +=
        static_cast<uintptr_t>(view.strides[axis]) * (view.shape[axis] - 1) * size;
  }
  return {begin, end};
}

// The byte offsets along one axis: `step` times any index from 0 to `most`.
struct Term {
  int64_t step, most;
};

void add_terms(const View& view, Term* terms) {
  for (int axis = 0; axis < view.shape.count; ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != 0) {
      terms[axis] = {std::abs(view.strides[axis]) * size_of(view.dtype), view.shape[axis] - 1};
    }
  }
}

// Whether the terms, which go by falling step, can sum to a value in [low, high]. Each has only a
// few multiples to try unless the layout is contrived, and then running out of `tries` means yes.
bool can_reach(std::span<const Term> terms, int64_t low, int64_t high, int& tries) {
  if (terms.empty() || terms[0].step == 0 || high < 0) {
    return low <= 0 && high >= 0;
  }
  int64_t rest = 0;
  for (const Term& term : terms.subspan(1)) {
    rest += term.step * term.most;
  }
  const auto [step, most] = terms[0];
  for (int64_t i = std::min(most, high / step); i >= 0 && i * step + rest >= low; --i) {
    --tries;
    if (tries < 0 || can_reach(terms.subspan(1), low - i * step, high - i * step, tries)) {
      return true;
    }
  }
  return false;
}

bool same_elements(const View& a, const View& b) {
  bool same = a.data == b.data && size_of(a.dtype) == size_of(b.dtype) && a.shape == b.shape;
  for (int axis = 0; axis < a.shape.count; ++axis) {
    same = same && (a.shape[axis] == 1 || a.strides[axis] == b.strides[axis]);
  }
  return same;
}

// Whether two indices may name one element. They cannot if each axis's step is longer than the span
// of all the axes with shorter steps.
bool repeats_elements(const View& view) {
  std::array<Term, 3> terms{};
  add_terms(view, terms.data());
  std::ranges::sort(terms, {}, &Term::step);
  int64_t covered = 0;
  for (const Term& term : terms) {
    if (term.step != 0 && term.step <= covered) {
      return true;
    }
    covered += term.step * term.most;
  }
  return false;
}

// Whether some byte is in both, when a's first byte is `distance` before b's end. Count a's
// elements up from its lowest and b's down from its highest. Two of them meet if those offsets add
// up to that distance, give or take an element.
bool overlap(const View& a, const View& b, int64_t distance) {
  std::array<Term, 6> terms{};
  add_terms(a, terms.data());
  add_terms(b, terms.data() + 3);
  std::ranges::sort(terms, std::greater<>(), &Term::step);
  for (size_t i = terms.size() - 1; i > 0; --i) {
    if (terms[i].step == terms[i - 1].step) {
      terms[i - 1].most += std::exchange(terms[i].most, 0);
    }
  }
  int tries = 1 << 22;
  return can_reach(terms, distance - size_of(a.dtype) - size_of(b.dtype) + 1, distance - 1, tries);
}

}  // namespace

Outputs::Outputs(const char* operation, std::initializer_list<Named> outputs)
    : operation_(operation) {
  for (const auto& [name, view] : outputs) {
    if (view.data == nullptr) {
      continue;
    }
    const auto [begin, end] = bounds_of(view);
    if (view.shape.count > 1 && begin != end && repeats_elements(view)) {
      fail(operation, name, " must not repeat its elements, but has shape ", view.shape,
           " and strides ", view.strides);
    }
    compare(name, view, false);
    entries_.at(size_++) = {name, &view, begin, end};
  }
}

void Outputs::compare(const char* name, const View& other, bool may_be_same) const {
  const auto [begin, end] = bounds_of(other);
  for (const Entry& output : std::span(entries_).first(size_)) {
    if (begin < output.end && output.begin < end &&
        !(may_be_same && same_elements(*output.view, other)) &&
        overlap(*output.view, other, static_cast<int64_t>(end - output.begin))) {
      fail(operation_, output.name, " must not share memory with ", name,
           may_be_same ? ", unless it is that very array" : "", "; copy one of them");
    }
  }
}

}  // namespace lotcast::arrays
