// The one collective that ranks need, an all-gather. lotcast/mpi.h and lotcast/nccl.h implement it;
// for any other transport, derive from Group.
#pragma once

#include <cstddef>
#include <span>

#include "lotcast/view.h"

namespace lotcast {

class Group {
 public:
  virtual ~Group() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Fills `all` with every rank's `mine`, in rank order. All are of one size. Throws on failure.
  virtual void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) = 0;
  /// The same for device memory, in the order of the location's stream.
  virtual void all_gather_on_gpu(std::span<const std::byte> /*mine*/, std::span<std::byte> /*all*/,
                                 Location /*where*/) {
    throw TypeError("group: arrays on a GPU need a transport for device memory, such as NCCL");
  }
};

}  // namespace lotcast
