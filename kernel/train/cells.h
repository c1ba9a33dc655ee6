// The distinct words of a corpus laid end to end, one cell for each byte, as they get merged.
#pragma once

#include <vector>

#include "train/word_counts.h"

namespace tokenloom {

// A token's first cell holds its id. If it has more, its last holds the id with kTail, so that
// both neighbours are found without links. Words of one count lie together and share a weight.
class Cells {
 public:
  static constexpr u32 kTail = 1u << 31;
  static constexpr u32 kGap = kNone;

  Cells(const WordCounts& words, const u32* byte_ids);

  u32 size() const { return cells_.size(); }
  u32& operator[](u32 at) const { return cells_[at]; }
  u64 weight(u32 at) const { return weights_[at / kGroup]; }
  // The bytes of the corpus.
  u64 total() const { return total_; }

 private:
  static constexpr u32 kGroup = 256;

  Buffer<u32> cells_;
  std::vector<u64> weights_;
  u64 total_ = 0;
};

}  // namespace tokenloom
