// How often each distinct word occurs.
#pragma once

#include <span>

#include "core/hash.h"
#include "core/memory.h"

namespace tokenloom {

class WordCounts {
 public:
  // The bytes are padded.
  struct Word {
    const u8* data;
    u32 size;
    u64 count;
  };

  WordCounts() { reindex(1 << 10); }

  void add(std::span<const Word> words);
  // Spares growing step by step to this many words.
  void reserve(size_t words) {
    if (2 * words > mask_ + 1) reindex(std::bit_ceil(2 * words));
  }
  // Adds each word of `other`, with its count times `factor`, rounded but at least 1.
  void absorb(const WordCounts& other, double factor);

  // Drops the rarest words until the rest cost at most `budget`, and gives the bytes of text that
  // they stood for. Which of equally rare words go depends on their bytes alone.
  u64 shrink(u64 budget, u64 cost_per_word, u64 cost_per_byte);

  // Keeps a sample that costs at most `budget`. A word that stays stands for those that go, so each
  // expected count is what it was. The sample depends on the words and their counts alone.
  void thin(u64 budget, u64 cost_per_word, u64 cost_per_byte);

  // Drops the words that some document repeats, if fewer than `least` hold them.
  void drop_bursts(const WordCounts& documents, u64 least);

  u64 count_of(const Word& word) const;
  size_t size() const { return size_; }
  // Of the distinct words, once each.
  u64 bytes() const { return records_.size() - size_ * kHeader; }

  // In an order that depends on how threads shared the text, so no result may depend on it.
  template <class F>
  void each(F&& visit) const {
    for (size_t at = 0; at < records_.size();) {
      const Word word = record(at);
      at += kHeader + word.size;
      visit(word);
    }
  }

 private:
  // A record is a count, a size and the bytes.
  static constexpr size_t kHeader = 12;
  // An index entry is the top of the word's hash above its record's place plus one.
  static constexpr u64 kPlaceMask = (u64{1} << 40) - 1;

  Word record(size_t at) const {
    const u8* start = records_.data() + at;
    return {start + kHeader, load<u32>(start + 8), load<u64>(start)};
  }
  u64* index() const { return reinterpret_cast<u64*>(index_.data()); }
  u64& slot_of(const Word& word, u64 hash) const;
  // Gives each word the count that `recount` gives for it, and drops it if that is 0.
  template <class F>
  void revise(F recount);
  void add_one(const Word& word, u64 hash);
  void reindex(size_t slots);

  Buffer<u8> records_;
  Pages index_;
  size_t mask_ = 0, size_ = 0;
};

}  // namespace tokenloom
