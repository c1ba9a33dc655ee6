#include "train/word_counts.h"

#include <cmath>
#include <vector>

namespace tokenloom {
namespace {

constexpr size_t kBatch = 64;

u64 hash_of_word(const WordCounts::Word& word) { return hash_of(key_of(word.data, word.size)); }

}  // namespace

void WordCounts::add(std::span<const Word> words) {
  u64 hashes[kBatch];
  for (size_t count; !words.empty(); words = words.subspan(count)) {
    count = std::min(kBatch, words.size());
    for (size_t i = 0; i < count; ++i) {
      hashes[i] = hash_of_word(words[i]);
      __builtin_prefetch(index() + (hashes[i] & mask_));
    }
    for (size_t i = 0; i < count; ++i) {
      __builtin_prefetch(records_.data() + (index()[hashes[i] & mask_] & kPlaceMask));
    }
    for (size_t i = 0; i < count; ++i) add_one(words[i], hashes[i]);
  }
}

// The word's own, or the free one that it would take.
inline u64& WordCounts::slot_of(const Word& word, u64 hash) const {
  size_t at = hash & mask_;
  for (; index()[at]; at = (at + 1) & mask_) {
    if ((index()[at] ^ hash) > kPlaceMask) continue;
    const Word known = record((index()[at] & kPlaceMask) - 1);
    if (known.size == word.size && same_bytes(known.data, word.data, word.size)) break;
  }
  return index()[at];
}

u64 WordCounts::count_of(const Word& word) const {
  const u64 slot = slot_of(word, hash_of_word(word));
  return slot ? record((slot & kPlaceMask) - 1).count : 0;
}

inline void WordCounts::add_one(const Word& word, u64 hash) {
  u64& slot = slot_of(word, hash);
  if (slot) {
    u8* const count = records_.data() + (slot & kPlaceMask) - 1;
    return store(count, load<u64>(count) + word.count);
  }
  slot = (hash & ~kPlaceMask) | (records_.size() + 1);
  u8* to = records_.room(kHeader + word.size);
  store(to, word.count);
  store(to + 8, word.size);
  records_.extend_to(std::copy_n(word.data, word.size, to + kHeader));
  if (++size_ * 10 > mask_ * 6) reindex(2 * (mask_ + 1));
}

void WordCounts::absorb(const WordCounts& other, double factor) {
  std::vector<Word> batch;
  other.each([&](Word word) {
    if (factor != 1) word.count = std::max(1.0, std::round(word.count * factor));
    batch.push_back(word);
    if (batch.size() < kBatch) return;
    add(batch);
    batch.clear();
  });
  add(batch);
}

u64 WordCounts::shrink(u64 budget, u64 cost_per_word, u64 cost_per_byte) {
  const auto rank_of = [](const Word& word) { return std::pair(word.count, hash_of_word(word)); };
  index_ = {};
  std::vector<std::pair<std::pair<u64, u64>, u32>> ranked;
  ranked.reserve(size_);
  each([&](const Word& word) { ranked.emplace_back(rank_of(word), word.size); });
  std::ranges::sort(ranked, std::greater());
  // The best rank among the words that go.
  std::pair<u64, u64> cutoff{0, 0};
  for (u64 cost = 0; const auto& [rank, size] : std::exchange(ranked, {})) {
    if ((cost += cost_per_word + cost_per_byte * size) <= budget) continue;
    cutoff = rank;
    break;
  }
  u64 dropped = 0;
  revise([&](const Word& word) -> u64 {
    if (rank_of(word) > cutoff) return word.count;
    dropped += word.count * word.size;
    return 0;
  });
  return dropped;
}

// Threshold sampling: a word that is rarer than the threshold stays by that share of it.
void WordCounts::thin(u64 budget, u64 cost_per_word, u64 cost_per_byte) {
  // An earlier sample's luck must not count again.
  const u64 salt = records_.size();
  const auto priority_of = [&](const Word& word) {
    return word.count * 0x1p53 / ((mix(hash_of_word(word), salt) >> 11) + 1);
  };
  std::vector<std::pair<double, u32>> ranked;
  ranked.reserve(size_);
  each([&](const Word& word) { ranked.emplace_back(priority_of(word), word.size); });
  std::ranges::sort(ranked, std::greater());
  double threshold = 0;
  for (u64 cost = 0; const auto& [priority, size] : std::exchange(ranked, {})) {
    if ((cost += cost_per_word + cost_per_byte * size) <= budget) continue;
    threshold = priority;
    break;
  }
  revise([&](const Word& word) -> u64 {
    if (priority_of(word) <= threshold) return 0;
    // Counts are whole, so the threshold is rounded by chance too.
    const double chance = (mix(salt, hash_of_word(word)) >> 11) * 0x1p-53;
    return std::max<u64>(word.count, std::min(threshold + chance, 0x1p56));
  });
}

void WordCounts::drop_bursts(const WordCounts& documents, u64 least) {
  revise([&](const Word& word) {
    const u64 holding = documents.count_of(word);
    return holding < least && word.count > std::max<u64>(holding, 1) ? 0 : word.count;
  });
}

template <class F>
void WordCounts::revise(F recount) {
  u8* kept = records_.data();
  each([&](const Word& word) {
    if (const u64 count = recount(word)) {
      std::memmove(kept, word.data - kHeader, kHeader + word.size);
      store(kept, count);
      kept += kHeader + word.size;
    } else {
      --size_;
    }
  });
  records_.extend_to(kept);
  reindex(std::bit_ceil(2 * size_ + 1024));
}

void WordCounts::reindex(size_t slots) {
  index_ = {};
  index_ = Pages(slots * sizeof(u64));
  mask_ = slots - 1;
  each([&](const Word& word) {
    const u64 hash = hash_of_word(word);
    size_t at = hash & mask_;
    while (index()[at]) at = (at + 1) & mask_;
    index()[at] = (hash & ~kPlaceMask) | (word.data - kHeader - records_.data() + 1);
  });
}

}  // namespace tokenloom
