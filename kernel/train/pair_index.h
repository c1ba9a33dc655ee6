// The adjacent pairs that may yet be merged: their counts, and where they were seen.
#pragma once

#include <queue>
#include <span>

#include "core/hash.h"
#include "core/memory.h"

namespace tokenloom {

inline u64 pair_of(u32 left, u32 right) { return u64{left} << 32 | right; }

class PairIndex {
 public:
  static constexpr u64 kNoPair = ~u64{0};

  struct Entry {
    u64 pair = kNoPair;
    u64 count = 0;
    // A range of `places`. Some of them may since have been merged away.
    u64 first = 0;
    u32 size = 0;
  };

  PairIndex() { entries_.fill(1 << 12, {}); }

  // The pair's entry, or an empty one if it has none.
  Entry& find(u64 pair) const {
    const size_t mask = entries_.size() - 1;
    size_t at = mix(pair, 0) & mask;
    while (entries_[at].pair != pair && entries_[at].pair != kNoPair) at = (at + 1) & mask;
    return entries_[at];
  }

  void prefetch(u64 pair) const {
    __builtin_prefetch(&entries_[mix(pair, 0) & (entries_.size() - 1)]);
  }

  Entry& find_or_add(u64 pair) {
    if (Entry& entry = find(pair); entry.pair == pair) return entry;
    if (++used_ * 10 > entries_.size() * 7) grow();
    return find(pair) = {pair};
  }

  std::span<Entry> entries() const { return entries_; }

  // Where a range of `count` unused places starts.
  u64 take_places(u64 count) {
    if (spare_.empty() || spare_.top().first < count) {
      places.extend_to(places.room(count) + count);
      return places.size() - count;
    }
    const auto [size, first] = spare_.top();
    spare_.pop();
    spare_.emplace(size - count, first + count);
    return first;
  }

  // Fresh memory costs about as much as the merging that fills it.
  void give_back_places(Entry& entry) {
    if (entry.size) spare_.emplace(std::exchange(entry.size, 0), entry.first);
  }

  Buffer<u32> places;

 private:
  void grow() {
    const Buffer<Entry> old = std::exchange(entries_, {});
    entries_.fill(2 * old.size(), {});
    for (const Entry& entry : old) {
      if (entry.pair != kNoPair) find(entry.pair) = entry;
    }
  }

  Buffer<Entry> entries_;
  size_t used_ = 0;
  // Ranges of `places`: a size and a start.
  std::priority_queue<std::pair<u64, u64>> spare_;
};

}  // namespace tokenloom
