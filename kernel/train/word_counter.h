// The encoder's loop with a tally for its sink.
#pragma once

#include "encode/walker.h"
#include "train/word_counts.h"

namespace tokenloom {

class WordCounter final : public Walker {
 public:
  // A word of more than `longest_word` bytes counts as several. That must be 4 or more.
  WordCounter(const Pipeline& pipeline, u32 longest_word, WordCounts& counts)
      : Walker(pipeline), longest_word_(longest_word), counts_(counts) {}

  // As if the text occurred `times` times.
  void count(const Source& source, u64 times, const Call& call) {
    times_ = times;
    walk(source, call, false);
  }

 private:
  void on_added(u32, const Text&) override {}

  void on_cached_pieces(const Text& text, const Pieces& pieces) override {
    const bool are_words = pieces_are_words();
    for (u32 i = 0; i < pieces.count; ++i) {
      const Text piece = text.slice(pieces.begins[i], pieces.ends[i]);
      are_words ? queue(piece) : run_stages(pipeline_.cached_stage + 1, piece);
    }
    flush();
  }

  void on_word(const Text& word) override {
    queue(word);
    flush();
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
    counts_.add(queued_);
    queued_.clear();
  }

  u32 longest_word_;
  WordCounts& counts_;
  u64 times_ = 1;
  Buffer<WordCounts::Word> queued_;
};

}  // namespace tokenloom
