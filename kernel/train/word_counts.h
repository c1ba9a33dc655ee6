// How often each distinct word occurs: the encoder's loop with a tally for its sink.
#pragma once

#include "core/hash.h"
#include "encode/walker.h"

namespace tokenloom {

class WordCounts {
 public:
  WordCounts() { resize(1 << 12); }

  void prefetch(const Key& key) const { __builtin_prefetch(slots_ + (hash_of(key) & mask_)); }
  // `word` is padded, and `key` is its key_of.
  void add(const u8* word, u32 size, const Key& key, u64 count);

  // Calls visit(word, size, count), in no useful order. The words are padded.
  void each(Callback<void(const u8*, u32, u64)> visit) const;

 private:
  // A short word is its own key. A long one is in the arena.
  struct Slot {
    Key key;
    u64 count;
    u64 offset;
  };

  void resize(size_t slots);

  Pages table_;
  Slot* slots_ = nullptr;
  size_t mask_ = 0, entries_ = 0;
  Buffer<u8> arena_;
};

class WordCounter final : public Walker {
 public:
  using Walker::Walker;

  void count(const Source& source, const Call& call) { walk(source, call, false); }

  WordCounts counts;

 private:
  void on_added(u32, const Text&) override {}
  void on_cached_pieces(const Text& text, const Pieces& pieces) override;
  void on_word(const Text& word) override;
};

}  // namespace tokenloom
