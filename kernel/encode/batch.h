// Many texts to one flat array of ids.
#pragma once

#include "encode/id_encoder.h"

namespace tokenloom {

struct Batch {
  Buffer<u32> ids;
  // Text i has the ids from bounds[i] to bounds[i + 1].
  Buffer<std::int64_t> bounds;
};

// One thread for each encoder; `runs` is from plan_runs.
Batch encode_batch(std::span<const Source> sources, std::span<const size_t> runs,
                   std::span<IdEncoder* const> encoders, const Call& call);

}  // namespace tokenloom
