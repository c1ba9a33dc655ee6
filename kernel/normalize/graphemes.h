// Extended grapheme clusters (Unicode Standard Annex 29).
#pragma once

#include "core/tables.h"
#include "core/text.h"

namespace tokenloom {

class Graphemes {
 public:
  explicit Graphemes(const Section& section) : classes_(section) {}

  // A start of a cluster between `floor`, which is one, and `position`; usually the nearest.
  u32 start_before(const Text& text, u32 floor, u32 position) const {
    while (position > floor) {
      const u32 before = char_before(text.data, position);
      if (bond(at(text, before), at(text, position)) == kBreak) break;
      position = before;
    }
    return position;
  }

  u32 end_of(const Text& text, u32 position) const {
    u8 last = at(text, position);
    bool pictograph = kind(last) == kPictograph, consonant = conjunct(last) == kConsonant;
    bool linked = false, odd_flags = kind(last) == kRegional;
    for (position += char_width(text.data[position]); position < text.size;
         position += char_width(text.data[position])) {
      const u8 next = at(text, position);
      const Bond between = bond(last, next);
      const bool earned = kind(next) == kRegional     ? odd_flags
                          : kind(next) == kPictograph ? pictograph
                                                      : linked;
      if (between == kBreak || (between == kDepends && !earned)) break;
      const bool extends = kind(next) == kExtend || kind(next) == kJoiner;
      pictograph = kind(next) == kPictograph || (pictograph && extends && kind(last) != kJoiner);
      consonant = conjunct(next) == kConsonant || (consonant && conjunct(next) > kConsonant);
      linked = consonant && conjunct(next) != kConsonant && (linked || conjunct(next) == kLinker);
      odd_flags = kind(next) == kRegional && !odd_flags;
      last = next;
    }
    return position;
  }

 private:
  // clang-format off
  enum Kind {
    kOther, kReturn, kLineFeed, kControl, kExtend, kJoiner, kRegional, kPrepend, kSpacingMark,
    kLead, kVowel, kTail, kOpenSyllable, kClosedSyllable, kPictograph,
  };
  // clang-format on
  enum Conjunct { kConsonant = 1, kConjunctExtend, kLinker };
  enum Bond { kBreak, kJoin, kDepends };

  static u32 kind(u8 entry) { return entry & 15; }
  static u32 conjunct(u8 entry) { return entry >> 4; }
  u8 at(const Text& text, u32 position) const {
    return classes_[read_char(text.data + position).code];
  }

  static Bond bond(u8 left, u8 right) {
    const u32 a = kind(left), b = kind(right);
    if (a == kReturn && b == kLineFeed) return kJoin;
    if ((a >= kReturn && a <= kControl) || (b >= kReturn && b <= kControl)) return kBreak;
    if (b == kExtend || b == kJoiner || b == kSpacingMark || a == kPrepend) return kJoin;
    if (a == kLead && b >= kLead && b <= kClosedSyllable && b != kTail) return kJoin;
    if ((a == kOpenSyllable || a == kVowel) && (b == kVowel || b == kTail)) return kJoin;
    if ((a == kClosedSyllable || a == kTail) && b == kTail) return kJoin;
    const bool depends = (a == kRegional && b == kRegional) || (a == kJoiner && b == kPictograph) ||
                         (conjunct(left) > kConsonant && conjunct(right) == kConsonant);
    return depends ? kDepends : kBreak;
  }

  CodeTable<u8> classes_;
};

}  // namespace tokenloom
