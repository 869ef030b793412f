// Checked draft tokens, as a tree for each row.
#pragma once

#include "check/arrays.h"
#include "cpu/row_view.h"
#include "sampling/draw_writer.h"

namespace lotcast::sampling {

class DraftTree {
 public:
  DraftTree(const Drafts& drafts, int64_t rows, int64_t nodes) : chain_(!drafts.parents.present) {
    const Dims shape = {rows, nodes - 1};
    if (drafts.tokens.shape != shape) {
      check::fail("verify", "drafts must have shape ", shape,
                  ", one fewer than the logits' nodes, but has ", drafts.tokens.shape);
    }
    tokens_ = check::Matrix(drafts.tokens);
    parents_ = check::per_row_lists("verify", "parents", drafts.parents, rows);
    if (!chain_ && parents_.columns != size()) {
      check::fail("verify", "parents must have one entry for each of ", size(),
                  " drafts, but has shape ", drafts.parents.shape);
    }
    if (!chain_ && drafts.probs.present) {
      check::fail("verify", "draft_probs is for chains, so parents must be absent");
    }
    if (shape.product() > 0) {
      check::require_integers("verify", "drafts", tokens_.dtype);
      check::require_integers("verify", "parents", parents_.dtype);
    }
    for (int64_t row = 0; row < rows && !chain_; ++row) {
      check_parents(row);
    }
  }

  const check::Matrix& tokens() const { return tokens_; }
  int32_t size() const { return static_cast<int32_t>(tokens_.columns); }
  int32_t token(int64_t row, int32_t draft) const {
    return static_cast<int32_t>(tokens_.integer(row, draft));
  }
  int64_t parent(int64_t row, int32_t draft) const {
    return chain_ ? draft : parents_.integer(row, draft);
  }

  // Writes the drafts that lead to a node, last first. Returns how many, or -1 if one is padding.
  int64_t path_to(int64_t row, int64_t node, int32_t* path) const {
    int64_t depth = 0;
    for (; node > 0; node = parent(row, static_cast<int32_t>(node - 1))) {
      path[depth] = token(row, static_cast<int32_t>(node - 1));
      if (path[depth++] < 0) {
        return -1;
      }
    }
    return depth;
  }

  // Follows the drafts for as long as draw(place, node) returns one of them, and pads the rest. A
  // draw of -1, from a bad row, ends the walk. `path` receives the accepted tokens.
  template <class Draw>
  void walk(int64_t row, const DrawWriter& out, int32_t* path, const Draw& draw) const {
    Place place = {row, 0};
    for (int32_t node = 0; node >= 0; ++place.step) {
      out.reach(place, node);
      const int32_t drawn = draw(place, node);
      node = drawn < 0 ? -1 : child(row, node, drawn);
      if (node >= 0) {
        path[place.step] = drawn;
      }
    }
    for (; place.step <= size(); ++place.step) {
      out.pad(place);
    }
  }

 private:
  void check_parents(int64_t row) const {
    for (int32_t draft = 0; draft < size(); ++draft) {
      const int64_t node = parent(row, draft);
      if (node > draft || node < (token(row, draft) == -1 ? -1 : 0)) {
        check::fail("verify", "parents must name an earlier node, in [0, ", draft, "] for draft ",
                    draft, ", but row ", row, " has ", node);
      }
    }
  }

  // The first child of `node` that drafted `drawn`, or -1.
  int32_t child(int64_t row, int32_t node, int32_t drawn) const {
    const int32_t end = chain_ ? std::min(node + 1, size()) : size();
    for (int32_t draft = node; draft < end; ++draft) {
      if (parent(row, draft) == node && token(row, draft) == drawn) {
        return draft + 1;
      }
    }
    return -1;
  }

  bool chain_;
  check::Matrix tokens_;
  check::Matrix parents_;
};

}  // namespace lotcast::sampling
