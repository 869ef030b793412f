// The sampling calls on a GPU: each is one kernel, after any rounds that its shards need.
#include "backend/cuda/row_launcher.h"

namespace lotcast::cuda {

static uint64_t unchecked_lists(const sampling::Request& request) {
  uint64_t rows = 0;
  int row = 0;
  each_option(request, [&]<class Kind>(const arrays::Option&, const auto& field, const Kind& kind) {
    bool unchecked = false;
    if constexpr (std::is_same_v<Kind, sampling::History>) {
      unchecked = field.present && !request.host_reads(field, kind);
    } else if constexpr (std::is_same_v<Kind, sampling::Amounts>) {
      unchecked = field.ids.location.on_gpu() || field.values.location.on_gpu();
    } else if constexpr (std::is_same_v<Kind, sampling::Ids>) {
      unchecked = field.location.on_gpu();
    } else if constexpr (std::is_same_v<Kind, sampling::Probs>) {
      unchecked = field.present && request.drafts.location.on_gpu();
    } else if constexpr (std::is_same_v<Kind, sampling::Parents> ||
                         std::is_same_v<Kind, sampling::Offsets>) {
      // These are judged together with the drafts.
      unchecked = field.location.on_gpu() || request.drafts.location.on_gpu();
    }
    rows |= uint64_t{unchecked} << row++;
  });
  return rows;
}

void RowLauncher::prepare(int64_t top_width, Memory& memory) {
  sampling::Request& request = work_.request;
  // The host cannot read a `logprobs` that is on the GPU, so the output's width bounds it.
  work_.top_width = request.logprobs.gpu() != kHost ? top_width : call_.top_n;
  work_.needs = call_.scratch_needs(request.vocab, work_.top_width);
  work_.needs.residual = work_.needs.residual || request.operation == sampling::kSampleFromProbs;
  work_.logits = call_.batch.only.upto(request.vocab);
  work_.unchecked = unchecked_lists(request);
  // Seeds that are on the GPU are checked there, even in a greedy call.
  const bool unseen = std::max({request.seed.gpu(), request.position.gpu(), request.stream.gpu(),
                                request.seeded.gpu()}) != kHost;
  queue_.stage_seeds(request, needs_noise(request) || (request.draws() && unseen));
  sampling::each_array(request, [&](const arrays::Option& option, auto& array, const auto&) {
    if ((option.flags & sampling::kNoise) == 0) {
      queue_.stage(option.name, array);
    }
  });
  if (call_.is_sharded()) {
    run_rounds(memory);
  }
}

void Backend::run(const Call& call, const DrawWriter& out, Memory& memory) {
  RowLauncher rows(*gpu, call);
  rows.prepare(out.top_width(), memory);
  if (rows.is_merged()) {
    rows.finish<DrawMerged>(out);
  } else if (call.request.draft_probs.present) {
    rows.finish<VerifyByRejection>(out);
  } else if (call.request.operation == sampling::kVerify) {
    rows.finish<Verify>(out);
  } else {
    call.request.operation == sampling::kSampleFromProbs ? rows.finish<SampleFromProbs>(out)
                                                         : rows.finish<Sample>(out);
  }
}

void Backend::run(const Call& call, const ValuesWriter<float>& out, Memory& memory) {
  RowLauncher rows(*gpu, call);
  rows.prepare(-1, memory);
  if (call.request.scores()) {
    rows.is_merged() ? rows.finish<ScoreMerged>(out) : rows.finish<Score>(out);
  } else {
    rows.finish<KeptSet<float>>(out);
  }
}

void Backend::run(const Call& call, const ValuesWriter<int32_t>& out, Memory& memory) {
  RowLauncher rows(*gpu, call);
  rows.prepare(-1, memory);
  rows.finish<KeptSet<int32_t>>(out);
}

}  // namespace lotcast::cuda
