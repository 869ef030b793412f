// probabilities and kept: the calls that write out a whole kept set.
#include <algorithm>

#include "sampling/job.h"

namespace lotcast {
namespace {

// Calls write(row, plan, sieve, to) for each good row, to fill the values of the tokens that exist.
// Those of padding are 0, and a bad row is all `bad`.
template <class T, class Write>
void write_rows(sampling::Job& job, const ValuesView& out, int tokens_per_value, T bad,
                const Write& write) {
  const char* operation = job.call().operation();
  if (job.batch().sharded()) {
    check::fail(operation, "logits must be whole rows, but are sharded");
  }
  const Dims batch = check::leading(job.batch().shape());
  const int64_t width = (job.batch().columns() + tokens_per_value - 1) / tokens_per_value;
  const int64_t filled = (job.batch().vocab() + tokens_per_value - 1) / tokens_per_value;
  const check::Output<T> values(operation, "out", out.values, check::appended(batch, width),
                                batch.count);
  check::require_adjacent_columns(operation, "out", out.values);
  const check::Output<Status> status(operation, "out.status", out.status, batch, batch.count);
  job.start({.whole_sets = true});
  job.for_each_row([&](const cpu::Worker& worker, int64_t index) {
    cpu::EditedRow row = job.whole_row(worker, {index});
    T* to = &values(index);
    status(index) = row.status();
    if (row.status() != Status::ok) {
      std::fill_n(to, width, bad);
      return;
    }
    const select::Plan plan = job.plan(index);
    write(row, plan, select::settled_sieve(row, plan), to);
    std::fill(to + filled, to + width, T{0});
  });
}

}  // namespace

void Sampler::probabilities(const Logits& logits, const SampleOptions& options,
                            const ValuesView& out) {
  sampling::Job job("probabilities", *context_, logits, options, false);
  write_rows(job, out, 1, std::numeric_limits<float>::quiet_NaN(),
             [](cpu::Row& row, const select::Plan& plan, const select::Sieve& sieve, float* to) {
               const auto kept = select::distribution(row, LogprobsMode::processed, plan, sieve);
               row.write_probabilities(kept.scale, kept.floor, kept.share(), to);
             });
}

void Sampler::kept(const Logits& logits, const SampleOptions& options, const ValuesView& out) {
  sampling::Job job("kept", *context_, logits, options, false);
  write_rows(job, out, 32, int32_t{0},
             [](cpu::Row& row, const select::Plan&, const select::Sieve& sieve, int32_t* to) {
               row.write_kept(sieve.floor, reinterpret_cast<uint32_t*>(to));
             });
}

}  // namespace lotcast
