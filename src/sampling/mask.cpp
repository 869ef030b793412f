// Checks a mask's type and size, and catches ids passed as a mask or a mask passed as ids.
#include "sampling/mask.h"

#include <set>

namespace lotcast::sampling {
namespace {

// Whether a row looks like a list of at least `fewest` token ids, mostly distinct, and then any
// padding. A real mask soon has a word that is no valid id, or a run of equal words.
bool holds_ids(const arrays::Matrix& words, int64_t row, int64_t vocab, int64_t fewest) {
  const Numbers entries = arrays::numbers(words, row);
  int64_t size = 0;
  for (int repeats = 0; size < words.columns && entries.id(size) != -1; ++size) {
    const int32_t word = entries.id(size);
    repeats += size > 0 && word == entries.id(size - 1) ? 1 : 0;
    if (word < 0 || word >= vocab || repeats > 8) {
      return false;
    }
  }
  if (size < fewest) {
    return false;
  }
  std::set<int64_t> distinct;
  for (int64_t i = 0; i < words.columns; ++i) {
    if (i < size) {
      distinct.insert(entries.id(i));
    } else if (entries.id(i) != -1) {
      return false;
    }
  }
  return std::ssize(distinct) >= std::max(fewest, size / 2);
}

// Whether every entry of the first list is 0 or 1.
bool holds_flags(const arrays::Matrix& lists) {
  int64_t i = 0;
  while (i < lists.columns && static_cast<uint64_t>(lists.integer(0, i)) <= 1) {
    ++i;
  }
  return i == lists.columns;
}

}  // namespace

void check_allowed_ids(const Call& call) {
  const View& ids = call.request.allowed_ids;
  if (ids.present && !ids.location.on_gpu() && call.columns > 8 &&
      ids.shape.back() == call.columns && ids.shape.product() > 0 &&
      holds_flags(arrays::matrix_at(ids, 0))) {
    fail(call.name(), "allowed_ids must hold token ids, but has a 0 or 1 for each token; ",
         "convert that to bool, and pass it as allowed");
  }
}

void check_mask(const Call& call) {
  const char* operation = call.name();
  const Request& request = call.request;
  const View& mask = request.allowed;
  if (mask.dtype != DType::int32 && mask.dtype != DType::uint32 && mask.dtype != DType::boolean) {
    fail<TypeError>(operation, "allowed must be bool, or int32 words of 32 tokens each, ",
                    "but is ", mask.dtype, "; pass token ids as allowed_ids");
  }
  View as_numbers = mask;  // require_lists refuses bool, which only a mask may be.
  as_numbers.dtype = DType::int32;
  require_node_lists(call, "allowed", as_numbers);
  arrays::require_adjacent_columns(operation, "allowed", mask);
  const int64_t total = call.columns;
  if (total == 0) {
    return;
  }
  const int64_t given = mask.shape.back();
  const int64_t words = (total + 31) / 32;
  if (mask.dtype == DType::boolean) {
    if (!request.mask_fits(total)) {
      fail(operation, "allowed must have a bool for each of ", total, " tokens, but has ", given);
    }
    return;
  }
  // A few words may look like ids by chance, so a mask of the exact size needs 16 to be refused.
  const bool is_exact = given == words || given == (request.vocab + 31) / 32;
  bool ids = false;
  if (!mask.location.on_gpu()) {
    const arrays::Matrix first = arrays::matrix_at(mask, 0);
    for (int64_t row = 0; row < first.rows && mask.shape.product() > 0; ++row) {
      ids = ids || holds_ids(first, row, total, is_exact ? 16 : std::min<int64_t>(given, 16));
    }
  }
  if (ids || !request.mask_fits(total)) {
    fail(operation, "allowed must pack 32 tokens into a word, so ", total, " tokens take ", words,
         " words, but it has ", given, ids ? " that look like ids" : " entries",
         "; convert one entry for each token to bool, or pass token ids as allowed_ids");
  }
}

}  // namespace lotcast::sampling
