// probabilities and kept: the calls that write out a whole kept set.
#include "backend/cpu/cpu_job.h"
#include "backend/cuda/gpu_job.h"

namespace lotcast {
namespace {

template <class T>
void write_rows(sampling::Job& job, const ValuesView& out) {
  if (job.batch.sharded()) {
    fail(job.operation(), "logits must be whole rows, but are sharded");
  }
  const Dims batch = arrays::leading(job.batch.shape());
  const int64_t width = sampling::values_for<T>(job.batch.columns());
  const sampling::ValuesWriter<T> writer(job.operation(), batch, arrays::appended(batch, width),
                                         out, job.gpu());
  arrays::require_adjacent_columns(job.operation(), "out", out.values);
  job.start({.whole_sets = true}, sampling::outputs_of(job.operation(), out));
  if (job.gpu() == kHost) {
    sampling::CpuJob cpu(job);
    cpu.for_each_row([&](const cpu::Worker& worker, int64_t index) {
      cpu::EditedRow row = cpu.whole_row(worker, {index});
      write_kept_set(row, job.request.filters(index), job.batch.vocab(), width, writer,
                     sampling::SoloCell{index});
    });
  } else if (job.tasks() > 0) {
    sampling::GpuJob gpu(job, -1);
    gpu.launch(cuda::KeptSet<T>{gpu.work(), writer, width});
  }
}

}  // namespace

void Sampler::probabilities(const Logits& logits, const SampleOptions& options,
                            const ValuesView& out) {
  sampling::Job job("probabilities", *context_, logits, options, false);
  write_rows<float>(job, out);
}

void Sampler::kept(const Logits& logits, const SampleOptions& options, const ValuesView& out) {
  sampling::Job job("kept", *context_, logits, options, false);
  write_rows<int32_t>(job, out);
}

}  // namespace lotcast
