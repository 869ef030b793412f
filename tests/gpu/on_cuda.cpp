#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <memory>

#include "machine.h"

namespace lotcast::test {

std::vector<int> gpus() {
  return {0};
}

void* new_stream() {
  cudaStream_t stream = nullptr;
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  return stream;
}

std::function<void()> capture(void* stream, const std::function<void()>& calls) {
  auto* on = static_cast<cudaStream_t>(stream);
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamBeginCapture(on, cudaStreamCaptureModeGlobal), cudaSuccess);
  calls();
  EXPECT_EQ(cudaStreamEndCapture(on, &graph), cudaSuccess);
  cudaGraphExec_t made = nullptr;
  EXPECT_EQ(cudaGraphInstantiate(&made, graph, 0), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  return [on, ready = std::shared_ptr<CUgraphExec_st>(made, cudaGraphExecDestroy)] {
    EXPECT_EQ(cudaGraphLaunch(ready.get(), on), cudaSuccess);
  };
}

}  // namespace lotcast::test
