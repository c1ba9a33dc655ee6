#include "clean/overlap.h"

#include <array>
#include <bit>

namespace tokenloom {
namespace {

constexpr u64 kLetterBase = 0x9E3779B97F4A7C15;
constexpr auto kLetterPowers = [] {
  std::array<u64, Letters::kLongest + 1> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * kLetterBase;
  return powers;
}();

// A short anchor is met often, so only the passages that are too short for a long one have it.
constexpr size_t kShortAnchor = 6, kLongAnchor = 24;
constexpr u64 kLengthBits = 255;
static_assert(Letters::kLongest <= kLengthBits);

u64 filter_bits(u64 hash) {
  return u64{1} << (hash >> 8 & 63) | u64{1} << (hash >> 14 & 63) | u64{1} << (hash >> 20 & 63);
}

}  // namespace

template <class Unit>
void Letters::add(const Unit* text, size_t count) {
  const u32* entries = alphabet_.entries;
  u64 sum = sums_.back();
  u32 last = last_entry_;
  u64* sums = sums_.room(count);
  u8* marks = marks_.room(count);
  // Where words end cannot be predicted, so this has no branch.
  const auto take = [&](u32 entry) {
    const u64 is_letter = entry & Alphabet::kInWord;
    sum += (sum * (kLetterBase - 1) + (entry >> Alphabet::kHashShift)) & -is_letter;
    *sums = sum;
    *marks = (entry & ~u32{kJoined}) | (last & entry & Alphabet::kJoins) / Alphabet::kJoins;
    sums += is_letter;
    marks += is_letter;
    last = entry;
  };
  for (size_t i = 0; i < count; ++i) {
    const u32 entry = entries[text[i]];
    if (!(entry & Alphabet::kExpands)) [[likely]] {
      take(entry);
      continue;
    }
    for (const u32* inner = entries + (entry >> Alphabet::kHashShift); *inner; ++inner) {
      sums_.extend_to(sums);
      marks_.extend_to(marks);
      sums = sums_.room(count - i);
      marks = marks_.room(count - i);
      take(*inner);
    }
  }
  sums_.extend_to(sums);
  marks_.extend_to(marks);
  last_entry_ = last;
}

template void Letters::add(const u8*, size_t);
template void Letters::add(const u16*, size_t);
template void Letters::add(const u32*, size_t);

void Letters::clear() {
  last_entry_ = 0;
  marks_.clear();
  sums_.clear();
  sums_.push(0);
}

void Letters::keep_last(size_t count) {
  if (size() <= count) return;
  std::memmove(sums_.data(), sums_.end() - count - 1, (count + 1) * sizeof(u64));
  std::memmove(marks_.data(), marks_.end() - count, count);
  sums_.truncate(count + 1);
  marks_.truncate(count);
}

// Records hold a digest of these, so it is not the hash that the tables are free to change.
u64 Letters::hash(size_t end, size_t length) const {
  u64 x = sums_[end] - sums_[end - length] * kLetterPowers[length];
  x = (x ^ x >> 32) * 0xD6E8FEB86659FD93;
  return x ^ x >> 32;
}

void Passages::add(const Letters& text, const PassageRules& rules, u32 least_mass) {
  // The totals before a word.
  struct Edge {
    size_t letters, weight, mass;
  };
  std::vector<Edge> edges{{0, 0, 0}};
  for (size_t start = 0, end; start < text.size(); start = end) {
    size_t mass = text.mass(start);
    for (end = start + 1; end < text.size() && !text.starts_word(end); ++end)
      mass += text.mass(end);
    const size_t weight = text.is_spaced(start) ? rules.word_weight : 2 * mass;
    mass = std::min<size_t>(mass, rules.word_weight);
    edges.push_back({end, edges.back().weight + weight, edges.back().mass + mass});
  }
  const auto keep = [&](const Edge& first, const Edge& last, size_t least) {
    const size_t length = last.letters - first.letters;
    if (last.mass - first.mass < least || length < kShortAnchor) return;
    const size_t anchor = length < kLongAnchor ? kShortAnchor : kLongAnchor;
    anchors.push((text.hash(last.letters, anchor) & ~kLengthBits) | length);
    hashes.push(text.hash(last.letters, length));
  };
  if (edges.back().weight < rules.run_weight && text.size() <= Letters::kLongest) {
    return keep(edges.front(), edges.back(), least_mass);
  }
  // From each word, the fewest that make a run, or else as many as a passage can hold.
  for (size_t first = 0, last = 0; first < edges.size(); ++first) {
    const auto is_run = [&] {
      return edges[last].weight - edges[first].weight >= rules.run_weight;
    };
    for (last = std::max(last, first); !is_run(); ++last) {
      if (last + 1 == edges.size()) return;
      if (edges[last + 1].letters - edges[first].letters > Letters::kLongest) break;
    }
    keep(edges[first], edges[last], rules.least_run_mass);
  }
}

PassageIndex::PassageIndex(std::span<const u64> anchors, std::vector<std::span<const u64>> sets)
    : anchors_(anchors), sets_(std::move(sets)) {
  size_t count = anchors.size();
  for (const auto& hashes : sets_) count += hashes.size();
  // At least 16 bits for each.
  filter_.resize(std::bit_ceil(std::max<size_t>(count / 4, 4096)));
  filter_shift_ = 64 - std::countr_zero(filter_.size());
  for (const u64 hash : anchors) filter_[hash >> filter_shift_] |= filter_bits(hash);
  for (const auto& hashes : sets_) {
    for (const u64 hash : hashes) filter_[hash >> filter_shift_] |= filter_bits(hash);
  }
}

bool PassageIndex::may_hold(u64 hash) const {
  return !(filter_bits(hash) & ~filter_[hash >> filter_shift_]);
}

template <class Unit>
void PassageSearch::add(const Unit* text, size_t count) {
  for (size_t done = 0; done < count && met_.size() < index_.sets_.size(); done += kSlice) {
    letters_.keep_last(Letters::kLongest);
    const size_t before = letters_.size();
    letters_.add(text + done, std::min(kSlice, count - done));
    // A word is known to have ended once the next has begun.
    u32* const ends = ends_.room(letters_.size());
    size_t found = 0;
    for (size_t at = before, size = letters_.size(); at < size; ++at) {
      ends[found] = at;
      found += letters_.starts_word(at);
    }
    for (size_t i = 0; i < found; ++i) try_end(ends[i]);
  }
}

template void PassageSearch::add(const u8*, size_t);
template void PassageSearch::add(const u16*, size_t);
template void PassageSearch::add(const u32*, size_t);

inline void PassageSearch::try_end(size_t end) {
  for (const size_t length : {kShortAnchor, kLongAnchor}) {
    if (end < length) return;
    const u64 anchor = letters_.hash(end, length);
    if (index_.may_hold(anchor)) [[unlikely]] {
      try_lengths(end, anchor & ~kLengthBits);
    }
  }
}

void PassageSearch::try_lengths(size_t end, u64 anchor) {
  auto entry = std::ranges::lower_bound(index_.anchors_, anchor);
  for (; entry != index_.anchors_.end() && (*entry & ~kLengthBits) == anchor; ++entry) {
    const size_t length = *entry & kLengthBits;
    if (!length || length > end || !letters_.starts_word(end - length)) continue;
    const u64 hash = letters_.hash(end, length);
    if (!index_.may_hold(hash)) continue;
    for (u32 set = 0; set < index_.sets_.size(); ++set) {
      if (std::ranges::count(met_, set)) continue;
      if (std::ranges::binary_search(index_.sets_[set], hash)) met_.push_back(set);
    }
  }
}

std::vector<u32> PassageSearch::finish() {
  try_end(letters_.size());
  letters_.clear();
  std::ranges::sort(met_);
  return std::exchange(met_, {});
}

}  // namespace tokenloom
