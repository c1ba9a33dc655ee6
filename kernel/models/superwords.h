// Byte-level BPE whose later merges cross words, in two steps, so that words can still be cached.
//
// No early merge can join two words, so each word is merged alone. The late merges then run over
// the words' tokens, and only where two neighbours could end up in one token.
#pragma once

#include <bitset>

#include "core/trie.h"
#include "models/model.h"
#include "models/pair_table.h"

namespace tokenloom {

class Superwords {
 public:
  // `whole` is the section of the model that has all merges.
  Superwords(const Section& section, const Section& whole, u32 id_limit);

  // Has the early merges alone.
  const Model& early() const { return *early_; }

  // A phrase is what the pre-tokenizers leave. False if only the whole model can encode it.
  bool takes(const Text& phrase) const;

  // Writes the places from `begin` to `end` at which a word starts, given the byte before.
  u32* word_starts(const u8* text, u32 begin, u32 end, u32* to) const {
    for (u32 at = begin; at < end; ++at) {
      *to = at;
      to += parts_[text[at - 1] << 8 | text[at]];
    }
    return to;
  }

  // Runs the late merges on `ids` from `first` on, which are the early tokens of phrases that lie
  // end to end from `begin`.
  void merge(Buffer<u32>& ids, size_t first, u32 begin, std::span<const u32> phrase_ends,
             const Request& request, ModelScratch& scratch) const;

 private:
  static constexpr u32 kFilterBits = 19;

  static u32 bit_of(u32 left, u32 right) {
    return (u64{left} << 22 | right) * 0x9E3779B97F4A7C15 >> (64 - kFilterBits);
  }

  std::unique_ptr<Model> early_;
  PairTable late_;
  // For each two bytes, 1 if no early merge joins them.
  const u8* parts_;
  const u32* sizes_;
  const u32* byte_ids_;
  bool lacks_bytes_ = false;
  Trie whole_words_;
  // Set for each two early tokens that a late merge may join, and by chance for a few others.
  std::bitset<1 << kFilterBits> joinable_;
};

}  // namespace tokenloom
