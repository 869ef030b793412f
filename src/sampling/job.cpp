#include "sampling/job.h"

#include "sampling/rounds.h"

namespace lotcast::sampling {

Job::Refusal::~Refusal() {
  if (group != nullptr) {
    refuse(*group, shape);
  }
}

Job::Job(const char* operation, Context& context, const Logits& logits,
         const SampleOptions& options, bool has_nodes)
    : refusal_(options.group, logits.shape),
      call_(operation, context, options.device),
      batch_(operation, logits, options, has_nodes),
      request_(operation, options, batch_.rows(), batch_.nodes()),
      seeds_(operation, options, batch_.rows()),
      state_(context.shards) {
  if (options.allowed.present && options.allowed.shape.back() == batch_.columns() &&
      batch_.columns() > 8 && options.group == nullptr) {
    check::fail(operation, "allowed must pack 32 tokens into a word, but has an entry for each");
  }
  if (options.group == nullptr) {
    batch_.limit(call_, options.valid_vocab_size, batch_.columns());
  } else {
    batch_.hide_padding(call_, options.valid_vocab_size);
  }
}

void Job::start(const Purpose& purpose) {
  purpose_ = purpose;
  if (purpose.draws && request_.needs_noise()) {
    seeds_.draw_entropy(request_.options().entropy);
  }
  // A rank learns the number of tokens from the others, and checks ids again then.
  check_ids(request_.options().group != nullptr ? kMaxVocabSize : batch_.vocab());
  if (request_.options().group == nullptr) {
    request_.check_top_k(call_.config().max_top_k);
  }
  if (batch_.sharded()) {
    Rounds(*this).run();
  }
}

void Job::check_ids(int32_t vocab) {
  request_.set_vocab(vocab);
  if (purpose_.scored != nullptr) {
    check::require_ids(call_.operation(), "tokens", *purpose_.scored, vocab);
  }
  if (purpose_.tree != nullptr) {
    check::require_ids(call_.operation(), "drafts", purpose_.tree->tokens(), vocab);
  }
}

RowTask Job::task(const Node& at) const {
  const int top_n = purpose_.scored != nullptr ? 0 : request_.top_n(at.row);
  return {request_.plan(at.row), seeds_.noise(at.row, at.path.size), request_.mode(), top_n};
}

cpu::Edits Job::edits(const Node& at) const {
  const bool raw_only = purpose_.scored != nullptr && request_.mode() == LogprobsMode::raw;
  return raw_only ? cpu::Edits{} : request_.edits(at.row, at.node, at.path);
}

cpu::ScratchNeeds Job::scratch_needs(int64_t width) const {
  cpu::ScratchNeeds needs =
      request_.scratch_needs(width, purpose_.whole_sets || purpose_.whole_rows);
  needs.drafts = batch_.nodes() - 1;
  needs.residual = purpose_.whole_rows;
  return needs;
}

cpu::EditedRow Job::whole_row(const cpu::Worker& worker, const Node& at) const {
  const cpu::Slice slice =
      batch_.sharded() ? cpu::Slice{state_.whole_rows.data() + state_.merged[index(at)].place,
                                    batch_.dtype(), 0, batch_.vocab()}
                       : batch_.slice(at.row, at.node);
  return {worker, slice, edits(at)};
}

}  // namespace lotcast::sampling
