// Sorts the suffixes of the distinct words, and reads the repeats off their common prefixes.
#include "train/unigram_seeds.h"

#include <queue>

#include "core/text.h"

namespace tokenloom {
namespace {

struct Suffix {
  // The first eight bytes, as a number that sorts as they do.
  u64 head;
  const u8* data;
  u64 count;
  u32 size;

  std::string_view view() const { return Text{data, size}.view(); }
  bool operator<(const Suffix& other) const {
    return head != other.head ? head < other.head : view() < other.view();
  }
};

struct Seed {
  u64 count;
  std::string_view text;

  u64 covered() const { return count * text.size(); }
  // The better one is the lesser.
  bool operator<(const Seed& other) const {
    return covered() != other.covered() ? covered() > other.covered() : text < other.text;
  }
};

class BestSeeds {
 public:
  explicit BestSeeds(size_t most) : most_(most) {}

  void offer(const Seed& seed) {
    if (seed.count < 2 || seed.text.size() < 2) return;
    if (heap_.size() == most_ && (most_ == 0 || !(seed < heap_.top()))) return;
    heap_.push(seed);
    if (heap_.size() > most_) heap_.pop();
  }

  std::vector<std::pair<std::string, u64>> take() {
    std::vector<std::pair<std::string, u64>> seeds(heap_.size());
    for (; !heap_.empty(); heap_.pop())
      seeds[heap_.size() - 1] = {std::string(heap_.top().text), heap_.top().count};
    return seeds;
  }

 private:
  size_t most_;
  std::priority_queue<Seed> heap_;
};

u32 whole_characters(const u8* text, u32 size, u32 limit) {
  return limit >= size ? size : char_before(text, limit + 1);
}

void offer_repeats(const std::vector<Suffix>& sorted, BestSeeds& best) {
  // The prefixes of the current suffix that are still open, shortest first, with their counts.
  struct Open {
    u32 size;
    u64 count;
  };
  std::vector<Open> open{{0, 0}};
  for (size_t i = 0; i < sorted.size(); ++i) {
    const Suffix& suffix = sorted[i];
    if (open.back().size < suffix.size) open.push_back({suffix.size, 0});
    open.back().count += suffix.count;
    const std::string_view text = suffix.view(),
                           next = i + 1 < sorted.size() ? sorted[i + 1].view() : "";
    const u32 common = std::ranges::mismatch(text, next).in1 - text.begin();
    const u32 shared = whole_characters(suffix.data, suffix.size, common);
    while (open.back().size > shared) {
      const Open closed = open.back();
      open.pop_back();
      best.offer({closed.count, text.substr(0, closed.size)});
      if (open.back().size < shared) open.push_back({shared, 0});
      open.back().count += closed.count;
    }
  }
}

}  // namespace

std::vector<std::pair<std::string, u64>> find_seeds(const WordCounts& words, size_t most,
                                                    u32 longest) {
  // A share at a time, by the first two bytes, so that few suffixes are in memory at once.
  constexpr u32 kShares = 8;
  BestSeeds best(most);
  std::vector<Suffix> suffixes;
  for (u32 share = 0; share < kShares; ++share) {
    suffixes.clear();
    words.each([&](const WordCounts::Word& word) {
      for (u32 at = 0; at + 1 < word.size; ++at) {
        const u8* data = word.data + at;
        const u32 own_share = load<u16>(data) * 0x9E3779B1u / (kNone / kShares + 1);
        if (is_continuation(*data) | (own_share != share)) continue;
        const u32 size = whole_characters(data, word.size - at, longest);
        const u64 head = load<u64>(data) & kFirstBytes[std::min(size, 8u)].low;
        if (size > 1) suffixes.push_back({__builtin_bswap64(head), data, word.count, size});
      }
    });
    std::sort(suffixes.begin(), suffixes.end());
    offer_repeats(suffixes, best);
  }
  return best.take();
}

}  // namespace tokenloom
