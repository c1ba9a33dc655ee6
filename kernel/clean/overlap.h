// Finds the texts that share a passage with a set of others.
//
// A passage is hashed by its letters alone, so spacing and punctuation inside it do not matter.
// Its last letters are its anchor. A search looks for anchors wherever a word ends, and an anchor
// tells the lengths that are worth trying there.
#pragma once

#include <span>
#include <vector>

#include "core/memory.h"

namespace tokenloom {

struct Alphabet {
  // The bits of an entry, below a hash of the letter. The first two are the Sketcher's.
  static constexpr u32 kInWord = 1, kJoins = 2, kExpands = 4;
  // Three bits for how much the letter tells.
  static constexpr u32 kMassShift = 3;
  // With kExpands, the hash is instead the place of other entries to read, which end with a 0.
  static constexpr u32 kHashShift = 8;

  // One for each code point, and then the expansions.
  const u32* entries;
};

// The letters of a text, without what stands between its words.
class Letters {
 public:
  // The most in one passage.
  static constexpr size_t kLongest = 255;

  explicit Letters(Alphabet alphabet) : alphabet_(alphabet) { clear(); }

  template <class Unit>
  void add(const Unit* text, size_t count);
  void clear();
  void keep_last(size_t count);

  size_t size() const { return marks_.size(); }
  bool starts_word(size_t at) const { return !(marks_[at] & kJoined); }
  bool is_spaced(size_t at) const { return marks_[at] & Alphabet::kJoins; }
  u32 mass(size_t at) const { return marks_[at] >> Alphabet::kMassShift & 7; }
  u64 hash(size_t end, size_t length) const;

 private:
  static constexpr u8 kJoined = 1;

  Alphabet alphabet_;
  u32 last_entry_;
  // The hash of all letters before each, and before the end.
  Buffer<u64> sums_;
  // The low byte of each one's entry, with kJoined for kInWord.
  Buffer<u8> marks_;
};

struct PassageRules {
  // A word between spaces weighs this much, and has at most this mass. Any other letter is a word
  // that weighs twice its mass.
  u32 word_weight;
  u32 run_weight;
  u32 least_run_mass;
};

struct Passages {
  // An anchor's hash, with the passage's length in its low byte.
  Buffer<u64> anchors;
  Buffer<u64> hashes;

  // Each run of words or, if there is none, the whole text if it has `least_mass`.
  void add(const Letters& text, const PassageRules& rules, u32 least_mass);
};

// Any number of threads may search one at once.
class PassageIndex {
 public:
  // Each is sorted, and must outlive this. `sets` has the hashes of each set's passages.
  PassageIndex(std::span<const u64> anchors, std::vector<std::span<const u64>> sets);

 private:
  friend class PassageSearch;

  bool may_hold(u64 hash) const;

  std::span<const u64> anchors_;
  std::vector<std::span<const u64>> sets_;
  // A Bloom filter of both kinds of hash, which turns nearly every word away with one load.
  std::vector<u64> filter_;
  u32 filter_shift_;
};

class PassageSearch {
 public:
  PassageSearch(const PassageIndex& index, Alphabet alphabet) : index_(index), letters_(alphabet) {}

  // A text may come in parts, cut anywhere.
  template <class Unit>
  void add(const Unit* text, size_t count);

  // Ends the text, and makes ready for the next. Gives the numbers of the sets that it met.
  std::vector<u32> finish();

 private:
  static constexpr size_t kSlice = 2048;

  void try_end(size_t end);
  void try_lengths(size_t end, u64 anchor);

  const PassageIndex& index_;
  Letters letters_;
  Buffer<u32> ends_;
  std::vector<u32> met_;
};

}  // namespace tokenloom
