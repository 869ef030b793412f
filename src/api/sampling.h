// How a checked sampling call runs. The public calls and Python's bindings both come through here.
#pragma once

#include <mutex>

#include "backend/device.h"

namespace lotcast::api {

// What a Sampler holds.
struct SamplerState {
  SamplerConfig config;                    // A vocab_size of 0 accepts rows of any width.
  std::shared_ptr<backend::State> device;  // Null for the default one.
  backend::Memory memory;

  // The lock that guards `memory`. A fork during a call may leave the memory half freed, so the
  // child process leaks it and starts afresh.
  std::mutex& turn() {
    return turn_.get([this] { std::construct_at(&memory); });
  }

 private:
  parallel::ForkSafe<std::mutex> turn_;
};

// These check the outputs, and hand the call to the back end that holds its logits.
void run(SamplerState& sampler, const sampling::Call& call, const DrawView& out);
void run(SamplerState& sampler, const sampling::Call& call, const ValuesView& out);

}  // namespace lotcast::api
