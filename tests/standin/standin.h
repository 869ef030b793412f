// What tests can ask of the stand-in, from C++ or through ctypes. A stream is any address.
#pragma once

#include <cstdint>

extern "C" {
#pragma GCC visibility push(default)
// During a capture, the stream's launches are recorded and not run. Each stream keeps one graph.
void standin_begin_capture(void* stream);
void standin_end_capture(void* stream);
void standin_replay(void* stream);

struct StandinCounts {
  int64_t launches, borrows, allocations, waits;
  void* last_stream;
};
StandinCounts* standin_counts();

// A memcpy that may also read and write device memory.
void standin_copy(void* to, const void* from, uint64_t bytes);
#pragma GCC visibility pop
}
