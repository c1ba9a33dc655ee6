// The distinct words of a corpus laid end to end, one cell for each symbol, as they get merged.
#pragma once

#include <vector>

#include "encode/pipeline.h"
#include "train/word_counts.h"

namespace tokenloom {

// A token's first and last cells hold its mark, so that both neighbours are found without links.
// Words of one count lie together and share a weight.
class Cells {
 public:
  // The mark between words. A token's is its id plus one.
  static constexpr u32 kGap = 0;

  // Each word starts as the pipeline's model spells it, or with `by_byte` as its bytes.
  // One that `barred` flags never merges. No id will reach `vocab_size`.
  Cells(const WordCounts& words, const Pipeline& pipeline, bool by_byte, const u8* barred,
        u32 vocab_size);

  // Calls visit(cells) with the cells at their own width. Merging mostly waits for them.
  template <class F>
  void with_cells(F visit) const {
    if (narrow_) return visit(reinterpret_cast<u16*>(cells_.data()));
    visit(reinterpret_cast<u32*>(cells_.data()));
  }

  u32 size() const { return weights_.size() * kGroup; }
  const u64& weight(u32 at) const { return weights_[at / kGroup]; }
  // The tokens of the corpus, and the highest of their marks, before any merge.
  u64 total() const { return total_; }
  u32 highest() const { return highest_; }

  static constexpr u32 kGroup = 256;

 private:
  Pages cells_;
  bool narrow_;
  std::vector<u64> weights_;
  u64 total_ = 0;
  u32 highest_ = 0;
};

}  // namespace tokenloom
