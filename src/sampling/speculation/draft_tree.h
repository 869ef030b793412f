// Draft tokens, as a tree for each row. Node 0 is the context, and node i + 1 follows draft i.
#pragma once

#include "sampling/draw_writer.h"

namespace lotcast::sampling {

struct DraftTree {
  const View& tokens;
  const View& parents;  // Absent for a chain.

  LOTCAST_HD int32_t size() const { return static_cast<int32_t>(tokens.shape[1]); }
  LOTCAST_HD int32_t token(int64_t row, int32_t draft) const {
    return static_cast<int32_t>(arrays::Matrix(tokens).integer(row, draft));
  }
  LOTCAST_HD int64_t parent(int64_t row, int32_t draft) const {
    return parents.present ? arrays::Matrix(parents).integer(row, draft) : draft;
  }
  LOTCAST_HD bool has_earlier_parent(int64_t row, int32_t draft) const {
    const int64_t node = parent(row, draft);
    return node <= draft && node >= (token(row, draft) == -1 ? -1 : 0);
  }

  // Writes the drafts that lead to a node, last first. Returns how many, or -1 if one is padding.
  // Here and in `walk`, only one of the workers that share `path` passes it; the rest pass null.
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

  // Follows the drafts for as long as draw(cell, node) returns one of them, and pads the rest. A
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
  // The first child of `node` that drafted `drawn`, or -1.
  LOTCAST_HD int32_t child(int64_t row, int32_t node, int32_t drawn) const {
    const int32_t end = parents.present ? size() : numerics::smaller(node + 1, size());
    for (int32_t draft = node; draft < end; ++draft) {
      if (parent(row, draft) == node && token(row, draft) == drawn) {
        return draft + 1;
      }
    }
    return -1;
  }
};

}  // namespace lotcast::sampling
