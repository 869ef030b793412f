// An MPI communicator as a Group. This optional header is the only one that needs mpi.h.
#pragma once

#include <mpi.h>

#include <climits>
#include <stdexcept>
#include <string>

#include "lotcast/group.h"

namespace lotcast {

/// Borrows the communicator. A failure aborts or throws, as its error handler says.
class MpiGroup final : public Group {
 public:
  explicit MpiGroup(MPI_Comm communicator) : communicator_(communicator) {
    int is_inter = 0;
    check(MPI_Comm_test_inter(communicator, &is_inter));
    if (is_inter != 0) {
      throw std::invalid_argument("group must be an intracommunicator; use MPI_Intercomm_merge");
    }
    check(MPI_Comm_rank(communicator, &rank_));
    check(MPI_Comm_size(communicator, &size_));
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    check(mine.size() > INT_MAX ? MPI_ERR_COUNT : MPI_SUCCESS);
    const auto count = static_cast<int>(mine.size());
    check(MPI_Allgather(mine.data(), count, MPI_BYTE, all.data(), count, MPI_BYTE, communicator_));
  }

 private:
  static void check(int code) {
    if (code != MPI_SUCCESS) {
      char text[MPI_MAX_ERROR_STRING];
      int length = 0;
      MPI_Error_string(code, text, &length);
      throw std::runtime_error("MPI: " + std::string(text, length));
    }
  }

  MPI_Comm communicator_;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace lotcast
