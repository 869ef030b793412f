#include "backend/cuda/gpu_job.h"

#include "backend/cpu/rounds.h"
#include "sampling/shards/steps.h"

namespace lotcast::sampling {

GpuJob::GpuJob(Job& job, int64_t top_width)
    : job_(job),
      group_(job.options.group),
      queue_(job.operation(), job.call.gpu(job.gpu()), job.batch.location().stream),
      work_{job.request} {
  sampling::Request& request = work_.request;
  if (group_ != nullptr && job.call.config().vocab_size != 0) {
    job.set_total_columns(job.call.config().vocab_size);
  } else if (group_ != nullptr) {
    job.request.vocab = job.batch.vocab();  // Only a bound, from valid_vocab_size.
    check_ids(job.operation(), job.request);
  }
  request.vocab = job.request.vocab;
  if (request.logprobs.gpu() != kHost) {
    job.top_n = top_width;
  }
  work_.top_width = job.top_n;
  work_.needs = job.scratch_needs(job.batch.vocab());
  work_.needs.ranked = std::min(work_.needs.ranked, work_.needs.width);
  work_.logits = job.batch.whole();
  queue_.stage(request.seeds,
               request.purpose.draws && (needs_noise(request) || request.seeds.on_gpu()));
  request.each_array([&](const char* name, auto& array) { queue_.stage(name, array); });
  work_.unchecked = queue_.unchecked();
  if (!job.batch.sharded()) {
    return;
  }
  const Open open = find_filters();
  const int64_t top_n = request.purpose.scores ? 0 : job.top_n;
  request.purpose.whole_rows = request.purpose.whole_rows || open.needs_cut;
  merged_ = !request.purpose.whole_rows;
  send_summaries();
  if (merged_) {
    const bool draws = request.purpose.draws;
    work_.messages.answer_words =
        job.tasks() * sampling::most_words(draws && open.open_p, draws && open.long_k, top_n,
                                           request.scored.columns);
  }
  const int64_t widest = merged_ || group_ == nullptr ? kMaxVocabSize : learn_widest_slice();
  merge(widest);
  merged_ ? send_answers() : gather_rows(widest);
}

GpuJob::Open GpuJob::find_filters() const {
  const sampling::Request& request = job_.request;
  const bool follows_k = sampling::Filters{.order = request.order}.top_p_follows_top_k();
  const bool top_p = arrays::may_have(request.top_p, [](float p) { return p < 1; });
  const bool long_k = may_pass_list(request, sampling::kSummaryLimit);
  const bool no_k = !request.top_k.present() || arrays::may_have(request.top_k, [&](float k) {
    return k < 1 || k >= static_cast<float>(request.vocab);
  });
  const bool open_p = top_p && (no_k || long_k || !follows_k);
  const bool kept_set =
      request.mode == LogprobsMode::processed && (request.purpose.scores || job_.top_n >= 0);
  return {long_k, open_p,
          kept_set ? open_p || long_k : request.purpose.draws && long_k && top_p && follows_k};
}

const std::byte* GpuJob::exchange(const std::byte* mine, size_t bytes) {
  if (group_ == nullptr) {
    return mine;
  }
  const size_t total = bytes * group_->size();
  std::byte* all = queue_.borrow(total);
  group_->all_gather_on_gpu({mine, bytes}, {all, total}, queue_.location());
  return all;
}

cuda::RowWork GpuJob::on_piece(const cuda::Rows& piece) const {
  cuda::RowWork work = work_;
  work.logits = piece;
  work.needs.width = piece.end - piece.begin;
  work.needs.ranked = std::min(work_.top_width, work.needs.width);
  return work;
}

void GpuJob::send_summaries() {
  const Batch& batch = job_.batch;
  const size_t bytes = sampling::summary_bytes(job_.tasks());
  std::byte* mine = queue_.borrow(bytes * batch.local_shards());
  batch.for_each_piece([&](int shard, const cuda::Rows& piece) {
    auto* message = reinterpret_cast<sampling::ShardHeader*>(mine + bytes * shard);
    launch_rows(queue_,
                cuda::Summarise{on_piece(piece), job_.header(shard), message, group_ != nullptr},
                piece.count * batch.nodes(), false);
  });
  work_.messages = {group_ != nullptr ? group_->size() : batch.local_shards(),
                    exchange(mine, bytes), job_.tasks()};
  const std::byte* first_entropy =
      work_.messages.summaries + offsetof(sampling::ShardHeader, entropy);
  work_.request.seeds.entropy = View(first_entropy, DType::uint64, Dims()).at(queue_.location());
}

void GpuJob::merge(int64_t widest) {
  work_.merged = queue_.borrow<sampling::Merged>(job_.tasks());
  const int64_t known = job_.batch.total_columns();
  const int64_t least = known != 0 ? known : job_.options.valid_vocab_size.value_or(1);
  cuda::Merge kernel = {work_, queue_.borrow<sampling::Candidates>(job_.tasks()), least,
                        known != 0 ? known : kMaxVocabSize, widest};
  kernel.needs = {.shards = work_.messages.shards};
  launch_rows(queue_, kernel, job_.tasks(), false);
}

void GpuJob::send_answers() {
  const Batch& batch = job_.batch;
  if (const size_t words = work_.messages.answer_words; words > 0) {
    auto* mine = queue_.borrow<uint64_t>(words * batch.local_shards());
    batch.for_each_piece([&](int shard, const cuda::Rows& piece) {
      launch_rows(queue_, cuda::Answer{on_piece(piece), mine + words * shard},
                  piece.count * batch.nodes(), false);
    });
    work_.messages.answers = reinterpret_cast<const uint64_t*>(
        exchange(reinterpret_cast<std::byte*>(mine), words * sizeof(uint64_t)));
  }
  work_.logits = {.count = batch.rows()};
  work_.needs = {.ranked = work_.needs.ranked};
}

// Only the other ranks know theirs, so this waits, unless a Sampler has done that before. The ranks
// all decide alike here, since one that threw alone would leave the rest waiting.
int64_t GpuJob::learn_widest_slice() {
  const char* operation = job_.operation();
  const int ranks = group_->size();
  std::map<int, int64_t>& known = job_.shards.widest_slices;
  if (const auto found = known.find(ranks); found != known.end()) {
    return found->second;
  }
  if (queue_.is_capturing()) {
    fail(operation, "these options gather whole rows, which a captured graph can do only ",
         "through a Sampler that has made such a call before");
  }
  std::vector<sampling::ShardHeader> headers(ranks);
  int64_t widest = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    queue_.gpu().copy(&headers[rank], &work_.messages.header(rank), sizeof headers[rank],
                      queue_.location().stream);
    widest = std::max<int64_t>(widest, headers[rank].columns);
  }
  job_.set_total_columns(
      checked_columns(operation, {ranks, reinterpret_cast<const std::byte*>(headers.data())}));
  if (job_.call.config().vocab_size != 0) {
    known[ranks] = widest;
  }
  return widest;
}

void GpuJob::gather_rows(int64_t widest) {
  const Batch& batch = job_.batch;
  const int32_t vocab = work_.request.vocab = batch.vocab();
  const int64_t nodes = batch.nodes();
  const int64_t row_bytes = job_.tasks() * size_of(batch.dtype());
  const int64_t stride = (vocab + 7) / 8 * 8;  // Keeps each row aligned.
  std::byte* whole = queue_.borrow(row_bytes * stride);
  const auto rows_at = [&](const std::byte* data, int64_t step, int64_t end) {
    return cuda::Rows{reinterpret_cast<const char*>(data),
                      batch.dtype(),
                      nodes * step,
                      step,
                      0,
                      batch.rows(),
                      0,
                      static_cast<int32_t>(end)};
  };
  const auto copy = [&](const cuda::CopySlices& kernel) {
    queue_.launch(kernel, cuda::launch_rows(queue_.properties(), kernel.from.count * nodes,
                                            kernel.from.end - kernel.from.begin, 0, false));
  };
  if (group_ == nullptr) {
    batch.for_each_piece([&](int, const cuda::Rows& piece) {
      copy({piece, nodes, nullptr, whole, stride, 0, vocab});
    });
  } else {
    std::byte* mine = queue_.borrow(row_bytes * widest);
    cuda::Rows slices = batch.whole();
    slices.end = static_cast<int32_t>(std::min<int64_t>(slices.end, slices.begin + widest));
    copy({slices, nodes, nullptr, mine, widest, batch.first_id(0), vocab});
    const std::byte* all = exchange(mine, row_bytes * widest);
    for (int rank = 0; rank < group_->size(); ++rank) {
      copy({rows_at(all + rank * row_bytes * widest, widest, widest), nodes,
            &work_.messages.header(rank), whole, stride, 0, vocab});
    }
  }
  work_.logits = rows_at(whole, stride, vocab);
  work_.needs.width = vocab;
  work_.needs.ranked = std::min<int64_t>(work_.needs.ranked, vocab);
}

}  // namespace lotcast::sampling
