// Checks a sampling call's arguments, and works out what its rows will need.
#include "sampling/call.h"

#include "parallel/float_mode.h"
#include "sampling/check_options.h"

namespace lotcast::sampling {
namespace {

// Sets a row's width and how many of its tokens exist, then checks the options, which depend on
// both. `columns` is 0 while a rank does not know the whole width, and the largest is assumed.
void set_columns(Call& call, int64_t columns) {
  const int64_t most = columns != 0 ? columns : kMaxVocabSize;
  const int64_t valid = call.request.valid_vocab_size.value_or(most);
  if (valid < 1 || valid > most) {
    fail(call.name(), "valid_vocab_size must be in [1, ", most, "], but is ", valid);
  }
  call.columns = columns;
  call.request.vocab = static_cast<int32_t>(valid);
  check_options(call);
}

void require_columns(const Call& call, int64_t columns) {
  const char* input = input_of(call.request.operation);
  if (const int64_t wanted = call.config->vocab_size; wanted != 0 && columns != wanted) {
    fail(call.name(), input, " must have the Sampler's vocab_size of ", wanted,
         " columns, but has ", columns);
  }
  if (columns == 0) {
    fail(call.name(), input, " must have at least one column, but has shape ", call.batch.shape());
  }
}

// Gives score's tokens a last axis if they have none, so that each row has a list.
View as_lists(const Dims& rows, View tokens) {
  const int extra_axes = tokens.shape.count - rows.count;
  if (!tokens.present || extra_axes < 0 || extra_axes > 1 ||
      (rows.count == 1 && tokens.shape[0] != rows[0])) {
    fail("score", "tokens must have shape ", rows, ", or that and one more axis, but has ",
         tokens.shape);
  }
  if (extra_axes == 0) {
    tokens.shape.push_back(1);
    tokens.strides.push_back(1);
  }
  return tokens;
}

// Checks the shapes of flat logits and of what says how they divide into rows.
Batch check_flat_batch(const Logits& logits, const Arguments& arguments, std::vector<Rows>& room) {
  const Dims& drafts = arguments.drafts.shape;
  if (logits.shape.count != 2 || drafts.count != 2 || logits.shape[0] < drafts[0] ||
      (drafts[0] == 0 && logits.shape[0] != 0)) {
    fail("verify", "with node_offsets, logits must have shape [N, V] and drafts [B, n], with at ",
         "least one node for each row, but they have ", logits.shape, " and ", drafts);
  }
  arrays::require_sound("verify", "drafts", arguments.drafts);
  return unflattened(
      check_batch("verify", "logits", logits, false, arguments.vocab_offset.value_or(0), room),
      shape_by_node(logits.shape, arguments), room);
}

}  // namespace

Dims shape_by_node(const Dims& logits, const Arguments& arguments) {
  const Dims& drafts = arguments.drafts.shape;
  return arguments.node_offsets.present && logits.count == 2
             ? Dims{drafts[0], std::min(drafts[1], kMaxBatchSize) + 1, logits.back()}
             : logits;
}

Call check_call(Operation operation, const Logits& logits, const Arguments& arguments,
                const SamplerConfig& config, std::vector<Rows>& room) {
  const parallel::IeeeMode mode;
  const char* name = name_of(operation);
  const bool grouped = arguments.group != nullptr;
  if (arguments.vocab_offset.has_value() != grouped || (grouped && !logits.pieces.empty())) {
    fail(name, "group and vocab_offset go together, with this rank's own columns");
  }
  const bool flat = arguments.node_offsets.present;
  const Batch batch = flat ? check_flat_batch(logits, arguments, room)
                           : check_batch(name, input_of(operation), logits, operation == kVerify,
                                         arguments.vocab_offset.value_or(0), room);
  Call call = {batch,
               {arguments, operation, batch.nodes(), config.max_top_k.value_or(kMaxVocabSize),
                arguments.logprobs_mode.value_or(LogprobsMode::raw), arguments.draft_probs.present,
                flat ? logits.shape[0] : 0},
               &config};
  Request& request = call.request;
  if (call.is_sharded() && (operation & kOnShards) == 0) {
    fail(name, input_of(operation), " must be whole rows, but are sharded");
  }
  if (batch.rows() > config.max_batch_size) {
    fail(name, input_of(operation), " may have the Sampler's max_batch_size of ",
         config.max_batch_size, " rows, but has ", batch.rows());
  }
  if (!grouped) {
    require_columns(call, logits.shape.back());
  }
  if (operation == kVerify && request.drafts.shape != Dims{batch.rows(), batch.nodes() - 1}) {
    fail(name, "drafts must have shape ", Dims{batch.rows(), batch.nodes() - 1},
         ", one fewer than the logits' nodes, but has ", request.drafts.shape);
  }
  if (operation == kScore) {
    call.values_shape = request.tokens.shape;
    request.tokens = as_lists(arrays::leading(logits.shape), request.tokens);
  } else if (!request.draws()) {
    call.values_shape = operation == kKept ? mask_shape(logits.shape) : logits.shape;
  }
  request.valid_vocab_size =
      request.valid_vocab_size ? request.valid_vocab_size : config.valid_vocab_size;
  set_columns(call, grouped ? config.vocab_size : logits.shape.back());

  request.penalised = first_that_is_on(request, kAlters | kPenalty) != nullptr;
  request.logprobs = (operation & kOnShards) != 0 ? request.logprobs : PerRow();
  call.top_n = largest_top_n(request.logprobs);
  if (operation == kScore && request.logprobs.present()) {
    request.logprobs = call.draw_shape().logprobs ? request.logprobs : PerRow();
    if (request.writes_draw() && call.values_shape != arrays::leading(logits.shape)) {
      fail(name, "with logprobs, tokens must have shape ", arrays::leading(logits.shape),
           ", one for each row, but has ", call.values_shape);
    }
  }
  if (arrays::needs_entropy(request) && needs_noise(request)) {
    arrays::supply_entropy(request);
  }
  return call;
}

Call with_columns(Call call, int64_t columns) {
  require_columns(call, columns);
  set_columns(call, columns);
  return call;
}

ScratchNeeds Call::scratch_needs(int64_t width, int64_t most_top) const {
  const bool tabled =
      request.penalised && (request.output_counts.present || request.prompt_mask.present);
  const int64_t listed = width_of(request.history, 0) + width_of(request.prompt, 0) + 1;
  return {.width = width,
          .patches = tabled ? kMaxVocabSize
                            : width_of(request.bias.ids, 0) + (request.penalised ? listed : 0),
          .ranked = std::min(most_top, width),
          .top_k = longest_top_k(request),
          .drafts = request.nodes - 1,
          .masks = request.allowed.present || request.allowed_ids.present,
          .tabled = tabled,
          .cuts = (request.operation & (kProbabilities | kKept)) != 0 || request.gathers_rows ||
                  request.reports_kept_set(most_top),
          .residual = request.draft_probs.present};
}

int64_t largest_top_n(const PerRow& logprobs) {
  int64_t largest = -1;
  for (int64_t row = 0, end = arrays::on_host(logprobs); row < end; ++row) {
    largest = std::max(largest, arrays::integer_at(logprobs, row, -1));
  }
  return largest;
}

bool needs_noise(const Request& request) {
  // Scalar filters are the same in every row, so then only one row needs to be examined.
  int64_t rows = 1;
  bool readable = request.draws();
  each_option(request, [&]<class Field>(const Option& option, const Field& values, const auto&) {
    if constexpr (std::is_same_v<Field, PerRow>) {
      if ((option.flags & (kAlters | kPenalty)) == kAlters) {
        readable = readable && values.gpu() == kHost && values.size() != 0;
        rows = std::max(rows, values.size());
      }
    }
  });
  while (readable && rows > 0 && request.filters({rows - 1}).greedy()) {
    --rows;
  }
  return request.draws() && rows > 0;
}

int64_t longest_top_k(const Request& request) {
  int64_t longest =
      request.top_k.gpu() != kHost ? std::min<int64_t>(request.max_top_k, request.vocab - 1) : 0;
  for (int64_t row = 0, end = arrays::on_host(request.top_k); row < end; ++row) {
    const int64_t k = arrays::integer_at(request.top_k, row, 0);
    longest = k < request.vocab ? std::max(longest, k) : longest;
  }
  return longest;
}

}  // namespace lotcast::sampling
