// Binds mesh layouts, reads distributed logits, and runs all-gathers through a Python group.
#include "mesh.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "arrays/fail.h"
#include "gil.h"

namespace lotcast::python {

Group* Collective::join(nb::handle group) {
  static PyObject* adapt = nullptr;
  if (!group.is_valid() || group.is_none()) {
    return nullptr;
  }
  const nb::object adapted = import_attribute(adapt, "lotcast._groups", "adapt")(group);
  rank_ = nb::cast<int>(adapted.attr("rank"));
  size_ = nb::cast<int>(adapted.attr("size"));
  if (rank_ < 0 || rank_ >= size_) {
    fail("group", "this process must be a member, but has rank ", rank_, " of ", size_);
  }
  transport_ = adapted;
  return this;
}

void Collective::all_gather(std::span<const std::byte> mine, std::span<std::byte> all) {
  const Locked locked;
  const auto view = [](std::span<const std::byte> bytes) {
    return nb::steal(
        PyMemoryView_FromMemory(const_cast<char*>(reinterpret_cast<const char*>(bytes.data())),
                                std::ssize(bytes), PyBUF_WRITE));
  };
  transport_.attr("all_gather")(view(mine), view(all));
}

// The stream is torch's current one, which its collectives follow.
void Collective::all_gather_on_gpu(std::span<const std::byte> mine, std::span<std::byte> all,
                                   Location where) {
  const Locked locked;
  const nb::object gather = nb::getattr(transport_, "all_gather_on_gpu", nb::none());
  if (gather.is_none()) {
    Group::all_gather_on_gpu(mine, all, where);
  }
  const nb::object wrap = nb::module_::import_("lotcast._torch").attr("device_bytes");
  const auto tensor = [&](std::span<const std::byte> bytes) {
    return wrap(reinterpret_cast<uintptr_t>(bytes.data()), bytes.size(), where.gpu);
  };
  gather(tensor(mine), tensor(all));
}

Location where_is(nb::handle array) noexcept {
  try {
    return is_on_gpu(array) ? Arrays("")
                                  .read("", array.attr("new_empty")(
                                                0, nb::arg("dtype") =
                                                       nb::module_::import_("torch").attr("int32")))
                                  .location
                            : Location();
  } catch (...) {
    return {};
  }
}

Logits read_logits(Arrays& arrays, const char* name, nb::handle input) {
  static PyObject* distributed = nullptr;
  if (!input.type().is(import_attribute(distributed, "lotcast._mesh", "DistributedArray"))) {
    arrays.follow(input);
    return arrays.read_floats(name, input);
  }
  std::vector<View> shards;
  for (const nb::handle shard : input.attr("shards")) {
    arrays.follow(shard);
    shards.push_back(arrays.read_floats(name, shard));
  }
  return {nb::cast<const Layout&>(input.attr("_layout")), shards};
}

void bind_mesh(nb::module_& module) {
  module.def("mesh_size", [](Extents shape) { return Mesh(std::move(shape)).size(); });
  nb::class_<Layout>(module, "Layout")
      .def("__init__",
           [](Layout* self, const Extents& shape, const Extents& mesh, const Extents& grid,
              const std::vector<std::optional<int64_t>>& dims) {
             std::vector<Placement> placements;
             placements.reserve(dims.size());
             for (const std::optional<int64_t>& dim : dims) {
               placements.push_back({dim});
             }
             new (self) Layout(shape, Mesh(mesh).first(grid), placements);
           })
      .def("boxes", [](const Layout& layout) {
        nb::list boxes;
        for (const Box& box : layout.boxes) {
          boxes.append(nb::make_tuple(box.offset, box.shape, box.first_copy));
        }
        return boxes;
      });
}

}  // namespace lotcast::python
