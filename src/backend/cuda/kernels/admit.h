// Checks the values of a row that the host could not read, by the same table of options.
#pragma once

#include "backend/cuda/kernels/teams.h"
#include "backend/cuda/sampling_kernels.h"

namespace lotcast::cuda {

using arrays::Option;

// Each number goes to another warp, so that their reads overlap.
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

  LOTCAST_DEVICE bool is_mine(const PerRow& values) {
    return values.gpu() != kHost && (turn++ & (Cta::warps() - 1)) == Cta::warp();
  }
  LOTCAST_DEVICE void require(bool holds) { failed = failed || !holds; }
  LOTCAST_DEVICE bool passed() const { return !Cta::any(failed); }
};

// An overload for each kind of option.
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

  // Any bits are a mask, probabilities are checked as they are read, and the rest are on the host.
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

LOTCAST_OUT_OF_LINE bool is_admitted(const RowWork& work, int64_t row, int32_t vocab) {
  const sampling::Request& request = work.request;
  RowChecker checker = {{row}, request, vocab};
  sampling::each_option(request, checker);
  checker.require(!checker.is_mine(request.top_k) ||
                  request.admits_top_k(arrays::integer_at(request.top_k, row, 0)));
  checker.require(!checker.is_mine(request.logprobs) ||
                  arrays::integer_at(request.logprobs, row, 0) <= work.top_width);
  return checker.passed();
}

}  // namespace lotcast::cuda
