// Checks a row's options that are in GPU memory, where the host could not read them. It visits the
// same table as the host's checks, in sampling/options.h.
#pragma once

#include "backend/cuda/kernels/teams.h"
#include "backend/cuda/sampling_kernels.h"

namespace lotcast::cuda {

using arrays::Option;

// Checks the options that are one number per row. The CTA's warps take them in turn, so that the
// reads overlap.
struct NumberChecker {
  int64_t row;
  int turn = 0;
  bool failed = false;

  template <class Number>
  LOTCAST_DEVICE void operator()(const Option&, const PerRow& values,
                                 const arrays::Range<Number>& kind) {
    require(!is_mine(values) || kind.admits(arrays::value_at(values, row, kind)));
  }
  LOTCAST_DEVICE void operator()(const Option&, const PerRow&, arrays::Bits) {}

  // Whether this warp checks these values. Each call for values on the GPU advances the turn.
  LOTCAST_DEVICE bool is_mine(const PerRow& values) {
    return values.gpu() != kHost && (turn++ & (Cta::warps() - 1)) == Cta::warp();
  }
  LOTCAST_DEVICE void require(bool holds) { failed = failed || !holds; }
  // Every thread of the CTA must call this, since it is a barrier.
  LOTCAST_DEVICE bool passed() const { return !Cta::any(failed); }
};

// Adds an overload for each other kind of option. The whole CTA shares the work on an array.
struct RowChecker : NumberChecker {
  const sampling::Request& request;
  int32_t vocab;

  using NumberChecker::operator();

  LOTCAST_DEVICE void operator()(const Option&, const View& view, sampling::Ids) {
    const arrays::Matrix lists = arrays::matrix_at(view, row);
    const bool per_node = view.shape.count == 3;
    for (int64_t node = 0; view.present && node < (per_node ? lists.rows : 1); ++node) {
      each(lists.columns, [&](int64_t i) {
        return arrays::is_id(lists.integer(per_node ? node : row, i), vocab);
      });
    }
  }
  LOTCAST_DEVICE void operator()(const Option& option, const Bias& bias, sampling::Amounts) {
    (*this)(option, bias.ids, sampling::Ids());
    each(arrays::Matrix(bias.ids).columns,
         [&](int64_t i) { return sampling::admits_amount(bias, row, i); });
  }
  LOTCAST_DEVICE void operator()(const Option&, const View& parents, sampling::Parents) {
    each(arrays::Matrix(parents).columns, [&](int64_t draft) {
      return request.tree().has_earlier_parent(row, static_cast<int32_t>(draft));
    });
  }

  // These need no check here. Every bit pattern is a valid mask, probabilities are checked as they
  // are read, and the host has checked the options that have one value for the whole call.
  // clang-format off
  LOTCAST_DEVICE void operator()(const Option&, const View&, sampling::Mask) {}
  LOTCAST_DEVICE void operator()(const Option&, const View&, sampling::Probs) {}
  template <class T> LOTCAST_DEVICE void operator()(const Option&, const T&, sampling::Setting) {}
  template <class T> LOTCAST_DEVICE void operator()(const Option&, const T&, sampling::Local) {}
  // clang-format on

  template <class Valid>
  LOTCAST_DEVICE void each(int64_t size, const Valid& valid) {
    parallel::share_out<Cta>(size, [&](int64_t i) { require(valid(i)); });
  }
};

// Whether all of the row's options are valid. Every thread of the CTA must call it.
// `options` has a bit for each row of the table that is to be checked.
LOTCAST_OUT_OF_LINE bool is_admitted(const RowWork& work, int64_t row, int32_t vocab,
                                     uint64_t options) {
  const sampling::Request& request = work.request;
  RowChecker checker = {{row}, request, vocab};
  sampling::each_option(request, [&](const Option& option, const auto& field, const auto& kind) {
    if ((options & 1) != 0) {
      checker(option, field, kind);
    }
    options >>= 1;
  });
  checker.require(!checker.is_mine(request.top_k) ||
                  request.admits_top_k(arrays::integer_at(request.top_k, row, 0)));
  checker.require(!checker.is_mine(request.logprobs) ||
                  arrays::integer_at(request.logprobs, row, 0) <= work.top_width);
  return checker.passed();
}

}  // namespace lotcast::cuda
