// Many texts to one flat array of ids.
#pragma once

#include "encode/id_encoder.h"

namespace tokenloom {

struct Batch {
  Buffer<u32> ids;
  // Text i has the ids from bounds[i] to bounds[i + 1].
  Buffer<std::int64_t> bounds;
};

// How much to reserve. It is address space only: pages that stay unused are never touched.
size_t expected_ids(std::span<const Source> sources);

// Shares the sources among threads, which call encode(thread, source, call, ids) to append ids.
Batch join_encodings(std::span<const Source> sources, std::span<const size_t> runs, size_t threads,
                     const Call& call,
                     Callback<void(size_t, size_t, const Call&, Buffer<u32>&)> encode);

// One thread for each encoder; `runs` is from plan_runs.
Batch encode_batch(std::span<const Source> sources, std::span<const size_t> runs,
                   std::span<IdEncoder* const> encoders, const Call& call);

// How many ids encode_batch would give in all.
u64 count_batch(std::span<const Source> sources, std::span<const size_t> runs,
                std::span<IdEncoder* const> encoders, const Call& call);

// What stands before and after each document of a dataset.
struct Separators {
  std::span<const u32> before, after;
};

// Appends each text between its separators, and where it ends. All ids must fit an `Id`. Only one
// text's ids are ever held at full width, so they are narrowed while they are still in the cache.
template <class Id>
void encode_documents(std::span<const Source> sources, const Separators& separators,
                      IdEncoder& encoder, const Call& call, Buffer<Id>& ids,
                      Buffer<std::int64_t>& ends) {
  ids.room(expected_ids(sources));
  Buffer<u32>& own = encoder.spare;
  for (const Source& source : sources) {
    own.clear();
    if (source.opens) own.append(separators.before.data(), separators.before.size());
    encoder.encode(source, call, own);
    if (source.closes) own.append(separators.after.data(), separators.after.size());
    ids.extend_to(std::copy(own.begin(), own.end(), ids.room(own.size())));
    if (source.closes) ends.push(ids.size());
  }
  own.reset();
}

}  // namespace tokenloom
