// The buffers for one round: an all-gather of equal-sized messages, one from each shard of a row.
#pragma once

#include <cstdint>
#include <vector>

#include "lotcast/group.h"

namespace lotcast::parallel {

// The buffers are kept from call to call.
class Exchange {
 public:
  // Makes room for a message of `bytes` from each local shard. With no group, all shards are local.
  // A later round of up to `most_bytes` then allocates nothing.
  void open(Group* group, int local_shards, size_t bytes, size_t most_bytes = 0) {
    const size_t ranks = group != nullptr ? group->size() : 0;
    group_ = group;
    words_ = words_for(bytes);
    mine_.reserve(words_for(most_bytes) * local_shards);
    mine_.assign(words_ * local_shards, 0);
    all_.reserve(mine_.capacity() * ranks);
    all_.resize(mine_.size() * ranks);
  }

  template <class T>
  T* outgoing(int local_shard) {
    return reinterpret_cast<T*>(mine_.data() + words_ * local_shard);
  }

  // Every rank must have opened the round with the same size, so all of them skip an empty one.
  void run() {
    if (group_ != nullptr && words_ > 0) {
      group_->all_gather(std::as_bytes(std::span(mine_)), std::as_writable_bytes(std::span(all_)));
    }
  }

  template <class T>
  const T* incoming(int shard) const {
    return reinterpret_cast<const T*>((group_ != nullptr ? all_ : mine_).data() + words_ * shard);
  }

  size_t held_bytes() const { return (mine_.capacity() + all_.capacity()) * sizeof(uint64_t); }

 private:
  static size_t words_for(size_t bytes) {
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
  }

  Group* group_ = nullptr;
  size_t words_ = 0;
  std::vector<uint64_t> mine_;
  std::vector<uint64_t> all_;
};

}  // namespace lotcast::parallel
