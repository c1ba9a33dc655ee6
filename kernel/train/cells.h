// The distinct words of a corpus laid end to end, one cell for each symbol, as they get merged.
#pragma once

#include <vector>

#include "models/model.h"
#include "train/word_counts.h"

namespace tokenloom {

// A token's first cell holds its id. If it has more, its last holds the id with kTail, so that
// both neighbours are found without links. Words of one count lie together and share a weight.
class Cells {
 public:
  static constexpr u32 kTail = 1u << 31;
  static constexpr u32 kGap = kNone;

  // Each word starts as the model's tokens for it. One that `barred` flags never merges.
  Cells(const WordCounts& words, const Model& model, const u8* barred);

  u32 size() const { return cells_.size(); }
  u32& operator[](u32 at) const { return cells_[at]; }
  u64 weight(u32 at) const { return weights_[at / kGroup]; }
  void prefetch(u32 at) const {
    __builtin_prefetch(&cells_[at]);
    __builtin_prefetch(&weights_[at / kGroup]);
  }
  // The tokens of the corpus, before any merge.
  u64 total() const { return total_; }

 private:
  static constexpr u32 kGroup = 64;

  Buffer<u32> cells_;
  std::vector<u64> weights_;
  u64 total_ = 0;
};

}  // namespace tokenloom
