#include "clean/sketcher.h"

#include <algorithm>

namespace tokenloom {
namespace {

constexpr u64 kEmpty = ~u64{0};
constexpr u64 kOdd = 0x9E3779B97F4A7C15;
constexpr u64 kOldestWeight = [] {
  u64 power = 1;
  for (u32 i = 0; i < kRunWords; ++i) power *= kOdd;
  return power;
}();

// Which documents survive depends on this, so it is not the hash that the tables are free to
// change.
constexpr u64 scramble(u64 x) {
  x = (x ^ x >> 32) * 0xD6E8FEB86659FD93;
  x = (x ^ x >> 32) * 0xD6E8FEB86659FD93;
  return x ^ x >> 32;
}

static_assert(kBins == 256, "a bin's number is a byte, and wraps around as one");

// An empty bin looks back by each distance in turn, and copies the first filled bin that it meets.
struct Search {
  std::array<u8, kBins> distances;
  // The turn of each distance, twice over so that any rotation of it is contiguous.
  std::array<u8, 2 * kBins> turns;
};

constexpr Search kSearch = [] {
  Search search{};
  for (u32 i = 1; i < kBins; ++i) {
    search.distances[i] = i;
    std::swap(search.distances[i], search.distances[1 + scramble(i) % i]);
  }
  for (u32 turn = 0; turn < kBins; ++turn) {
    search.turns[search.distances[turn]] = search.turns[search.distances[turn] + kBins] = turn;
  }
  return search;
}();

// Inlined, it would be interleaved with its caller's loop, and then GCC does not vectorize it.
[[gnu::noinline]] void keep_lesser(u8* __restrict kept, const u8* __restrict offered) {
  for (u32 bin = 0; bin < kBins; ++bin) {
    kept[bin] = offered[bin] < kept[bin] ? offered[bin] : kept[bin];
  }
}

}  // namespace

Sketcher::Sketcher(const u32* characters, u32 band_bins)
    : characters_(characters), band_bins_(band_bins) {
  if (band_bins < 1 || band_bins > kBins / kBands) throw InputError("A band has 1 to 16 bins.");
  start();
}

void Sketcher::start() {
  last_entry_ = open_word_ = run_ = words_taken_ = 0;
  std::fill_n(words_.begin(), kRunWords, 0);
  least_.fill(kEmpty);
  filled_ = {};
}

template <class Unit>
void Sketcher::add(const Unit* text, size_t count) {
  const u32* characters = characters_;
  u64* words = words_.data() + kRunWords;
  for (size_t done = 0; done < count; done += kSlice) {
    u64 word = open_word_;
    u32 last = last_entry_;
    size_t found = 0;
    // Where words end cannot be predicted, so this loop has no branch.
    for (size_t i = done, end = std::min(count, done + kSlice); i < end; ++i) {
      const u32 entry = characters[text[i]];
      const u64 joined = (last & entry & kJoins) / kJoins;
      words[found] = word;
      found += (last & kInWord) - joined;
      word = (word & -joined) * 9 + entry;
      last = entry;
    }
    open_word_ = word;
    last_entry_ = last;
    take_words(found);
  }
}

template void Sketcher::add(const u8*, size_t);
template void Sketcher::add(const u16*, size_t);
template void Sketcher::add(const u32*, size_t);

void Sketcher::take_words(size_t count) {
  u64 run = run_;
  const size_t first_whole = kRunWords - 1 - std::min<u64>(words_taken_, kRunWords - 1);
  for (size_t i = 0; i < count; ++i) {
    run = run * kOdd + (words_[i + kRunWords] - words_[i] * kOldestWeight);
    if (i < first_whole) continue;
    const u64 hash = scramble(run);
    u64& least = least_[hash % kBins];
    least = hash < least ? hash : least;
    filled_[hash % kBins / 64] |= u64{1} << hash % 64;
  }
  std::memmove(words_.data(), words_.data() + count, kRunWords * sizeof(u64));
  run_ = run;
  words_taken_ += count;
}

// Works from the filled bins, by vector, since a search from each empty one is slow when few are.
std::array<u8, kBins> Sketcher::turns_of_meeting() const {
  std::array<u8, kBins> earliest;
  if (std::ranges::all_of(filled_, [](u64 bits) { return bits == ~u64{0}; })) return {};
  earliest.fill(kBins - 1);
  for (u32 i = 0; i < filled_.size(); ++i) {
    for (u64 bits = filled_[i]; bits; bits &= bits - 1) {
      keep_lesser(earliest.data(), kSearch.turns.data() + kBins - 64 * i - std::countr_zero(bits));
    }
  }
  return earliest;
}

MinHash Sketcher::finish() {
  words_[kRunWords] = open_word_;
  take_words(last_entry_ & kInWord);
  MinHash result{};
  if (words_taken_ >= kRunWords) {
    // Each bin has a multiplier of its own, or all copies of one hash would agree by one accident.
    static constexpr auto kMultipliers = [] {
      std::array<u64, kBins> multipliers{};
      for (u32 bin = 0; bin < kBins; ++bin) multipliers[bin] = scramble(kOdd + bin) | 1;
      return multipliers;
    }();
    // A filled bin meets itself first.
    const std::array<u8, kBins> turns = turns_of_meeting();
    std::array<u64, kBins + 1> sums;
    u64 sum = sums[0] = 0;
    for (u32 i = 0; i < result.sketch.size(); ++i) {
      u64 packed = 0;
#pragma GCC unroll 16
      for (u32 k = 0; k < 16; ++k) {
        const u32 bin = 16 * i + k;
        const u64 hash =
            least_[static_cast<u8>(bin - kSearch.distances[turns[bin]])] * kMultipliers[bin];
        packed = packed << 4 | hash >> 60;
        sums[bin + 1] = sum += hash;
      }
      result.sketch[i] = packed;
    }
    for (u32 band = 0; band < kBands; ++band) {
      result.bands[band] = scramble(sums[(band + 1) * band_bins_] - sums[band * band_bins_]) | 1;
    }
  }
  start();
  return result;
}

}  // namespace tokenloom
