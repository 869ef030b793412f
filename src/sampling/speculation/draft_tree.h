// Checked draft tokens, as a tree for each row.
#pragma once

#include "sampling/draw_writer.h"

namespace lotcast::sampling {

class DraftTree {
 public:
  DraftTree() = default;  // No drafts.
  DraftTree(const Drafts& drafts, int64_t rows, int64_t nodes, int gpu)
      : chain_(!drafts.parents.present) {
    const Dims shape = {rows, nodes - 1};
    if (drafts.tokens.shape != shape) {
      fail("verify", "drafts must have shape ", shape,
           ", one fewer than the logits' nodes, but has ", drafts.tokens.shape);
    }
    arrays::require_readable("verify", "drafts", drafts.tokens, gpu);
    tokens_ = arrays::Matrix(drafts.tokens);
    parents_ = arrays::per_row_lists("verify", "parents", drafts.parents, rows, gpu);
    if (!chain_ && parents_.columns != size()) {
      fail("verify", "parents must have one entry for each of ", size(), " drafts, but has shape ",
           drafts.parents.shape);
    }
    if (!chain_ && drafts.probs.present) {
      fail("verify", "draft_probs is for chains, so parents must be absent");
    }
    if (shape.product() > 0) {
      arrays::require_integers("verify", "drafts", tokens_.dtype);
      arrays::require_integers("verify", "parents", parents_.dtype);
    }
    for (int64_t row = 0; row < rows && !chain_ && tokens_.gpu == kHost && parents_.gpu == kHost;
         ++row) {
      check_parents(row);
    }
  }

  template <class Visit>
  void each_array(const Visit& visit) {
    visit("drafts", tokens_);
    visit("parents", parents_);
  }

  LOTCAST_HD const arrays::Matrix& tokens() const { return tokens_; }
  LOTCAST_HD int32_t size() const { return static_cast<int32_t>(tokens_.columns); }
  LOTCAST_HD int32_t token(int64_t row, int32_t draft) const {
    return static_cast<int32_t>(tokens_.integer(row, draft));
  }
  LOTCAST_HD int64_t parent(int64_t row, int32_t draft) const {
    return chain_ ? draft : parents_.integer(row, draft);
  }
  LOTCAST_HD bool has_earlier_parent(int64_t row, int32_t draft) const {
    const int64_t node = parent(row, draft);
    return node <= draft && node >= (token(row, draft) == -1 ? -1 : 0);
  }

  // Writes the drafts that lead to a node, last first. Returns how many, or -1 if one is padding.
  // Here and below, of the workers that share a path, all but one pass null.
  LOTCAST_HD int64_t path_to(int64_t row, int64_t node, int32_t* path) const {
    int64_t depth = 0;
    for (; node > 0; node = parent(row, static_cast<int32_t>(node - 1)), ++depth) {
      const int32_t draft = token(row, static_cast<int32_t>(node - 1));
      if (draft < 0) {
        return -1;
      }
      if (path != nullptr) {
        path[depth] = draft;
      }
    }
    return depth;
  }

  // Follows the drafts for as long as draw(place, node) returns one of them, and pads the rest. A
  // draw of -1, from a bad row, ends the walk. `path` receives the accepted tokens.
  template <class Team, class Draw>
  LOTCAST_HD void walk(int64_t row, const DrawWriter& out, int32_t* path, const Draw& draw) const {
    Cell<Team> cell = {row, 0};
    for (int32_t node = 0; node >= 0; ++cell.step) {
      out.reach(cell, node);
      const int32_t drawn = draw(cell, node);
      node = drawn < 0 ? -1 : child(row, node, drawn);
      if (node >= 0 && path != nullptr) {
        path[cell.step] = drawn;
      }
    }
    for (; cell.step <= size(); ++cell.step) {
      out.pad(cell);
    }
  }

 private:
  void check_parents(int64_t row) const {
    for (int32_t draft = 0; draft < size(); ++draft) {
      if (!has_earlier_parent(row, draft)) {
        fail("verify", "parents must name an earlier node, in [0, ", draft, "] for draft ", draft,
             ", but row ", row, " has ", parent(row, draft));
      }
    }
  }

  // The first child of `node` that drafted `drawn`, or -1.
  LOTCAST_HD int32_t child(int64_t row, int32_t node, int32_t drawn) const {
    const int32_t end = chain_ ? numerics::smaller(node + 1, size()) : size();
    for (int32_t draft = node; draft < end; ++draft) {
      if (parent(row, draft) == node && token(row, draft) == drawn) {
        return draft + 1;
      }
    }
    return -1;
  }

  bool chain_ = true;
  arrays::Matrix tokens_;
  arrays::Matrix parents_;
};

}  // namespace lotcast::sampling
