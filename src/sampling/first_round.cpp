// The first round: summaries, and the check that all ranks were asked the same thing.
#include <algorithm>
#include <cstring>

#include "mesh/digest.h"
#include "sampling/rounds.h"

namespace lotcast {
namespace {

size_t message_bytes(int64_t tasks) {
  return sizeof(sampling::PartHeader) + static_cast<size_t>(tasks) * sizeof(select::Summary);
}

void add_ids(mesh::Digest& digest, const cpu::Numbers& ids) {
  for (int64_t i = 0; i < ids.size; ++i) {
    digest.add(ids.id(i));
  }
}

}  // namespace

void refuse(Group& group, const Dims& logits) noexcept {
  try {
    sampling::check_shape("refuse", "logits", check::appended(check::leading(logits), 1),
                          logits.count == 3);
    mesh::Exchange exchange;
    exchange.open(&group, 1, message_bytes(check::leading(logits).product()));
    exchange.outgoing<sampling::PartHeader>(0)->refused = 1;
    exchange.run();
  } catch (...) {
    // The error that led here is the one to report.
  }
}

namespace sampling {

void Rounds::send_summaries() {
  state_.summaries.open(group_, batch_.local_parts(), message_bytes(tasks_));
  for (int part = 0; part < batch_.local_parts(); ++part) {
    *state_.summaries.outgoing<PartHeader>(part) = {
        call_digest(), job_.seeds_.entropy(), batch_.first_id(part), batch_.width(part), 0, 0};
  }
  for_each_node(batch_.columns(), false, [&](const cpu::Worker& worker, const Node& at) {
    for (int part = 0; part < batch_.local_parts(); ++part) {
      summarise(worker, at, part);
    }
  });
  job_.refusal_.group = nullptr;
  state_.summaries.run();
  state_.parts.resize(group_ != nullptr ? group_->size() : batch_.local_parts());
  for (int part = 0; part < std::ssize(state_.parts); ++part) {
    state_.parts[part] = *state_.summaries.incoming<PartHeader>(part);
  }
}

void Rounds::summarise(const cpu::Worker& worker, const Node& at, int local_part) {
  auto* first = state_.summaries.outgoing<PartHeader>(local_part) + 1;
  select::Summary& summary = reinterpret_cast<select::Summary*>(first)[job_.index(at)];
  summary.request = group_ != nullptr ? row_digest(at) : 0;
  const cpu::Slice slice = batch_.slice(at.row, at.node, local_part);
  if (slice.begin >= slice.end || job_.purpose_.whole_rows) {
    return;
  }
  const RowTask task = job_.task(at);
  cpu::EditedRow row(worker, slice, job_.edits(at));
  summary.status = row.status();
  if (row.status() == Status::ok) {
    select::summarise(row, task.plan, job_.purpose_.draws ? &task.noise : nullptr, summary);
  }
  if (task.top_n >= 0 && task.mode == LogprobsMode::raw) {
    summary.raw_best = row.reported(task.mode).best();
    std::transform(summary.keys, summary.keys + summary.size, summary.raw, [&](rules::Key key) {
      return slice.at(static_cast<int32_t>(rules::id_of(key)));
    });
  }
}

uint64_t Rounds::call_digest() const {
  const SampleOptions& options = job_.request_.options();
  const SamplerConfig& config = job_.call_.config();
  return mesh::Digest()
      .add_bytes(operation_, std::strlen(operation_))
      .add(batch_.rows(), batch_.nodes(), batch_.dtype(), options.logprobs_mode, options.bad_token)
      .add(options.filter_order, job_.seeds_.seeded(), job_.purpose_.whole_rows)
      .add(options.valid_vocab_size.value_or(config.valid_vocab_size.value_or(0)))
      .add(config.vocab_size, config.max_top_k.value_or(0), config.max_batch_size)
      .value();
}

uint64_t Rounds::row_digest(const Node& at) const {
  const RowTask task = job_.task(at);
  const cpu::Edits edits = job_.edits(at);
  mesh::Digest digest;
  digest.add(task.plan.temperature, task.plan.top_k, task.plan.top_p, task.plan.min_p, task.top_n);
  digest.add(job_.seeds_.seeded() ? task.noise.seed : 0, task.noise.position, task.noise.stream);
  digest.add(edits.penalties.repetition, edits.penalties.frequency, edits.penalties.presence);
  digest.add(edits.prompt_length, edits.masked).add_bytes(edits.allowed, 4 * edits.allowed_words);
  for (const cpu::Numbers& ids : {edits.bias_ids, edits.history, at.path, job_.scored(at.row)}) {
    add_ids(digest.add(ids.size), ids);
  }
  for (int64_t i = 0; i < edits.bias_ids.size; ++i) {
    digest.add(edits.bias_ids.id(i) < 0 ? 0.0F : edits.bias_values.real(i));
  }
  return digest.value();
}

void Rounds::check_agreement() {
  const std::vector<PartHeader>& parts = state_.parts;
  const int size = static_cast<int>(parts.size());
  for (int rank = 0; rank < size; ++rank) {
    if (parts[rank].refused != 0) {
      check::fail(operation_, "rank ", rank, " was given a bad argument; its own error names it");
    }
  }
  for (int rank = 1; rank < size; ++rank) {
    if (parts[rank].request != parts[0].request) {
      check::fail(operation_, "ranks 0 and ", rank, " disagree on the call, the logits' type, ",
                  "whether there is a seed, or an option of the whole batch");
    }
    for (int64_t task = 0; task < tasks_; ++task) {
      if (state_.summary(rank, task).request != state_.summary(0, task).request) {
        check::fail(operation_, "ranks 0 and ", rank, " disagree on the seed, position, ",
                    "parameters or ids of row ", task / batch_.nodes());
      }
    }
  }
  int64_t total = 0;
  for (const PartHeader& part : parts) {
    total += part.columns;
  }
  // With the widths' sum as the end, there is no gap unless a slice passes it or meets another.
  for (int rank = 0; rank < size; ++rank) {
    const PartHeader& a = parts[rank];
    for (int other = 0; other < rank && a.columns > 0; ++other) {
      const PartHeader& b = parts[other];
      if (b.columns > 0 && a.begin < b.begin + b.columns && b.begin < a.begin + a.columns) {
        check::fail(operation_, "the slices of ranks ", other, " and ", rank, " overlap at id ",
                    std::max(a.begin, b.begin), "; check vocab_offset");
      }
    }
    if (a.columns > 0 && a.begin + a.columns > total) {
      check::fail(operation_, "the ranks' slices leave a gap: they hold ", total, " ids, but rank ",
                  rank, "'s ends at ", a.begin + a.columns, "; check vocab_offset");
    }
  }
  batch_.limit(job_.call_, job_.request_.options().valid_vocab_size, total);
  job_.check_ids(batch_.vocab());
  job_.request_.check_top_k(job_.call_.config().max_top_k);
  job_.seeds_.draw_entropy(parts[0].entropy);
}

}  // namespace sampling
}  // namespace lotcast
