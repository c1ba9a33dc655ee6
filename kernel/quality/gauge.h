// Counts what the rules of quality ask about a document. Their limits are Python's.
#pragma once

#include <vector>

#include "quality/words.h"

namespace tokenloom {

constexpr u32 kLongestRun = 10;

struct Repeats {
  u32 all;
  // Those that equal an earlier one, and their characters.
  u32 repeated;
  u32 characters;
};

// In the order of `Measures` in pipeline/quality/measures.py.
struct Measures {
  u32 characters;
  // Words and marks of punctuation.
  u32 tokens;
  u32 words, word_characters;
  // Words with a letter; those of them with a capital, and with a letter beyond ASCII.
  u32 lettered, capitalized, beyond_ascii;
  // Words that the lexicon calls common, and how many of its stop words occur.
  u32 common, stop_words;
  u32 hashes, ellipses;
  // Blank lines count here, and not in `filled_lines`.
  u32 lines, bullet_lines, ellipsis_lines;
  Repeats paragraphs, filled_lines;
  // For runs of 2 tokens and up: the characters in all occurrences of the commonest run, and in
  // the runs that repeat an earlier one.
  std::array<u32, kLongestRun - 1> commonest, repeated;
};

class Gauge {
 public:
  // A word's bits in the lexicon. Each stop word has a bit of its own, from the first up.
  static constexpr u32 kCommon = 2, kFirstStopWord = 4;
  static constexpr size_t kMostCharacters = 1 << 21;

  // `traits` has an entry for each code point.
  Gauge(const u16* traits, const Lexicon& lexicon) : traits_(traits), lexicon_(lexicon) {}

  // Of the first kMostCharacters, which bounds its time and memory.
  template <class Unit>
  Measures measure(const Unit* text, size_t count);

 private:
  // Counts hashes. Each has a slot, whose number stands for it until the next `clear`.
  class Tally {
   public:
    void clear(size_t most);
    u32 add(u64 hash);
    u32& count(u32 slot) { return counts_[slot]; }

   private:
    std::vector<u64> hashes_;
    std::vector<u32> counts_;
  };

  struct Run {
    u64 hash;
    u32 start, slot;
  };

  template <class Unit>
  void count_words(const Unit* text, const Unit* end, Measures& measures);
  template <class Unit>
  void count_lines(const Unit* text, const Unit* end, Measures& measures) const;
  template <class Unit>
  Repeats count_blocks(const Unit* text, const Unit* end, size_t breaks, size_t most);
  void count_runs(Measures& measures);

  const u16* traits_;
  const Lexicon& lexicon_;
  Tally tally_;
  // Each token's hash, and how many characters all the tokens before it have.
  std::vector<u64> tokens_;
  std::vector<u32> before_;
  std::vector<Run> runs_;
};

}  // namespace tokenloom
