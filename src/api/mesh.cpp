// Meshes of devices, the part of an array that each device holds, and logits made of such parts.
#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "arrays/fail.h"
#include "lotcast/mesh.h"

namespace lotcast {

Mesh::Mesh(Extents shape) : shape_(std::move(shape)) {
  constexpr int64_t kMostDevices = int64_t{1} << 16;
  if (shape_.empty()) {
    fail("Mesh", "shape must have at least one axis, but has none");
  }
  for (const int64_t extent : shape_) {
    if (extent < 1 || extent > kMostDevices / size_) {
      fail("Mesh", "shape must be positive, with at most ", kMostDevices,
           " devices in all, but has an axis of ", extent);
    }
    size_ *= extent;
  }
}

Mesh Mesh::first(Extents shape) const {
  Mesh part(std::move(shape));
  if (part.size() > size_) {
    fail("distribute", "shape may use the mesh's ", size_, " devices, but needs ", part.size());
  }
  return part;
}

int64_t Box::size() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Layout::Layout(Extents array_shape, Mesh on, std::vector<Placement> per_axis)
    : shape(std::move(array_shape)), mesh(std::move(on)), placements(std::move(per_axis)) {
  const int64_t dims = std::ssize(shape);
  if (placements.size() != mesh.shape().size()) {
    fail("distribute", "placements must have one entry for each of the mesh's ",
         mesh.shape().size(), " axes, but has ", placements.size());
  }
  if (std::any_of(shape.begin(), shape.end(), [](int64_t extent) { return extent < 0; })) {
    fail("distribute", "the array's shape must not be negative");
  }
  boxes = {{Extents(dims), shape}};
  for (size_t axis = 0; axis < placements.size(); ++axis) {
    const std::optional<int64_t> given = placements[axis].dim;
    if (given && (*given < -dims || *given >= dims)) {
      fail("distribute", "Shard(", *given, ") must name one of the array's ", dims, " dimensions");
    }
    // Each mesh axis splits the boxes that the earlier axes made. As in DTensor, the size of a part
    // is rounded up, so the last parts may be short or empty.
    const int64_t parts = mesh.shape()[axis];
    for (const Box& outer : std::exchange(boxes, {})) {
      for (int64_t part = 0; part < parts; ++part) {
        Box& box = boxes.emplace_back(outer);
        box.first_copy = outer.first_copy && (given || part == 0);
        if (given) {
          const int64_t dim = (*given + dims) % dims;
          const int64_t chunk = (outer.shape[dim] + parts - 1) / parts;
          const int64_t begin = std::min(part * chunk, outer.shape[dim]);
          box.offset[dim] += begin;
          box.shape[dim] = std::min(chunk, outer.shape[dim] - begin);
        }
      }
    }
  }
}

int64_t Layout::place_in_whole(const Box& box, int64_t place_in_box) const {
  int64_t place = 0;
  int64_t stride = 1;
  for (size_t dim = shape.size(); dim-- > 0;) {
    place += (box.offset[dim] + place_in_box % box.shape[dim]) * stride;
    place_in_box /= box.shape[dim];
    stride *= shape[dim];
  }
  return place;
}

Logits::Logits(const Layout& layout, std::span<const View> shards) {
  if (shards.size() != layout.boxes.size()) {
    fail("Logits", "there must be a shard for each of ", layout.boxes.size(), " devices");
  }
  for (size_t device = 0; device < shards.size(); ++device) {
    add(layout, device, shards[device]);
  }
}

Dims Logits::dims_of(const Extents& extents) {
  if (extents.empty()) {
    fail("Logits", "the array must have a dimension");
  }
  Dims dims;
  for (const int64_t extent : extents) {
    dims.push_back(extent);
  }
  return dims;
}

// Device 0's shard sets the type and location of the whole. A shard that repeats an earlier
// device's is left out.
void Logits::add(const Layout& layout, size_t device, const View& shard) {
  if (device == 0) {
    View::operator=(View(nullptr, shard.dtype, dims_of(layout.shape)).at(shard.location));
  }
  if (const Box& box = layout.boxes[device]; box.first_copy) {
    pieces.push_back({shard, shape.count > 1 ? box.offset[0] : 0, box.offset.back()});
  }
}

}  // namespace lotcast
