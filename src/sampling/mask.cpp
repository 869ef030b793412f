#include "sampling/mask.h"

#include <vector>

namespace lotcast::sampling {
namespace {

void check_lists(const char* operation, const char* name, View lists, int64_t rows, int64_t nodes,
                 int gpu) {
  lists.dtype = DType::int32;  // Only the shape and the memory are at issue.
  check::require_readable(operation, name, lists, gpu);
  if (lists.shape.count != 3) {
    check::per_row_lists(operation, name, lists, rows, gpu);
  } else if (lists.shape[0] != rows || lists.shape[1] != nodes) {
    check::fail(operation, name, " must have shape [", rows, ", ", nodes, ", n], but has ",
                lists.shape);
  }
}

// Whether a row holds distinct ids and nothing else. A real mask almost at once has a word that is
// too large for an id, or a second word of zeros.
bool holds_distinct_ids(const check::Matrix& words, int64_t row, int64_t vocab) {
  int zeros = 0;
  for (int64_t i = 0; i < words.columns; ++i) {
    const int64_t word = words.integer(row, i);
    zeros += word == 0 ? 1 : 0;
    if (word < 0 || word >= vocab || zeros > 1 || (i > 0 && word == words.integer(row, i - 1))) {
      return false;
    }
  }
  std::vector<bool> seen(vocab);
  for (int64_t i = 0; i < words.columns; ++i) {
    if (seen[words.integer(row, i)]) {
      return false;
    }
    seen[words.integer(row, i)] = true;
  }
  return true;
}

}  // namespace

void check_masks(const char* operation, const SampleOptions& options, int64_t rows, int64_t nodes,
                 int gpu) {
  if (const View& mask = options.allowed; mask.present) {
    if (mask.dtype != DType::int32 && mask.dtype != DType::uint32 && mask.dtype != DType::boolean) {
      check::fail<TypeError>(operation, "allowed must be bool, or int32 words of 32 tokens each, ",
                             "but is ", mask.dtype, "; pass token ids as allowed_ids");
    }
    check_lists(operation, "allowed", mask, rows, nodes, gpu);
    check::require_adjacent_columns(operation, "allowed", mask);
  }
  if (options.allowed_ids.present) {
    check_lists(operation, "allowed_ids", options.allowed_ids, rows, nodes, gpu);
  }
}

void check_mask_fits(const char* operation, const steps::Request& request, int64_t total) {
  const View& mask = request.allowed;
  if (!mask.present) {
    return;
  }
  const int64_t given = mask.shape.back();
  const int64_t words = (total + 31) / 32;
  if (mask.dtype == DType::boolean) {
    if (!request.mask_fits(total)) {
      check::fail(operation, "allowed must have a bool for each of ", total, " tokens, but has ",
                  given);
    }
    return;
  }
  // A few words of the right number may well be small and distinct by chance.
  const bool is_exact = given == words || given == (request.vocab + 31) / 32;
  bool ids = false;
  if (!mask.location.on_gpu() && (!is_exact || given >= 16)) {
    const check::Matrix first = check::matrix_at(mask, 0);
    for (int64_t row = 0; row < first.rows && mask.shape.product() > 0; ++row) {
      ids = ids || holds_distinct_ids(first, row, total);
    }
  }
  if (ids || !request.mask_fits(total)) {
    check::fail(operation, "allowed must pack 32 tokens into a word, so ", total, " tokens take ",
                words, " words, but it has ", given, ids ? " distinct ids" : " entries",
                "; pass token ids as allowed_ids, and one entry for each token as bool");
  }
}

}  // namespace lotcast::sampling
