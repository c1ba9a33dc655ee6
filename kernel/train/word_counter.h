// The encoder's loop with a tally for its sink.
#pragma once

#include "encode/walker.h"
#include "train/word_counts.h"

namespace tokenloom {

class WordCounter final : public Walker {
 public:
  // A word of more than `longest_word` bytes counts as several. That must be 4 or more.
  // `characters` is about how many it will be given. `counts` is complete only after `finish`.
  WordCounter(const Pipeline& pipeline, u32 longest_word, size_t characters, WordCounts& counts)
      : Walker(pipeline),
        longest_word_(longest_word),
        counts_(counts),
        recent_(std::bit_ceil(std::clamp<size_t>(characters / 64, 1, kMostRecent))) {
    counts.reserve(std::min(characters / 64, kMostReserved));
  }

  // As if the text occurred `times` times.
  void count(const Source& source, u64 times, const Call& call) {
    times_ = times;
    walk(source, call, false);
  }

  void finish() {
    for (Recent& recent : recent_) retire(std::exchange(recent, {}));
    flush();
  }

 private:
  // Most words are short and common. They are counted in a table that the processor's cache holds,
  // and reach `counts_` only when another takes their slot.
  struct Recent {
    Key key{0, 0};
    u64 count = 0;
  };
  static constexpr size_t kMostRecent = 1 << 14, kMostReserved = 1 << 17, kBlock = 256;

  void on_added(u32, const Text&) override {}

  void on_cached_pieces(const Text& text, const Pieces& pieces) override {
    if (!pieces_are_words()) return Walker::on_cached_pieces(text, pieces);
    for (u32 done = 0; done < pieces.count; done += kBlock) {
      count_block(text.data, pieces.begins + done, pieces.ends + done,
                  std::min<u32>(kBlock, pieces.count - done));
    }
  }

  void on_word(const Text& word) override {
    const u32 begin = 0;
    count_block(word.data, &begin, &word.size, 1);
  }

  void count_block(const u8* text, const u32* begins, const u32* ends, u32 count) {
    const u32 longest = std::min(longest_word_, kShortKeyBytes);
    const u64 times = times_, mask = recent_.size() - 1;
    Recent* const table = recent_.data();
    Key keys[kBlock];
    u32 slots[kBlock], missed[kBlock], misses = 0;
    for (u32 i = 0; i < count; ++i) {
      const u32 size = std::min(ends[i] - begins[i], longest + 1);
      // A longer word gets a key that no slot holds, by its size.
      keys[i] = short_key(text + begins[i], size);
      slots[i] = hash_of(keys[i]) & mask;
      __builtin_prefetch(table + slots[i]);
    }
    for (u32 i = 0; i < count; ++i) {
      Recent& recent = table[slots[i]];
      const u64 is_hit = recent.key == keys[i];
      recent.count += times & -is_hit;
      missed[misses] = i;
      misses += !is_hit;
    }
    for (const u32 i : std::span(missed, misses)) {
      Recent& recent = table[slots[i]];
      if (ends[i] - begins[i] > longest) {
        queue({text + begins[i], ends[i] - begins[i]});
      } else if (recent.key == keys[i]) {
        recent.count += times;
      } else {
        retire(std::exchange(recent, {keys[i], times}));
      }
    }
    // The queue points into the text.
    if (!queued_.empty() || retired_.size() >= kBlock) flush();
  }

  void retire(const Recent& recent) {
    if (recent.key.high) retired_.push(recent);
  }

  void queue(Text word) {
    while (word.size > longest_word_) {
      const u32 cut = char_before(word.data, longest_word_ + 1);
      queued_.push({word.data, cut, times_});
      word = word.slice(cut, word.size);
    }
    queued_.push({word.data, word.size, times_});
  }

  void flush() {
    for (const Recent& recent : retired_) {
      const u32 size = recent.key.high >> 56;
      queued_.push({reinterpret_cast<const u8*>(&recent.key), size, recent.count});
    }
    counts_.add(queued_);
    queued_.clear();
    retired_.clear();
  }

  u32 longest_word_;
  WordCounts& counts_;
  u64 times_ = 1;
  std::vector<Recent> recent_;
  Buffer<Recent> retired_;
  Buffer<WordCounts::Word> queued_;
};

}  // namespace tokenloom
