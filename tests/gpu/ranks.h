// A group whose ranks are threads on one GPU. Messages pass through the host.
#pragma once

#include <barrier>
#include <thread>

#include "mirror.h"

namespace lotcast::test {

class ThreadRank final : public Group {
 public:
  ThreadRank(int rank, std::barrier<>& barrier, std::vector<std::vector<std::byte>>& board)
      : rank_(rank), barrier_(barrier), board_(board) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(board_.size()); }
  void all_gather(std::span<const std::byte>, std::span<std::byte>) override {
    FAIL() << "a call on a GPU used the host's collective";
  }

  void all_gather_on_gpu(std::span<const std::byte> mine, std::span<std::byte> all,
                         Location where) override {
    cuda::Gpu& gpu = gpu_at(where.gpu);
    sent.push_back(mine.size());
    board_[rank_].resize(mine.size());
    gpu.copy(board_[rank_].data(), mine.data(), mine.size(), where.stream);
    barrier_.arrive_and_wait();
    for (int other = 0; other < size(); ++other) {
      EXPECT_EQ(board_[other].size(), mine.size());
      gpu.copy(all.data() + other * mine.size(), board_[other].data(), mine.size(), where.stream);
    }
    barrier_.arrive_and_wait();
  }

  std::vector<size_t> sent;

 private:
  int rank_;
  std::barrier<>& barrier_;
  std::vector<std::vector<std::byte>>& board_;
};

// Calls body(its own mirror, its rank) on each of so many threads.
template <class Body>
void run_ranks(int gpu, int size, const Body& body) {
  std::barrier barrier(size);
  std::vector<std::vector<std::byte>> board(size);
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank, mirror = std::make_shared<Mirror>(gpu)] {
      ThreadRank group(rank, barrier, board);
      body(*mirror, group);
    });
  }
}

}  // namespace lotcast::test
