// Where the published word patterns start a piece, worked out for 64 bytes at once.
#pragma once

#include "vector/backend.h"

namespace tokenloom {

// The numbers are chosen so that each group below is cheap to get from the bit planes.
enum WordClass : u32 {
  kSymbol = 1,
  kApostrophe = 2,
  kSlash = 3,
  kSpace = 4,
  kBlank = 5,
  kNewline = 6,
  kNumber = 7,
  kLower = 8,
  kUpper = 9,
  kUncased = 10,
  kMark = 11,
};

struct Groups {
  u64 letter = 0, number = 0, symbol = 0, space = 0, blank = 0, newline = 0;

  Groups() = default;
  explicit Groups(const Block& block) {
    const auto [one, two, four, eight] = block.planes;
    letter = eight;
    number = four & two & one;
    symbol = (one | two) & ~(four | eight);
    blank = four & ~two;
    space = blank & ~one;
    newline = four & two & ~one;
  }
  u64 solid() const { return letter | number | symbol; }
};

struct Verdict {
  u64 starts;
  // Starts that hold whatever comes before or after them.
  u64 sure;
  // Where the masks may be wrong. The automaton decides between the sure starts on either side.
  u64 doubts;
  // Apostrophes that start a piece and may begin a contraction.
  u64 contractions;
};

// Bit i of the result is bit i - n of the text's mask: true of the byte n places back.
inline u64 back(u64 here, u64 before, int n = 1) { return here << n | before >> (64 - n); }
inline u64 ahead(u64 here, u64 after, int n = 1) { return here >> n | after << (64 - n); }

// Adding a seed to a run of ones clears the run from the seed on, and sets the bit after it.
class Ripple {
 public:
  u64 operator()(u64 seeds, u64 runs) {
    const u64 sum = runs + seeds, total = sum + carry_;
    carry_ = (sum < runs) | (total < sum);
    return total;
  }

 private:
  u64 carry_ = 0;
};

class Gpt2Rules {
 public:
  Verdict operator()(const Block& block, const Block& next_block) {
    const Groups is(block), next(next_block);
    const u64 white = is.blank | is.newline;
    const u64 apostrophe = block.is(kApostrophe);
    const u64 after_letter = back(is.letter, last_.letter);
    const u64 after_number = back(is.number, last_.number);
    const u64 opens = (is.letter & ~after_letter) | (is.number & ~after_number) |
                      (is.symbol & ~back(is.symbol, last_.symbol));
    const u64 before_solid = ahead(is.solid(), next.solid());
    const u64 starts = (opens & ~back(is.space, last_.space)) |
                       (white & (~back(white, last_.blank | last_.newline) | before_solid));
    last_ = is;
    return {starts, starts & (after_letter | after_number), white & block.continuation,
            starts & apostrophe & ahead(is.letter, next.letter)};
  }

 private:
  Groups last_;
};

struct WordOptions {
  bool single_digits;
  // A number of up to three digits stays with the word before it.
  bool digits_join_words;
  // A word ends where lower case turns to upper, and slashes may follow a symbol's line breaks.
  bool cased;
  bool contraction_suffixes;
};

// cl100k, o200k and their relatives: a word may take any one character before it.
class PrefixedRules {
 public:
  explicit PrefixedRules(const WordOptions& options) : options_(options) {}

  Verdict operator()(const Block& block, const Block& next_block) {
    const Groups is(block), next(next_block);
    const u64 continuation = block.continuation;
    const u64 after_letter = back(is.letter, last_.letter);
    const u64 after_number = back(is.number, last_.number);
    const u64 after_symbol = back(is.symbol, last_.symbol);

    const u64 symbols = is.symbol & ~after_symbol & ~back(is.space, last_.space);
    const u64 after_lone_symbol = past_symbol_(back(symbols, last_symbols_), continuation);
    const u64 words = is.letter & ~after_letter & ~back(is.blank, last_.blank) &
                      ~(after_lone_symbol & ~continuation);

    const u64 past_absorbed = absorbed_(after_symbol & is.newline, is.newline);
    const u64 white = is.blank | (is.newline & past_absorbed);
    const u64 indents = is.blank & back(is.newline, last_.newline);
    const u64 whites = (white & ~back(white, last_white_)) | indents |
                       (is.blank & ahead(is.solid(), next.solid()));

    Verdict verdict{symbols | words | whites | number_starts(is, next, after_letter, continuation)};
    verdict.doubts =
        (past_indent_(indents, is.blank) & is.newline) | ((is.blank | is.number) & continuation);
    const u64 apostrophe = block.is(kApostrophe) & ahead(is.letter, next.letter);
    u64 after_word = after_letter;
    if (options_.cased) {
      const u64 upper = block.is(kUpper), lower = block.is(kLower), mark = block.is(kMark);
      const u64 either = is.letter & block.planes[1];
      verdict.starts |= upper & back(lower, last_lower_);
      verdict.doubts |= (upper & back(either, last_either_)) | (mark & ~after_letter) |
                        (block.is(kSlash) & past_absorbed);
      if (options_.contraction_suffixes) verdict.doubts |= apostrophe & after_letter;
      after_word &= ~back(mark, last_mark_) & ~block.is(kApostrophe);
      last_lower_ = lower, last_either_ = either, last_mark_ = mark;
    } else {
      verdict.contractions = apostrophe & symbols;
    }
    verdict.sure = (after_word & (is.symbol | is.blank | is.newline)) |
                   (after_number & ~is.number & block.any());
    last_ = is, last_symbols_ = symbols, last_white_ = white;
    return verdict;
  }

 private:
  u64 number_starts(const Groups& is, const Groups& next, u64 after_letter, u64 continuation) {
    if (options_.single_digits) return is.number & ~continuation;
    const u64 after_one = back(is.number, last_.number);
    const u64 after_two = is.number & after_one & back(is.number, last_.number, 2);
    const u64 firsts = is.number & ~after_one;
    u64 starts = firsts | (back(0, last_numbers_, 3) & after_two);
    for (u64 more = starts << 3 & after_two; more; more = more << 3 & after_two) starts |= more;
    last_numbers_ = starts;
    if (!options_.digits_join_words) return starts;
    const u64 long_run = ahead(is.number, next.number) & ahead(is.number, next.number, 2) &
                         ahead(is.number, next.number, 3);
    return starts & ~(firsts & after_letter & ~long_run);
  }

  WordOptions options_;
  Groups last_;
  u64 last_symbols_ = 0, last_white_ = 0, last_numbers_ = 0;
  u64 last_lower_ = 0, last_either_ = 0, last_mark_ = 0;
  Ripple past_symbol_, absorbed_, past_indent_;
};

}  // namespace tokenloom
