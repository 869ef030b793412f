// The arguments of the sampling kernels. Each type names its kernel.
#pragma once

#include "backend/cuda/launch.h"
#include "backend/cuda/numbers.h"
#include "sampling/row_steps.h"
#include "sampling/scratch_needs.h"
#include "sampling/shards/messages.h"

namespace lotcast::cuda {

// What the kernels that read logits have in common.
struct RowWork {
  sampling::Request request;
  NumberTable numbers{};
  sampling::Rows logits{};
  sampling::ScratchNeeds needs{};
  ScratchSpace space{};
  int64_t first_job = 0;   // A cluster does one job, such as a row. This is the first cluster's.
  int64_t top_width = -1;  // The most top tokens that a row may ask for.
  // A bit for each row of the option table that is a list which the host could not check. The
  // kernel checks no other, since each would cost it a trip to memory.
  uint64_t unchecked = 0;
  // These are set in a sharded call, as its rounds produce them.
  sampling::Messages messages{};
  sampling::Merged* merged = nullptr;
};

template <class Writer>
struct Writes : RowWork {
  Writer out;
};
using Draws = Writes<sampling::DrawWriter>;
using Scores = Writes<sampling::ValuesWriter<float>>;

struct Sample : Draws {};
struct SampleFromProbs : Draws {};
struct Verify : Draws {};
struct VerifyByRejection : Draws {};
struct Score : Scores {};
template <class T>
struct KeptSet : Writes<sampling::ValuesWriter<T>> {};

// The rounds of a sharded call. Summarise and Answer are launched once for each local piece.
struct Summarise : RowWork {
  sampling::ShardHeader header;  // All but its entropy.
  sampling::ShardHeader* message;
};
struct Merge : RowWork {
  sampling::Candidates* candidates;
  int64_t least_columns;  // The sum of the shards' widths must lie between these two.
  int64_t most_columns;
  int64_t widest;  // A wider slice would not fit its message.
};
struct Answer : RowWork {
  uint64_t* message;
};
struct DrawMerged : Draws {};
struct ScoreMerged : Scores {};

// Copies slices into the rows at `to`, whose first column is id `to_begin`.
struct CopySlices {
  sampling::Rows from;
  sampling::FlatNodes nodes;
  const sampling::ShardHeader* header;  // If not null, it says where the slices begin and end.
  std::byte* to;
  int64_t to_stride;
  int32_t to_begin;
  int32_t vocab;
};

// Gives each replay of a graph new entropy, by adding the counter `tickets` to the host's value.
struct FreshEntropy {
  uint64_t from_host;
  uint32_t* tickets;
  uint64_t* out;
};

}  // namespace lotcast::cuda
