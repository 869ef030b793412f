// Checks each option in the table by its kind, and then the rules that span several options.
#include "sampling/check_options.h"

#include <utility>

#include "sampling/mask.h"

namespace lotcast::sampling {
namespace {

// A field that is missing from the table would never be checked, copied to a GPU or hashed, so the
// build compares the two counts. AnyField converts to any type, so a struct has as many fields as
// the most AnyFields that can initialise it.
struct AnyField {
  template <class T>
  operator T() const {
    std::unreachable();
  }
};

template <class Struct, class... Fields>
constexpr int count_fields() {
  if constexpr (requires { Struct{Fields()..., AnyField()}; }) {
    return count_fields<Struct, Fields..., AnyField>();
  }
  return sizeof...(Fields);
}

constexpr int count_rows() {
  const Arguments arguments{};
  int rows = 0;
  each_option(arguments, [&](const Option&, const auto&, const auto&) { ++rows; });
  return rows;
}

// The base class counts as one field of Arguments, hence the - 1.
static_assert(count_rows() == count_fields<SampleOptions>() + count_fields<Arguments>() - 1,
              "each field of SampleOptions and Arguments needs a row in sampling/options.h");
static_assert(count_rows() <= 64, "a GPU call has a bit for each row");

// An overload for each kind of option.
struct Checker : arrays::PerRowChecker {
  const Call& call;
  const Request& request = call.request;

  using PerRowChecker::operator();

  void operator()(const Option& option, const View& lists, Ids kind) const {
    if (!lists.present) {
      return;
    }
    kind.per_node ? require_node_lists(call, option.name, lists)
                  : arrays::require_lists(operation, option.name, lists, rows, 0, gpu);
    for (int64_t i = 0; i < arrays::matrices_in(lists); ++i) {
      arrays::require_ids(operation, option.name, arrays::matrix_at(lists, i), request.vocab);
    }
  }

  void require_past(const char* name, const View& table) const {
    if (!request.history_row.present()) {
      arrays::require_lists(operation, name, table, rows, 0, gpu);
      return;
    }
    arrays::require_readable(operation, name, table, gpu);
    if (table.shape.count != 2) {
      fail(operation, name, " must have rows for history_row to pick from, but has shape ",
           table.shape);
    }
  }

  void operator()(const Option& option, const View& lists, const History& kind) const {
    if (!lists.present) {
      return;
    }
    require_past(option.name, lists);
    if (lists.shape.product() > 0) {
      arrays::require_integers(operation, option.name, lists.dtype);
    }
    const bool shared = lists.shape.count == 1 && kind.length.size() == PerRow::kScalar;
    for (int64_t row = 0; row < (shared ? 1 : rows) && request.host_reads(lists, kind); ++row) {
      arrays::require_ids<true>(operation, option.name,
                                request.past(lists, kind.length, arrays::RowValues{row}),
                                request.vocab, row);
    }
  }

  void operator()(const Option& option, const View& table, Table kind) const {
    if (!table.present) {
      return;
    }
    if (table.dtype != DType::int32 && (table.dtype != DType::uint32 || kind.tokens == 1)) {
      fail<TypeError>(operation, option.name, " must be int32",
                      kind.tokens == 1 ? "" : " words of 32 tokens each",
                      ", in an array that is read where it is, but is ", table.dtype);
    }
    require_past(option.name, table);
    arrays::require_adjacent_columns(operation, option.name, table);
    // A mask with an entry for each token would be long enough, and be misread.
    const int64_t entries = (call.columns + kind.tokens - 1) / kind.tokens;
    if (entries != 0 && (!kind.covers(table, request.vocab) || table.shape.back() > 2 * entries)) {
      fail(operation, option.name, " must have ", entries, " entries in a row, one for ",
           kind.tokens == 1 ? "each token" : "every 32 tokens", ", but has ", table.shape.back());
    }
  }

  void operator()(const Option& /*option*/, const View& mask, Mask /*kind*/) const {
    if (mask.present) {
      check_mask(call);
    }
  }

  void operator()(const Option& option, const Bias& bias, Amounts /*kind*/) const {
    if (bias.ids.present != bias.values.present || bias.ids.shape != bias.values.shape) {
      fail(operation, option.name, " must have ids and values of one shape, but has ",
           bias.ids.shape, " and ", bias.values.shape);
    }
    (*this)(option, bias.ids, Ids{.per_node = true});
    if (!bias.ids.present || bias.ids.shape.product() == 0) {
      return;
    }
    arrays::require_readable(operation, option.name, bias.values, gpu);
    if (bias.values.dtype != DType::float32 && bias.values.dtype != DType::float64) {
      fail<TypeError>(operation, option.name, " values must be float32 or float64, but are ",
                      bias.values.dtype);
    }
    const bool readable = !bias.ids.location.on_gpu() && !bias.values.location.on_gpu();
    for (int64_t index = 0; readable && index < arrays::matrices_in(bias.ids); ++index) {
      const arrays::Matrix lists = arrays::matrix_at(bias.ids, index);
      for (int64_t row = 0; row < lists.rows; ++row) {
        const Numbers ids = arrays::numbers(lists, row);
        const Numbers amounts = arrays::numbers(arrays::matrix_at(bias.values, index), row);
        for (int64_t i = 0; i < ids.size; ++i) {
          if (!admits_amount(ids, amounts, i)) {
            fail(operation, option.name, " must not be NaN, but row ",
                 bias.ids.shape.count == 3 ? index : row, " has that for id ", ids.id(i));
          }
        }
      }
    }
  }

  void operator()(const Option& option, const View& offsets, Offsets /*kind*/) const {
    if (!offsets.present) {
      return;
    }
    arrays::require_readable(operation, option.name, offsets, gpu);
    arrays::require_integers(operation, option.name, offsets.dtype);
    if (offsets.shape != Dims{rows + 1}) {
      fail(operation, option.name, " must have shape ", Dims{rows + 1},
           ", one more than the rows of drafts, but has ", offsets.shape);
    }
    const FlatNodes flat = request.flat();
    for (int64_t row = 0; row < rows && !offsets.location.on_gpu(); ++row) {
      if (!flat.admits(row)) {
        fail(operation, option.name, " must rise from 0 to the logits' ", flat.total,
             " rows, by 1 to ", flat.most, " at a time, but row ", row, " goes from ",
             flat.offset(row), " to ", flat.offset(row + 1));
      }
      for (int32_t draft = 0; draft + 1 < flat.most && !request.drafts.location.on_gpu(); ++draft) {
        if (!request.has_node(row, draft)) {
          fail(operation, "drafts must be -1 where node_offsets gives them no node, but row ", row,
               " has ", request.tree().token(row, draft), " at column ", draft);
        }
      }
    }
  }

  void operator()(const Option& option, const View& parents, Parents /*kind*/) const {
    if (!parents.present) {
      return;
    }
    const DraftTree tree = request.tree();
    arrays::require_lists(operation, option.name, parents, rows, 0, gpu);
    if (parents.shape.back() != tree.size()) {
      fail(operation, "parents must have one entry for each of ", tree.size(),
           " drafts, but has shape ", parents.shape);
    }
    const bool readable = !parents.location.on_gpu() && !tree.tokens.location.on_gpu();
    for (int64_t row = 0; row < rows && tree.size() > 0; ++row) {
      arrays::require_integers(operation, option.name, parents.dtype);
      for (int32_t draft = 0; readable && draft < tree.size(); ++draft) {
        if (!tree.has_earlier_parent(row, draft)) {
          fail(operation, "parents must name an earlier node, in [0, ", draft, "] for draft ",
               draft, ", but row ", row, " has ", tree.parent(row, draft));
        }
      }
    }
  }

  void operator()(const Option& option, const View& probs, Probs /*kind*/) const {
    if (!probs.present) {
      return;
    }
    if (request.parents.present) {
      fail(operation, "draft_probs is for chains, so parents must be absent");
    }
    arrays::require_at(operation, option.name, probs.location.gpu, gpu);
    const Dims padded = {rows, request.nodes - 1};
    const Dims flat = {request.flat_rows - rows};
    const Dims given = arrays::leading(probs.shape);
    const int64_t most = call.columns != 0 ? call.columns : kMaxVocabSize;
    if ((given != padded && (given != flat || !request.node_offsets.present)) ||
        probs.shape.back() < 1 || probs.shape.back() > most) {
      fail(operation, option.name, " must have shape ", arrays::appended(padded, most),
           request.node_offsets.present ? text(" or ", arrays::appended(flat, most)) : "",
           ", or fewer columns, but has ", probs.shape);
    }
    if (given.product() > 0) {
      check_memory(operation, option.name, probs);
    }
    arrays::require_ids(operation, "drafts, as columns of draft_probs,",
                        arrays::Matrix(request.drafts), probs.shape.back());
  }

  template <class Field>
  void operator()(const Option& option, const Field& field, const Choice& kind) const {
    const auto index = static_cast<size_t>(plain_value(field));
    if (index >= kind.choices().size()) {
      fail(operation, option.name, " must be one of its enumerators, but is ", index);
    }
  }

  // These kinds have no general rule. call.cpp checks those that the other options depend on.
  void operator()(const Option& /*option*/, const auto& /*field*/, Setting /*kind*/) const {}
  void operator()(const Option& /*option*/, const auto& /*field*/, Local /*kind*/) const {}
};

}  // namespace

void check_options(const Call& call) {
  const Request& request = call.request;
  if (request.history_row.present() && shortest_table(request) == 0 && call.batch.rows() > 0) {
    fail(call.name(), "history_row needs a table to pick from, such as a history of shape [R, n]");
  }
  const Checker checker = {{call.name(), call.batch.rows(), call.location().gpu}, call};
  each_option(request, checker);

  // The rules that span several options.
  arrays::require_position(call.name(), request);
  if (request.seeded.present() && !request.seed.present()) {
    fail(call.name(), "seeded says which rows use their seed, but there is no seed");
  }
  check_allowed_ids(call);
  if (request.prompt_length.present() && !request.history.present && !request.prompt.present &&
      (request.output_counts.present || request.prompt_mask.present)) {
    fail(call.name(),
         "prompt_length needs a history or a prompt; output_counts has no prompt in it");
  }
  if (request.history_length.present() && !request.history.present) {
    fail(call.name(), "history_length needs a history");
  }
  for (int64_t row = 0, end = arrays::on_host(request.top_k); row < end; ++row) {
    if (const int64_t k = arrays::integer_at(request.top_k, row, 0); !request.admits_top_k(k)) {
      fail(call.name(), "top_k must be at most the Sampler's max_top_k of ", request.max_top_k,
           ", but ", request.top_k.size() == PerRow::kScalar ? "is " : text("row ", row, " has "),
           k);
    }
  }
  const char* ignored =
      request.scores() && !request.logprobs_mode ? first_that_is_on(request, kAlters) : nullptr;
  if (ignored != nullptr) {
    fail("score", ignored, " does nothing to raw logprobs, which are the default. Give ",
         "logprobs_mode: 'processed' applies every option, 'tempered' all but top_k, ",
         "top_p and min_p, and 'raw' none");
  }
}

const char* first_that_is_on(const Request& request, uint32_t flags) {
  const char* found = nullptr;
  each_array(request, [&]<class Kind>(const Option& option, const auto& array, const Kind& kind) {
    bool on = false;
    if ((option.flags & flags) != flags || found != nullptr) {
      return;
    }
    if constexpr (std::is_same_v<Kind, Reals>) {
      on = arrays::may_have(array, [&](float value) { return value != kind.off; });
    } else if constexpr (std::is_same_v<Kind, Integers>) {
      on = arrays::may_have(array,
                            [&](float value) { return value > static_cast<float>(kind.off); });
    } else if constexpr (std::is_same_v<decltype(array), const View&>) {
      on = array.present && (array.shape.back() > 0 || !std::is_same_v<Kind, Amounts>);
    }
    found = on ? option.name : nullptr;
  });
  return found;
}

}  // namespace lotcast::sampling
