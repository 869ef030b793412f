// Hashes all that the ranks must agree on about one node of one row.
#pragma once

#include "arrays/digest.h"
#include "sampling/request.h"

namespace lotcast::sampling {

// Adds one option to the digest, with an overload for each kind.
template <class Team>
struct RowHasher {
  const Request& request;
  const Node& at;
  arrays::Digest& digest;

  LOTCAST_HD void add(const PerRow& values, const Reals& kind) const {
    digest.add(arrays::value_at(values, at.row, kind));
  }
  LOTCAST_HD void add(const PerRow& values, const Integers& kind) const {
    // Values at or below `off`, such as a top_k of -1 or 0, mean the same and must hash alike.
    digest.add(numerics::larger(arrays::value_at(values, at.row, kind), kind.off));
  }
  LOTCAST_HD void add(const View& lists, Ids /*kind*/) const {
    const Numbers ids = is_due(lists) ? request.list_at(lists, at) : Numbers();
    digest.add_each<Team>(ids.size, [&](int64_t i) { return ids.id(i); });
  }
  LOTCAST_HD void add(const View& lists, const History& kind) const {
    const Numbers ids =
        arrays::numbers(request.past(lists, kind.length, arrays::RowValues{at.row}), 0);
    digest.add_each<Team>(at.node == 0 ? ids.size : 0,
                          [&](int64_t i) { return numerics::larger(ids.id(i), -1); });
  }
  // Each rank reads only its own tokens' entries.
  LOTCAST_HD void add(const View& table, Table /*kind*/) const { digest.add(table.present); }
  LOTCAST_HD void add(const View& parents, Parents /*kind*/) const { add(parents, Ids()); }
  LOTCAST_HD void add(const View& /*offsets*/, Offsets /*kind*/) const {
    digest.add(request.flat().count(at.row));
  }
  LOTCAST_HD void add(const View& mask, Mask /*kind*/) const {
    Edits edits;
    if (is_due(mask)) {
      request.set_mask(edits, mask, at);
    }
    digest.add_each<Team>(edits.mask_words(),
                          [&](int64_t i) { return edits.mask_word(static_cast<int32_t>(32 * i)); });
  }
  LOTCAST_HD void add(const Bias& bias, Amounts /*kind*/) const {
    add(bias.ids, Ids());
    const Numbers ids = is_due(bias.ids) ? request.list_at(bias.ids, at) : Numbers();
    const Numbers values = request.list_at(bias.values, at);
    digest.add_each<Team>(ids.size,
                          [&](int64_t i) { return ids.id(i) < 0 ? 0.0F : values.real(i); });
  }

  // clang-format off
  LOTCAST_HD void add(const PerRow&, arrays::Bits) const {}  // row_digest hashes the row's noise.
  LOTCAST_HD void add(const View&, Probs) const {}           // header_of hashes only their width.
  template <class Field> LOTCAST_HD void add(const Field&, Setting) const {}  // See header_of.
  template <class Field> LOTCAST_HD void add(const Field&, Local) const {}
  // clang-format on

  // Whether to hash a list at this node. One that all of a row's nodes share is hashed at node 0.
  LOTCAST_HD bool is_due(const View& lists) const {
    return at.node == 0 || request.is_per_node(lists);
  }
};

template <class Team>
LOTCAST_HD uint64_t row_digest(const Request& request, const Node& at) {
  arrays::Digest digest;
  const numerics::Noise noise = arrays::noise_of(request, {at.row});
  const bool seeded = arrays::has_seed(request, {at.row});
  digest.add(seeded, seeded ? noise.seed : 0, noise.position, noise.stream);
  digest.add(request.allowed.present, request.allowed_ids.present);  // Empty is not absent.
  // The noise is hashed above, and the history matters only in a row that has a penalty.
  // Ranks may keep equal histories in different places.
  const uint32_t skipped =
      kNoise | kLocates | (numerics::any(request.penalties({at.row})) ? 0 : kPenalty);
  each_option(request, [&](const Option& option, const auto& field, const auto& kind) {
    if ((option.flags & skipped) == 0) {
      RowHasher<Team>{request, at, digest}.add(field, kind);
    }
  });
  return digest.value();
}

}  // namespace lotcast::sampling
