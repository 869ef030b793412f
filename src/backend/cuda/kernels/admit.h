// Checks the values of a row that the host could not read.
#pragma once

#include "backend/cuda/kernels/teams.h"
#include "backend/cuda/sampling_kernels.h"

namespace lotcast::cuda {

// Applies rules as arrays::PerRowChecker does. Each goes to another warp, so that their reads
// overlap.
class RowChecker {
 public:
  LOTCAST_DEVICE explicit RowChecker(int64_t row) : row_(row) {}

  template <class Valid>
  LOTCAST_DEVICE void reals(const char*, const PerRow& values, const char*, const Valid& valid) {
    require(!is_mine(values) || valid(arrays::real_at(values, row_, 0)));
  }
  template <class Valid>
  LOTCAST_DEVICE void integers(const char*, const PerRow& values, const char*, const Valid& valid) {
    require(!is_mine(values) || valid(arrays::integer_at(values, row_, 0)));
  }
  template <class Valid>
  LOTCAST_DEVICE void each(int64_t size, const Valid& valid) {
    parallel::share_out<Cta>(size, [&](int64_t i) { require(valid(i)); });
  }
  LOTCAST_DEVICE void ids(const arrays::Matrix& ids, int64_t limit) {
    each(ids.columns, [&](int64_t i) { return arrays::is_id(ids.integer(row_, i), limit); });
  }

  LOTCAST_DEVICE bool passed() const { return !Cta::any(failed_); }

 private:
  LOTCAST_DEVICE bool is_mine(const PerRow& values) {
    return values.gpu() != kHost && (turn_++ & (Cta::warps() - 1)) == Cta::warp();
  }
  LOTCAST_DEVICE void require(bool holds) { failed_ = failed_ || !holds; }

  int64_t row_;
  int turn_ = 0;
  bool failed_ = false;
};

LOTCAST_OUT_OF_LINE bool is_admitted(const RowWork& work, int64_t row, int32_t vocab) {
  const sampling::Request& request = work.request;
  RowChecker require(row);
  request.seeds.each_rule(require);
  request.each_rule(require);
  require.integers("", request.top_k, "", [&](int64_t k) { return request.admits_top_k(k); });
  require.integers("", request.logprobs, "",
                   [&](int64_t n) { return n >= -1 && n <= work.top_width; });
  const arrays::Matrix lists = arrays::matrix_at(request.allowed_ids, row);
  const bool per_node = request.allowed_ids.shape.count == 3;
  for (int64_t list = 0; request.allowed_ids.present && list < (per_node ? lists.rows : 1);
       ++list) {
    require.each(lists.columns, [&](int64_t i) {
      return arrays::is_id(lists.integer(per_node ? list : row, i), vocab);
    });
  }
  require.ids(request.bias_ids, vocab);
  require.ids(request.history, vocab);
  require.ids(request.scored, vocab);
  require.ids(request.tree.tokens(), vocab);
  require.each(request.bias_ids.columns, [&](int64_t i) { return request.admits_bias(row, i); });
  require.each(request.tree.size(), [&](int64_t draft) {
    return request.tree.has_earlier_parent(row, static_cast<int32_t>(draft));
  });
  return require.passed();
}

}  // namespace lotcast::cuda
