// An NCCL communicator as a Group, for arrays on a GPU. This optional header is the only one that
// needs nccl.h.
#pragma once

#include <nccl.h>

#include <stdexcept>
#include <string>

#include "lotcast/group.h"

namespace lotcast {

/// Borrows the communicator, which must be a blocking one.
class NcclGroup final : public Group {
 public:
  explicit NcclGroup(ncclComm_t communicator) : communicator_(communicator) {
    check(ncclCommUserRank(communicator, &rank_));
    check(ncclCommCount(communicator, &size_));
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_gather(std::span<const std::byte> /*mine*/, std::span<std::byte> /*all*/) override {
    throw TypeError("group: NCCL carries arrays on a GPU, but these are in host memory");
  }

  void all_gather_on_gpu(std::span<const std::byte> mine, std::span<std::byte> all,
                         Location where) override {
    check(ncclAllGather(mine.data(), all.data(), mine.size(), ncclUint8, communicator_,
                        static_cast<cudaStream_t>(where.stream)));
  }

 private:
  static void check(ncclResult_t result) {
    if (result != ncclSuccess) {
      throw std::runtime_error(std::string("NCCL: ") + ncclGetErrorString(result));
    }
  }

  ncclComm_t communicator_;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace lotcast
