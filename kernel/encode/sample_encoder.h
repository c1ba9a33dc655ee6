// Text to ids that are drawn at random from the ways to spell it. Nothing is cached.
#pragma once

#include "encode/batch.h"

namespace tokenloom {

struct Sampling {
  // See Noise.
  double dropout, alpha;
  u64 seed;
  // The number of the first text. With the seed, a text's number decides its sample.
  u64 first;
};

// As encode_batch. A BPE pipeline must have all of its merges.
Batch sample_batch(const Pipeline& pipeline, std::span<const Source> sources,
                   const Sampling& sampling, size_t threads, const Call& call);

}  // namespace tokenloom
