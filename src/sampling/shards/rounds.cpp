// Bounds the later rounds of a sharded call, and checks that the ranks agree about the call.
#include "sampling/shards/rounds.h"

#include "arrays/digest.h"

namespace lotcast::sampling {
namespace {

// The most words that MergedRow::for_each_question can ask for.
size_t most_words(const Pending& pending, int64_t most_top, int64_t scored) {
  const size_t front = pending.open_p || pending.open_k ? kSummaryLimit : 1;
  const size_t logprobs = most_top >= 0 ? 1 + most_top + front : 0;
  return (pending.open_p ? front : 0) + (pending.open_k ? front : 0) + logprobs + scored;
}

}  // namespace

// A row's needs grow with its top-k, and otherwise depend on whether top-k and top-p are on and its
// kept set is needed. This takes the worst over the combinations that the options allow. An option
// on a GPU cannot be read, so it may have any value.
Rounds plan_rounds(const Call& call, int64_t most_top) {
  const Request& request = call.request;
  most_top = std::max<int64_t>(most_top, request.scores() ? 0 : -1);
  const auto is_off = [&](float k) { return k < 1 || k >= static_cast<float>(request.vocab); };
  const bool may_be_off = !request.top_k.present() || arrays::may_have(request.top_k, is_off);
  const auto longest = static_cast<int32_t>(longest_top_k(request));
  const bool nucleus = arrays::may_have(request.top_p, [](float p) { return p < 1; });
  Rounds rounds = {.gathers = request.gathers_rows};
  for (const int32_t top_k : {may_be_off ? 0 : longest, longest}) {
    for (const float top_p : {1.0F, nucleus ? 0.5F : 1.0F}) {
      for (const bool needs_kept_set : {false, request.reports_kept_set(most_top)}) {
        const Filters filters = {.top_k = top_k, .top_p = top_p, .order = request.filter_order};
        const Pending pending = pending_for(filters, request.draws(), needs_kept_set);
        const size_t words = most_words(pending, most_top, request.scored(0).size);
        rounds = {std::max(rounds.answer_words, words), rounds.gathers || pending.gathers};
      }
    }
  }
  return rounds;
}

ShardHeader header_of(const Call& call, int shard) {
  const Request& request = call.request;
  arrays::Digest digest;
  digest.add(request.operation, call.batch.rows(), request.nodes, call.batch.logits->dtype);
  digest.add(request.seed.present(), request.gathers_rows, width_of(request.draft_probs, 0));
  digest.add(call.config->vocab_size, request.max_top_k, call.config->max_batch_size);
  each_option(request, [&]<class Kind>(const Option&, const auto& field, const Kind&) {
    if constexpr (std::is_base_of_v<Setting, Kind>) {
      digest.add(plain_value(field));
    }
  });
  const Rows& piece = call.batch.pieces()[shard];
  return {digest.value(), 0, piece.begin, piece.end - piece.begin, 0};
}

int64_t agreed_columns(const char* operation, const Messages& messages) {
  for (int rank = 0; rank < messages.shards; ++rank) {
    arrays::require_not_refused(operation, rank, messages.header(rank).digest);
  }
  const int64_t total = messages.total_columns();
  for (int rank = 0; rank < messages.shards; ++rank) {
    const ShardHeader& shard = messages.header(rank);
    if (shard.digest != messages.header(0).digest) {
      fail(operation, "ranks 0 and ", rank, " disagree on the call, the logits' type, ",
           "whether there is a seed, or an option of the whole batch");
    }
    if (const int other = messages.meets(rank); other >= 0) {
      fail(operation, "the slices of ranks ", other, " and ", rank, " overlap at id ",
           std::max(shard.begin, messages.header(other).begin), "; check vocab_offset");
    }
    if (messages.passes(rank, total)) {
      fail(operation, "the ranks' slices leave a gap: they hold ", total, " ids, but rank ", rank,
           "'s ends at ", shard.begin + shard.columns, "; check vocab_offset");
    }
  }
  return total;
}

}  // namespace lotcast::sampling
