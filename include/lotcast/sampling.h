// The sampling calls as free functions, safe to call from any number of threads. lotcast/sampler.h
// describes each.
#pragma once

#include "lotcast/sampler.h"

namespace lotcast {

inline Draw sample(const Logits& logits, const SampleOptions& options = {}) {
  return Sampler::for_this_thread().sample(logits, options);
}
inline void sample(const Logits& logits, const SampleOptions& options, const DrawView& out) {
  Sampler::for_this_thread().sample(logits, options, out);
}

inline Draw sample_from_probs(const View& probs, const ProbsOptions& options = {}) {
  return Sampler::for_this_thread().sample_from_probs(probs, options);
}
inline void sample_from_probs(const View& probs, const ProbsOptions& options, const DrawView& out) {
  Sampler::for_this_thread().sample_from_probs(probs, options, out);
}

inline Draw verify(const Logits& logits, const Drafts& drafts, const SampleOptions& options = {}) {
  return Sampler::for_this_thread().verify(logits, drafts, options);
}
inline void verify(const Logits& logits, const Drafts& drafts, const SampleOptions& options,
                   const DrawView& out) {
  Sampler::for_this_thread().verify(logits, drafts, options, out);
}

inline Values<float> score(const Logits& logits, const View& tokens,
                           const SampleOptions& options = {}) {
  return Sampler::for_this_thread().score(logits, tokens, options);
}
inline void score(const Logits& logits, const View& tokens, const SampleOptions& options,
                  const ValuesView& out) {
  Sampler::for_this_thread().score(logits, tokens, options, out);
}

inline Draw score_ranked(const Logits& logits, const View& tokens,
                         const SampleOptions& options = {}) {
  return Sampler::for_this_thread().score_ranked(logits, tokens, options);
}
inline void score_ranked(const Logits& logits, const View& tokens, const SampleOptions& options,
                         const DrawView& out) {
  Sampler::for_this_thread().score_ranked(logits, tokens, options, out);
}

inline Values<float> probabilities(const Logits& logits, const SampleOptions& options = {}) {
  return Sampler::for_this_thread().probabilities(logits, options);
}
inline void probabilities(const Logits& logits, const SampleOptions& options,
                          const ValuesView& out) {
  Sampler::for_this_thread().probabilities(logits, options, out);
}

inline Values<int32_t> kept(const Logits& logits, const SampleOptions& options = {}) {
  return Sampler::for_this_thread().kept(logits, options);
}
inline void kept(const Logits& logits, const SampleOptions& options, const ValuesView& out) {
  Sampler::for_this_thread().kept(logits, options, out);
}

}  // namespace lotcast
