// Cuts text into words and marks of punctuation, much as spaCy cuts English. The published limits
// on shares of words are only met by a text that is cut in that way.
#pragma once

#include <algorithm>
#include <vector>

#include "core/hash.h"

namespace tokenloom {

// The bits of a character's entry in the table that Python makes.
struct Trait {
  static constexpr u16 kSpace = 1, kLetter = 2, kCapital = 4, kDigit = 8;
  // Makes no word by itself.
  static constexpr u16 kPunctuation = 16;
  // Is cut off a word's start, off its end, off a number's end, or out of any place.
  static constexpr u16 kOpens = 32, kCloses = 64, kUnit = 128, kAlone = 256;
  // Is cut out where it leads from a letter or a digit to a letter.
  static constexpr u16 kLinks = 512;
  // Scripts without spaces are cut by length: two ideographs, or five other letters, are a word.
  static constexpr u16 kUnspaced = 1024, kIdeograph = 2048;
  static constexpr u16 kBeyondAscii = 4096, kBullet = 8192;
};

template <class Unit>
u64 hash_units(const Unit* start, const Unit* end) {
  u64 hash = 0;
  for (; start < end; ++start) hash = (std::rotl(hash, 23) ^ *start) * 0x9E3779B97F4A7C15 + 1;
  return hash;
}

// A few words, each with some bits.
class Lexicon {
 public:
  // Keeps its full stop. The other bits mean nothing to the splitter.
  static constexpr u32 kAbbreviation = 1;

  void add(u64 hash, u32 bits) {
    Entry& entry = entries_[place(hash)];
    if (!entry.bits && ++count_ > kSlots / 2) throw InputError("The lexicon has too many words.");
    entry = {hash, entry.bits | bits};
  }
  u32 bits_of(u64 hash) const { return entries_[place(hash)].bits; }

 private:
  static constexpr u32 kSlots = 2048;
  struct Entry {
    u64 hash;
    u32 bits;
  };

  u32 place(u64 hash) const {
    u32 slot = (hash >> 40) % kSlots;
    while (entries_[slot].bits && entries_[slot].hash != hash) slot = (slot + 1) % kSlots;
    return slot;
  }

  std::array<Entry, kSlots> entries_{};
  u32 count_ = 0;
};

// Calls `take(start, end)` with each word or mark, in order.
template <class Unit, class Take>
class WordSplitter {
 public:
  WordSplitter(const u16* traits, const Lexicon& lexicon, Take take)
      : traits_(traits), lexicon_(lexicon), take_(take) {}

  void split(const Unit* at, const Unit* end) {
    while (at < end) {
      const Unit* start = at;
      u16 all = Trait::kLetter, any = 0;
      for (; at < end && !has(at, Trait::kSpace); ++at) all &= traits_[*at], any |= traits_[*at];
      if (at == start) {
        ++at;
      } else if (all && !(any & Trait::kUnspaced)) {
        take_(start, at);
      } else {
        split_run(start, at);
      }
    }
  }

 private:
  bool has(const Unit* at, u16 traits) const { return traits_[*at] & traits; }

  static size_t dots_from(const Unit* at, const Unit* end) {
    const size_t dots = std::find_if(at, end, [](Unit unit) { return unit != '.'; }) - at;
    return dots > 1 ? dots : 0;
  }

  // What lies between two spaces.
  void split_run(const Unit* start, const Unit* end) {
    while (start < end) {
      const size_t size = has(start, Trait::kOpens) ? 1 : dots_from(start, end);
      if (!size) break;
      take_(start, start + size);
      start += size;
    }
    for (size_t size; start < end && (size = suffix(start, end)); end -= size) ends_.push_back(end);
    if (is_address(start, end)) {
      take_(start, end);
    } else {
      split_inside(start, end);
    }
    for (; !ends_.empty(); end = ends_.back(), ends_.pop_back()) take_(end, ends_.back());
  }

  size_t suffix(const Unit* start, const Unit* end) const {
    const Unit* last = end - 1;
    if (has(last, Trait::kCloses)) return 1;
    if (last == start) return 0;
    if (has(last, Trait::kUnit)) return has(last - 1, Trait::kDigit);
    if (*last != '.') return clitic(start, end);
    while (last > start && last[-1] == '.') --last;
    if (end - last > 1) return end - last;
    if (has(last - 1, Trait::kCapital)) return last - start > 1 && has(last - 2, Trait::kCapital);
    return !(lexicon_.bits_of(hash_units(start, end)) & Lexicon::kAbbreviation);
  }

  // As in "it's", "we'll" and "don't".
  size_t clitic(const Unit* start, const Unit* end) const {
    const auto is_apostrophe = [](u32 code) { return code == '\'' || code == U'’'; };
    if (end - start < 3) return 0;
    const u32 last = end[-1], before = end[-2];
    if (is_apostrophe(before)) {
      if (last == 't') return end[-3] == 'n' ? 3 : 0;
      return last == 's' || last == 'S' || last == 'd' || last == 'm' ? 2 : 0;
    }
    const bool is_verb =
        last == 'e' ? before == 'r' || before == 'v' : last == 'l' && before == 'l';
    return is_verb && is_apostrophe(end[-3]) ? 3 : 0;
  }

  // A link or an e-mail address, which stays whole: a dot before two small letters tells it.
  bool is_address(const Unit* start, const Unit* end) const {
    const auto is_small = [](u32 code) { return code - 'a' < 26; };
    bool found = false;
    for (const Unit* at = start; at < end; ++at) {
      if (has(at, Trait::kBeyondAscii)) return false;
      found |= *at == '.' && end - at > 2 && is_small(at[1]) && is_small(at[2]);
    }
    return found;
  }

  void split_inside(const Unit* start, const Unit* end) {
    u32 weight = 0;
    for (const Unit* at = start; at < end;) {
      const size_t size = infix(start, at, end);
      if (size || weight >= 10) {
        if (at > start) take_(start, at);
        if (size) take_(at, at + size);
        start = at += size;
        weight = 0;
      } else {
        weight += has(at, Trait::kIdeograph) ? 5 : has(at, Trait::kUnspaced) ? 2 : 0;
        ++at;
      }
    }
    if (start < end) take_(start, end);
  }

  size_t infix(const Unit* start, const Unit* at, const Unit* end) const {
    if (has(at, Trait::kLetter | Trait::kDigit)) return 0;
    if (has(at, Trait::kAlone)) return 1;
    if (const size_t dots = dots_from(at, end)) return dots;
    if (at == start || at + 1 == end) return 0;
    const Unit *before = at - 1, *after = at + 1;
    if (*at == '.') {
      return has(before, Trait::kLetter) && !has(before, Trait::kCapital) &&
             has(after, Trait::kCapital);
    }
    if (has(before, Trait::kDigit) && has(after, Trait::kDigit)) {
      return *at == '-' || *at == '+' || *at == '*' || *at == '^';
    }
    if (!has(at, Trait::kLinks) || !has(before, Trait::kLetter | Trait::kDigit)) return 0;
    after += *at == '-' && *after == '-' && after + 1 < end;
    return has(after, Trait::kLetter) ? after - at : 0;
  }

  const u16* traits_;
  const Lexicon& lexicon_;
  Take take_;
  // Of the suffixes that were cut off, from the last to the first.
  std::vector<const Unit*> ends_;
};

}  // namespace tokenloom
