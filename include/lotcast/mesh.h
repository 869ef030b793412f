// Arrays split over a mesh of devices in one process, as torch's DTensor splits them.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "lotcast/view.h"

namespace lotcast {

using Extents = std::vector<int64_t>;

/// A grid of devices, numbered row-major.
class Mesh {
 public:
  explicit Mesh(Extents shape);

  const Extents& shape() const { return shape_; }
  int64_t size() const { return size_; }
  /// The mesh's first devices, row-major, in another shape.
  Mesh first(Extents shape) const;

 private:
  Extents shape_;
  int64_t size_ = 1;
};

/// What one axis of a mesh does with an array.
struct Placement {
  std::optional<int64_t> dim;  ///< The dimension that it splits, negative from the end; or none.
};
// clang-format off
inline Placement Shard(int64_t dim) { return {dim}; }
inline Placement Replicate() { return {}; }
// clang-format on

/// The part of an array that one device holds. It may be empty.
struct Box {
  Extents offset;
  Extents shape;
  bool first_copy = true;  ///< No earlier device is a replica of this one.

  int64_t size() const;
};

/// How an array of some shape is split over a mesh.
struct Layout {
  Layout(Extents array_shape, Mesh on, std::vector<Placement> per_axis);

  /// Calls copy(index in the whole, index in the shard, length) for each contiguous run of a box.
  template <class Copy>
  void for_each_run(const Box& box, const Copy& copy) const {
    const int64_t length = shape.empty() ? 1 : box.shape.back();
    for (int64_t at = 0, size = box.size(); at < size; at += length) {
      copy(place_in_whole(box, at), at, length);
    }
  }
  int64_t place_in_whole(const Box& box, int64_t place_in_box) const;
  int64_t size() const { return Box{{}, shape}.size(); }

  Extents shape;
  Mesh mesh;
  std::vector<Placement> placements;
  std::vector<Box> boxes;  ///< One per device, row-major.
};

template <class T>
struct DistributedArray {
  Layout layout;
  std::vector<std::vector<T>> shards;  ///< One per device, each row-major.

  std::vector<T> compose() const {
    std::vector<T> whole(layout.size());
    for (size_t device = 0; device < layout.boxes.size(); ++device) {
      if (layout.boxes[device].first_copy) {
        const T* shard = data(device);
        layout.for_each_run(layout.boxes[device], [&](int64_t to, int64_t from, int64_t length) {
          std::copy_n(shard + from, length, whole.begin() + to);
        });
      }
    }
    return whole;
  }

  const T* data(size_t device) const {
    if (std::ssize(shards.at(device)) != layout.boxes.at(device).size()) {
      throw std::invalid_argument("DistributedArray: a shard no longer has its layout's size");
    }
    return shards[device].data();
  }
};

/// Copies a row-major array onto the devices of a layout.
template <std::ranges::contiguous_range Range, class T = std::ranges::range_value_t<Range>>
DistributedArray<T> distribute(const Range& whole, const Layout& layout) {
  if (std::ssize(whole) != layout.size()) {
    throw std::invalid_argument("distribute: the array must have as many elements as its shape");
  }
  DistributedArray<T> result = {layout, {}};
  for (const Box& box : layout.boxes) {
    std::vector<T>& shard = result.shards.emplace_back();
    shard.reserve(box.size());
    layout.for_each_run(box, [&](int64_t from, int64_t /*to*/, int64_t length) {
      shard.insert(shard.end(), std::data(whole) + from, std::data(whole) + from + length);
    });
  }
  return result;
}

/// Distributes an array with the reference's mesh, placements and element type.
template <std::ranges::contiguous_range Range, class T>
DistributedArray<T> distribute_like(const Range& whole, Extents shape,
                                    const DistributedArray<T>& reference) {
  const Layout layout(std::move(shape), reference.layout.mesh, reference.layout.placements);
  return distribute<Range, T>(whole, layout);
}

/// The logits of sample, score or verify: one view, or pieces of a whole that has this shape.
struct Logits : View {
  struct Piece {
    View view;
    int64_t first_row = 0;
    int64_t first_id = 0;
  };
  /// Bands of rows, each cut at the same ids, in any order. Empty pieces are skipped.
  std::vector<Piece> pieces;

  using View::View;
  Logits(const View& view) : View(view) {}
  Logits(const MutableView& view) : View(view) {}
  Logits(const Layout& layout, std::span<const View> shards);
  template <class T>
  Logits(const DistributedArray<T>& array) {
    assign(array);
  }

  /// Becomes a view of this array, and keeps the capacity of `pieces`.
  template <class T>
  const Logits& assign(const DistributedArray<T>& array) {
    pieces.clear();
    for (size_t device = 0; device < array.layout.boxes.size(); ++device) {
      add(array.layout, device,
          View(array.data(device), dims_of(array.layout.boxes[device].shape)));
    }
    return *this;
  }

 private:
  static Dims dims_of(const Extents& extents);
  void add(const Layout& layout, size_t device, const View& shard);
};

}  // namespace lotcast
