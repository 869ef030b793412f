// Checks a row's lists that are in GPU memory, where the host could not read them. It visits the
// same table as the host's checks, in sampling/options.h.
#pragma once

#include "backend/cuda/kernels/teams.h"
#include "backend/cuda/sampling_kernels.h"

namespace lotcast::cuda {

// Whether this thread's share of a list has an id outside [least, vocab). It is inline, since a
// call while the first logits are in flight would spill them.
LOTCAST_DEVICE bool any_outside(const void* ids, DType dtype, int64_t size, int64_t stride,
                                int64_t least, int32_t vocab) {
  bool outside = false;
  load_each<Cta, 4>(
      size,
      [&](int64_t i) {
        return arrays::read_integer(static_cast<const char*>(ids) + i * stride * size_of(dtype),
                                    dtype);
      },
      [&](int64_t, int64_t id) { outside = outside || id < least || id >= vocab; });
  return outside;
}

// It has an overload for each kind of option. The whole CTA shares the work on a list.
struct ListChecker {
  const sampling::Request& request;
  int64_t row;
  int32_t vocab;
  bool failed = false;

  LOTCAST_DEVICE void operator()(const View& lists, sampling::Ids) {
    each_node(lists, [&](const sampling::Node& at) { check(request.entries(lists, at), -1); });
  }
  LOTCAST_DEVICE void operator()(const View& lists, const sampling::History& kind) {
    check(request.past(lists, kind.length, arrays::RowValues{row}), INT64_MIN);
  }
  LOTCAST_DEVICE void operator()(const Bias& bias, sampling::Amounts) {
    (*this)(bias.ids, sampling::Ids());
    each_node(bias.ids, [&](const sampling::Node& at) {
      const arrays::Numbers ids = request.list_at(bias.ids, at);
      const arrays::Numbers amounts = request.list_at(bias.values, at);
      each(ids.size, [&](int64_t i) { return sampling::admits_amount(ids, amounts, i); });
    });
  }
  // The probabilities themselves are checked as they are read.
  LOTCAST_DEVICE void operator()(const View& probs, sampling::Probs) {
    each(probs.present ? request.nodes - 1 : 0, [&](int64_t draft) {
      return request.tree().token(row, static_cast<int32_t>(draft)) < probs.shape.back();
    });
  }
  LOTCAST_DEVICE void operator()(const View& offsets, sampling::Offsets) {
    if (offsets.present) {
      failed = failed || !request.flat().admits(row);
      each(request.nodes - 1,
           [&](int64_t draft) { return request.has_node(row, static_cast<int32_t>(draft)); });
    }
  }
  LOTCAST_DEVICE void operator()(const View& parents, sampling::Parents) {
    each(arrays::Matrix(parents).columns, [&](int64_t draft) {
      return request.tree().has_earlier_parent(row, static_cast<int32_t>(draft));
    });
  }

  // These need no check here. RowNumbers checks the numbers, every bit pattern is a valid mask
  // or table, and the host has checked the rest.
  // clang-format off
  template <class Kind> LOTCAST_DEVICE void operator()(const PerRow&, const Kind&) {}
  LOTCAST_DEVICE void operator()(const View&, sampling::Mask) {}
  LOTCAST_DEVICE void operator()(const View&, sampling::Table) {}
  template <class T> LOTCAST_DEVICE void operator()(const T&, sampling::Setting) {}
  template <class T> LOTCAST_DEVICE void operator()(const T&, sampling::Local) {}
  // clang-format on

  LOTCAST_DEVICE void check(const arrays::Matrix& list, int64_t least) {
    failed = any_outside(list.data, list.dtype, list.columns, list.column_stride, least, vocab) ||
             failed;
  }

  // Calls use(node) for each of the row's nodes that has a list of its own.
  template <class Use>
  LOTCAST_DEVICE void each_node(const View& lists, const Use& use) const {
    const int64_t nodes = request.is_flat(lists)   ? request.flat().count(row)
                          : lists.shape.count == 3 ? request.nodes
                                                   : int64_t{lists.present};
    LOTCAST_NO_UNROLL
    for (int64_t node = 0; node < nodes; ++node) {
      use(request.node_at(row, node));
    }
  }

  template <class Valid>
  LOTCAST_DEVICE void each(int64_t size, const Valid& valid) {
    parallel::share_out<Cta>(size, [&](int64_t i) { failed = failed || !valid(i); });
  }
};

// Whether the row's lists are valid. Every thread of the CTA must call it. `options` has a bit for
// each row of the table that is to be checked.
LOTCAST_DEVICE bool admits_lists(const sampling::Request& request, int64_t row, int32_t vocab,
                                 uint64_t options) {
  ListChecker checker = {request, row, vocab};
  sampling::each_option(request, [&](const arrays::Option&, const auto& field, const auto& kind) {
    if ((options & 1) != 0) {
      checker(field, kind);
    }
    options >>= 1;
  });
  return !Cta::any(checker.failed);
}

}  // namespace lotcast::cuda
