// The one collective that ranks need. lotcast/mpi.h has a transport; any other is these three
// calls.
#pragma once

#include <cstddef>
#include <span>

namespace lotcast {

class Group {
 public:
  virtual ~Group() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Fills `all` with every rank's `mine`, in rank order. All are of one size. Throws on failure.
  virtual void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) = 0;
};

}  // namespace lotcast
