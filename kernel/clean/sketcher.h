// MinHash of a text's runs of words, by one permutation whose range is cut into bins.
#pragma once

#include <array>

#include "core/basics.h"

namespace tokenloom {

constexpr u32 kRunWords = 5;
constexpr u32 kBins = 256;
constexpr u32 kBands = 16;

// Four bits of each bin's least hash.
using Sketch = std::array<u64, kBins / 16>;

struct MinHash {
  Sketch sketch;
  // Similar texts are likely to share one of these. All are 0 for a text without a single run.
  std::array<u32, kBands> bands;
};

class Sketcher {
 public:
  // The low bits of a character's entry. With neither, it separates words.
  static constexpr u32 kInWord = 1, kJoins = 2;

  // `characters` has an entry for each code point: those bits below a hash of its lower case.
  Sketcher(const u32* characters, u32 band_bins);

  // A text may come in parts, cut anywhere.
  template <class Unit>
  void add(const Unit* text, size_t count);

  // Ends the text, and makes ready for the next.
  MinHash finish();

 private:
  static constexpr size_t kSlice = 2048;

  void start();
  void take_words(size_t count);
  std::array<u8, kBins> turns_of_meeting() const;

  const u32* characters_;
  u32 band_bins_;
  u32 last_entry_;
  u64 open_word_;
  u64 run_;
  u64 words_taken_;
  // The last run's words, and then those of the slice in hand.
  std::array<u64, kRunWords + kSlice> words_;
  std::array<u64, kBins> least_;
  // A bit for each bin.
  std::array<u64, kBins / 64> filled_;
};

}  // namespace tokenloom
