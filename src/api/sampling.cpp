// Checks a sampling call's outputs and hands it to a back end, or tells a group that it has failed.
#include "api/sampling.h"

#include "arrays/overlap.h"
#include "parallel/float_mode.h"
#include "sampling/shards/messages.h"

namespace lotcast {
namespace api {
namespace {

using sampling::Call;

// Throws if an output overlaps an input. With `in_place`, an output may be exactly the same array
// as the logits or the mask.
void require_inputs_apart(const Call& call, const arrays::Outputs& outputs, bool in_place) {
  const auto replaceable = [&](const char* name, const View& input) {
    in_place ? outputs.require_apart_or_same(name, input) : outputs.require_apart(name, input);
  };
  const Logits& logits = *call.batch.logits;
  if (logits.pieces.empty()) {
    replaceable(sampling::input_of(call.request.operation), logits);
  }
  for (const Logits::Piece& piece : logits.pieces) {
    replaceable("logits", piece.view);
  }
  sampling::each_array(
      call.request, [&]<class Kind>(const arrays::Option& option, const auto& input, const Kind&) {
        if constexpr (std::is_same_v<Kind, sampling::Mask>) {
          replaceable(option.name, input);
        } else {
          outputs.require_apart(option.name, input);
        }
      });
}

template <class Writer>
void dispatch(SamplerState& sampler, const Call& call, const Writer& out,
              const arrays::Outputs& outputs) {
  // `probabilities` and `kept` write a row after their last read of it, so they may work in place.
  require_inputs_apart(call, outputs, !call.request.draws() && !call.request.scores());
  if (const std::span<std::byte> bytes = sampler.config.buffer; !bytes.empty()) {
    const MutableView buffer(bytes.data(), DType::boolean, {std::ssize(bytes)});
    outputs.require_apart("the Sampler's buffer", buffer);
    require_inputs_apart(call, {call.name(), {{"the Sampler's buffer", buffer}}}, false);
  }
  const std::lock_guard turn(sampler.turn());
  backend::State& device = call.request.device != nullptr ? *call.request.device->state()
                           : sampler.device               ? *sampler.device
                                                          : *default_device().state();
  const auto held = device.hold(call.name());
  // Ranks on the host compare their calls even when those have no rows.
  if (call.tasks() == 0 && (call.request.group == nullptr || call.location().on_gpu())) {
    return;
  }
  const parallel::IeeeMode mode;
  device.at(call.name(), call.location()).run(call, out, sampler.memory);
}

template <class T>
void write_values(SamplerState& sampler, const Call& call, const ValuesView& out) {
  const sampling::ValuesWriter<T> writer(call.name(), arrays::leading(call.batch.shape()),
                                         call.values_shape, out, call.location().gpu);
  if (!call.request.scores()) {
    arrays::require_adjacent_columns(call.name(), "out", out.values);
  }
  dispatch(sampler, call, writer, {call.name(), {{"out", out.values}, {"out.status", out.status}}});
}

}  // namespace

void run(SamplerState& sampler, const Call& call, const DrawView& out) {
  const sampling::DrawWriter writer(call.name(), call.draw_shape(), out, call.request.bad_token,
                                    call.location().gpu);
  // clang-format off
  dispatch(sampler, call, writer, {call.name(), {
      {"out.tokens", out.tokens}, {"out.status", out.status},
      {"out.logprobs", out.logprobs}, {"out.ranks", out.ranks},
      {"out.top_tokens", out.top_tokens}, {"out.top_logprobs", out.top_logprobs},
      {"out.accepted", out.accepted}, {"out.nodes", out.nodes}}});
  // clang-format on
}

void run(SamplerState& sampler, const Call& call, const ValuesView& out) {
  call.request.operation == sampling::kKept ? write_values<int32_t>(sampler, call, out)
                                            : write_values<float>(sampler, call, out);
}

}  // namespace api

void refuse(Group& group, const Dims& logits, Location where) noexcept {
  try {
    const Dims rows = arrays::leading(logits);
    sampling::check_shape("refuse", "logits", arrays::appended(rows, 1), logits.count == 3);
    if (rows.product() == 0 && where.on_gpu()) {
      return;  // With no rows on a GPU, the other ranks skip the all-gather too.
    }
    backend::Backend& backend = backend::default_at("refuse", where);
    const auto heard = backend.gather_zeros(group, sampling::summary_bytes(rows.product()), where);
    const sampling::Messages messages = {heard.empty() ? 0 : group.size(), heard.data(),
                                         rows.product()};
    // Ranks on a GPU may have queued a second all-gather without waiting to read the first. Their
    // headers give its size, so that this rank can join that one too.
    uint64_t next_bytes = 0;
    for (int rank = 0; rank < messages.shards; ++rank) {
      next_bytes = std::max(next_bytes, messages.header(rank).next_bytes);
    }
    if (next_bytes > 0) {
      backend.gather_zeros(group, next_bytes, where);
    }
  } catch (...) {
    // The caller reports the error that made it refuse, which a second error must not hide.
  }
}

}  // namespace lotcast
