// Adapts Python's process groups and distributed arrays to Group and Logits.
#pragma once

#include "arrays.h"
#include "lotcast/group.h"
#include "lotcast/mesh.h"

namespace lotcast::python {

// The `group=` of one call. It is made and destroyed with the GIL, and used without.
class Collective final : public Group {
 public:
  // Returns this, or null if there is no group.
  Group* join(nb::handle group);

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) override;
  void all_gather_on_gpu(std::span<const std::byte> mine, std::span<std::byte> all,
                         Location where) override;

 private:
  nb::object transport_;
  int rank_ = 0;
  int size_ = 0;
};

// Where an array is, even one whose contents are refused. If unknown, it is the host.
Location where_is(nb::handle array) noexcept;

// Reads a plain array or a DistributedArray. Results will be of its kind.
Logits read_logits(Arrays& arrays, const char* name, nb::handle input);

}  // namespace lotcast::python
