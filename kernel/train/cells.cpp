#include "train/cells.h"

#include <unordered_map>

namespace tokenloom {

Cells::Cells(const WordCounts& words, const u32* byte_ids) {
  // For each count: first the cells that its words need, then where the next of them goes.
  std::unordered_map<u64, u64> places;
  words.each([&](const u8*, u32 size, u64 count) {
    if (size > 1) places[count] += size + 1;
    total_ += size * count;
  });
  // A first group of gaps gives the first word a neighbour.
  weights_.push_back(0);
  for (auto& [count, place] : places) {
    const u64 groups = (place + kGroup - 1) / kGroup;
    place = weights_.size() * kGroup;
    weights_.insert(weights_.end(), groups, count);
  }
  if (weights_.size() * kGroup >= kNone) {
    throw InputError("The corpus has over 4 GB of distinct words. Train on a sample of it.");
  }
  cells_.fill(weights_.size() * kGroup, kGap);
  words.each([&](const u8* word, u32 size, u64 count) {
    if (size < 2) return;
    u64& place = places[count];
    for (u32 i = 0; i < size; ++i) cells_[place + i] = byte_ids[word[i]];
    place += size + 1;
  });
}

}  // namespace tokenloom
