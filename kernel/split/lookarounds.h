// Finds the matches of the patterns for numbers and terms, which look too far for an automaton.
#pragma once

#include "core/trie.h"
#include "vector/marks.h"

namespace tokenloom {

// Each group of up to three digits, from the left. Or, if `leading`, only the digits that start a
// longer number and leave the rest a multiple of three.
class NumberFinder {
 public:
  explicit NumberFinder(const Section& section)
      : numbers_(section["numbers"]), leading_(section.flag("leading")) {}

  void find(const Text& text, Callback<void(u32, u32)> found) const {
    Marks digits(numbers_, text);
    for (u32 next = digits.next(0); next < text.size;) {
      u32 start = next, end = next, count = 0;
      for (; next == end && end < text.size && (leading_ || count < 3); ++count) {
        end += char_width(text.data[end]);
        next = digits.next(end);
      }
      if (leading_) {
        if (count < 3 || count % 3 == 0) continue;
        for (end = start, count %= 3; count; --count) end += char_width(text.data[end]);
      }
      found(start, end);
    }
  }

 private:
  ClassTable numbers_;
  bool leading_;
};

// The longest term that no character of a word touches, with the space before it.
class TermFinder {
 public:
  explicit TermFinder(const Section& section)
      : trie_(section, "trie", section.number("count")),
        starters_(section["starters"]),
        in_word_(section["in_word"]) {}

  void find(const Text& text, Callback<void(u32, u32)> found) const {
    Marks starters(starters_, text);
    for (u32 start = starters.next(0); start < text.size;) {
      const u32 size = size_at(text, start);
      // No term ends in a space, so this one is not part of the last match.
      if (size) found(start - (start > 0 && text.data[start - 1] == ' '), start + size);
      start = starters.next(start + std::max(size, 1u));
    }
  }

 private:
  u32 size_at(const Text& text, u32 start) const {
    if (start > 0 && in_word(text, char_before(text.data, start))) return 0;
    for (u32 most = text.size - start;;) {
      const u32 size = trie_.longest_prefix(text.data + start, most).size, end = start + size;
      if (size == 0 || end == text.size) return size;
      if (!is_boundary(text.data, end, text.size)) refuse_table("of terms");
      if (!in_word(text, end)) return size;
      most = size - 1;
    }
  }

  bool in_word(const Text& text, u32 at) const { return in_word_[read_char(text.data + at).code]; }

  Trie trie_;
  ClassTable starters_;
  CodeTable<u8> in_word_;
};

}  // namespace tokenloom
