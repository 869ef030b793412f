// The rounds of a sharded call on a GPU. Summaries come first, and then either answers or logits:
// if any row may need its logits gathered, every row's are gathered.
#include "sampling/shards/rounds.h"
#include "backend/cuda/row_launcher.h"

namespace lotcast::cuda {

using sampling::Rows;
using sampling::ShardHeader;

template <class Use>
void RowLauncher::for_each_piece(const Use& use) const {
  for (size_t i = 0; i < call_.batch.pieces().size(); ++i) {
    RowWork work = work_;
    work.logits = call_.batch.pieces()[i].upto(work.request.vocab);
    work.needs.width = work.logits.end - work.logits.begin;
    work.needs.ranked = std::min(work_.top_width, work.needs.width);
    use(static_cast<int>(i % call_.batch.shards), work);
  }
}

void RowLauncher::run_rounds(Memory& memory) {
  const sampling::Rounds rounds = plan_rounds(call_, work_.top_width);
  const Group* group = call_.request.group;
  work_.request.gathers_rows = rounds.gathers;
  if (!rounds.gathers) {
    exchange_summaries(call_.tasks() * rounds.answer_words * sizeof(uint64_t));
    work_.messages.answer_words = call_.tasks() * rounds.answer_words;
    merge(call_.columns, kMaxVocabSize);
    return exchange_answers();
  }
  // Every rank's message of logits must be as wide as the widest shard. To learn that width, the
  // host waits for the other ranks' headers, unless the Sampler has it from an earlier call.
  int64_t columns = call_.columns;
  int64_t widest = group != nullptr ? memory.widest_slices[group->size()] : kMaxVocabSize;
  if (widest == 0 && queue_.is_capturing()) {
    fail(call_.name(), "these options gather whole rows, which a captured graph can do only ",
         "through a Sampler that has made such a call before");
  }
  exchange_summaries(call_.tasks() * widest * size_of(call_.batch.logits->dtype));
  if (widest == 0) {
    std::tie(columns, widest) = read_widths();
    work_.request.vocab = with_columns(call_, columns).request.vocab;
    memory.widest_slices[group->size()] = call_.columns != 0 ? widest : 0;
  }
  merge(columns, widest);
  exchange_logits(widest);
}

void RowLauncher::exchange_summaries(size_t next_bytes) {
  Group* group = call_.request.group;
  const size_t bytes = sampling::summary_bytes(call_.tasks());
  std::byte* mine = queue_.borrow(bytes * call_.batch.shards);
  for_each_piece([&](int shard, const RowWork& work) {
    ShardHeader header = header_of(call_, shard);
    header.next_bytes = next_bytes;
    launch(Summarise{work, header, reinterpret_cast<ShardHeader*>(mine + bytes * shard)},
           work.logits.count * work.request.nodes, false);
  });
  work_.messages = {group != nullptr ? group->size() : call_.batch.shards,
                    queue_.all_gather(group, mine, bytes), call_.tasks()};
  // Every rank takes shard 0's entropy, so that a call with no seed draws the same tokens on all.
  const std::byte* first_entropy = work_.messages.summaries + offsetof(ShardHeader, entropy);
  work_.request.entropy = View(first_entropy, DType::uint64, Dims()).at(queue_.location());
}

std::pair<int64_t, int64_t> RowLauncher::read_widths() {
  const int ranks = work_.messages.shards;
  std::vector<ShardHeader> headers(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    queue_.gpu().copy(&headers[rank], &work_.messages.header(rank), sizeof(ShardHeader),
                      queue_.location().stream);
  }
  return {sampling::agreed_columns(call_.name(),
                                   {ranks, reinterpret_cast<const std::byte*>(headers.data())}),
          std::ranges::max_element(headers, {}, &ShardHeader::columns)->columns};
}

void RowLauncher::merge(int64_t columns, int64_t widest) {
  work_.merged = queue_.borrow<sampling::Merged>(call_.tasks());
  // With `columns` unknown, the shards may add up to any width that holds the valid vocabulary.
  Merge kernel = {work_, queue_.borrow<sampling::Candidates>(call_.tasks()),
                  columns != 0 ? columns : call_.request.valid_vocab_size.value_or(1),
                  columns != 0 ? columns : kMaxVocabSize, widest};
  kernel.needs = {.shards = work_.messages.shards};
  launch(kernel, call_.tasks(), false);
}

void RowLauncher::exchange_answers() {
  if (const size_t words = work_.messages.answer_words; words > 0) {
    auto* mine = queue_.borrow<uint64_t>(words * call_.batch.shards);
    for_each_piece([&](int shard, const RowWork& work) {
      launch(Answer{work, mine + words * shard}, work.logits.count * work.request.nodes, false);
    });
    work_.messages.answers = queue_.all_gather(call_.request.group, mine, words);
  }
  // The last kernel reads only messages, so it needs no logits and little scratch.
  work_.logits = {.count = call_.batch.rows()};
  work_.needs = {.ranked = work_.needs.ranked};
}

void RowLauncher::exchange_logits(int64_t widest) {
  const DType dtype = call_.batch.logits->dtype;
  const int32_t vocab = work_.request.vocab;
  const int64_t nodes = work_.request.nodes;
  const sampling::FlatNodes flat = work_.request.flat();
  const int64_t column_bytes = call_.tasks() * size_of(dtype);
  const int64_t stride = (vocab + 7) / 8 * 8;  // Keeps each row aligned.
  std::byte* whole = queue_.borrow(column_bytes * stride);
  const auto rows_at = [&](const std::byte* data, int64_t step, int64_t end) {
    return Rows{reinterpret_cast<const char*>(data),
                dtype,
                nodes * step,
                step,
                0,
                call_.batch.rows(),
                0,
                static_cast<int32_t>(end)};
  };
  const auto copy = [&](const CopySlices& kernel) {
    queue_.launch(kernel, launch_ctas(queue_.properties(), kernel.from.count * nodes, 0));
  };
  if (Group* group = call_.request.group) {
    std::byte* mine = queue_.borrow(column_bytes * widest);
    const Rows& own = call_.batch.only;
    copy({own.upto(std::min<int32_t>(vocab, own.begin + widest)), flat, nullptr, mine, widest,
          own.begin, vocab});
    const std::byte* all = queue_.all_gather(group, mine, column_bytes * widest);
    for (int rank = 0; rank < group->size(); ++rank) {
      copy({rows_at(all + rank * column_bytes * widest, widest, widest), flat,
            &work_.messages.header(rank), whole, stride, 0, vocab});
    }
  } else {
    for (const Rows& piece : call_.batch.pieces()) {
      copy({piece.upto(vocab), flat, nullptr, whole, stride, 0, vocab});
    }
  }
  work_.logits = rows_at(whole, stride, vocab);
  work_.needs = call_.scratch_needs(vocab, work_.top_width);
}

}  // namespace lotcast::cuda
