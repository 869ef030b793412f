// The sampling calls on a GPU: each is one kernel, after any rounds that its shards need.
#include "backend/cuda/row_launcher.h"

namespace lotcast::cuda {

void RowLauncher::prepare(int64_t top_width, Memory& memory) {
  sampling::Request& request = work_.request;
  work_.top_width = request.logprobs.gpu() != kHost ? top_width : call_.top_n;
  work_.needs = call_.scratch_needs(request.vocab, work_.top_width);
  work_.needs.residual = work_.needs.residual || request.operation == sampling::kSampleFromProbs;
  work_.logits = call_.batch.only.upto(request.vocab);
  // Seeds that are on the GPU are checked there, even in a greedy call.
  const bool unseen =
      std::max({request.seed.gpu(), request.position.gpu(), request.stream.gpu()}) != kHost;
  queue_.stage_seeds(request, needs_noise(request) || (request.draws() && unseen));
  sampling::each_array(request, [&](const arrays::Option& option, auto& array, const auto&) {
    if ((option.flags & sampling::kNoise) == 0) {
      queue_.stage(option.name, array);
    }
  });
  work_.unchecked = queue_.unchecked();
  if (call_.is_sharded()) {
    run_rounds(memory);
  }
}

void Backend::sample(const Call& call, const DrawWriter& out, Memory& memory) {
  RowLauncher rows(*gpu, call);
  rows.prepare(out.top_width(), memory);
  rows.is_merged() ? rows.launch(DrawMerged{rows.work(), out})
                   : rows.launch(Sample{rows.work(), out});
}

void Backend::sample_from_probs(const Call& call, const DrawWriter& out, Memory& memory) {
  RowLauncher rows(*gpu, call);
  rows.prepare(-1, memory);
  rows.launch(SampleFromProbs{rows.work(), out});
}

void Backend::verify(const Call& call, const DrawWriter& out, Memory& memory) {
  RowLauncher rows(*gpu, call);
  rows.prepare(out.top_width(), memory);
  if (call.request.draft_probs.present && call.request.nodes > 1) {
    rows.launch(VerifyByRejection{{rows.work(), out}});
  } else {
    rows.is_merged() ? rows.launch(DrawMerged{rows.work(), out})
                     : rows.launch(Verify{rows.work(), out});
  }
}

void Backend::score(const Call& call, const ValuesWriter<float>& out, Memory& memory) {
  RowLauncher rows(*gpu, call);
  rows.prepare(-1, memory);
  rows.is_merged() ? rows.launch(ScoreMerged{rows.work(), out})
                   : rows.launch(Score{rows.work(), out});
}

void Backend::probabilities(const Call& call, const ValuesWriter<float>& out, Memory& memory) {
  RowLauncher rows(*gpu, call);
  rows.prepare(-1, memory);
  rows.launch(KeptSet<float>{rows.work(), out, call.values_shape.back()});
}

void Backend::kept(const Call& call, const ValuesWriter<int32_t>& out, Memory& memory) {
  RowLauncher rows(*gpu, call);
  rows.prepare(-1, memory);
  rows.launch(KeptSet<int32_t>{rows.work(), out, call.values_shape.back()});
}

}  // namespace lotcast::cuda
