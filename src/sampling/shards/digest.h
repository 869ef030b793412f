// All that ranks must agree on about one row.
#pragma once

#include "arrays/digest.h"
#include "sampling/request.h"

namespace lotcast::sampling {

template <class Team>
LOTCAST_HD uint64_t row_digest(const Request& request, const Node& at) {
  const RowTask task = request.task(at);
  const Edits edits = request.edits(at);
  arrays::Digest digest;
  digest.add(task.filters.temperature, task.filters.top_k, task.filters.top_p, task.filters.min_p,
             task.top_n);
  digest.add(request.seeds.seeded() ? task.noise.seed : 0, task.noise.position, task.noise.stream);
  digest.add(edits.penalties.repetition, edits.penalties.frequency, edits.penalties.presence);
  digest.add(edits.prompt_length, edits.masked, edits.listed);
  digest.add_each<Team>(edits.mask_words(),
                        [&](int64_t i) { return edits.mask_word(static_cast<int32_t>(32 * i)); });
  const auto add_ids = [&](const Numbers& ids) {
    digest.add_each<Team>(ids.size, [&](int64_t i) { return ids.id(i); });
  };
  add_ids(edits.allowed_ids);
  add_ids(edits.bias_ids);
  add_ids(edits.history);
  add_ids(at.path);
  add_ids(arrays::numbers(request.scored, at.row));
  digest.add_each<Team>(edits.bias_ids.size, [&](int64_t i) {
    return edits.bias_ids.id(i) < 0 ? 0.0F : edits.bias_values.real(i);
  });
  return digest.value();
}

}  // namespace lotcast::sampling
