// Python's process groups and distributed arrays, as the library's.
#pragma once

#include <functional>

#include "arrays.h"
#include "lotcast/group.h"
#include "lotcast/mesh.h"

namespace lotcast::python {

// The `group=` of one call. It is made and destroyed with the GIL, and used without.
class Collective final : public Group {
 public:
  Collective() = default;
  Collective(const Collective&) = delete;
  ~Collective() override;

  // Returns this, or null if there is no group.
  Group* join(nb::handle group);
  Group* join(const nb::dict& keywords);

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) override;
  void all_gather_on_gpu(std::span<const std::byte> mine, std::span<std::byte> all,
                         Location where) override;

  // If it is still set at the end, the call failed before the library could tell the other ranks.
  std::function<void(Group&)> on_error;

 private:
  nb::object transport_;
  int rank_ = 0;
  int size_ = 0;
};

// A plain array or a DistributedArray. Results will be of its kind.
Logits read_logits(Arrays& arrays, const char* name, nb::handle input);

}  // namespace lotcast::python
