// What the GPU tests need beyond the library. on_cuda.cpp and on_standin.cpp each supply it.
#pragma once

#include <functional>
#include <vector>

namespace lotcast::test {

std::vector<int> gpus();
void* new_stream();
// Records what `calls` adds to the stream, and returns a function that replays it there.
std::function<void()> capture(void* stream, const std::function<void()>& calls);

}  // namespace lotcast::test
