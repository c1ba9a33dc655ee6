#include "train/bpe_trainer.h"

namespace tokenloom {

BpeTrainer::BpeTrainer(Cells cells, u32 vocab_size, bool tracks_all)
    : cells_(std::move(cells)),
      tokens_(cells_.total()),
      lengths_(vocab_size, 1),
      floor_(tracks_all ? 1 : std::max<u64>(2, cells_.total() / vocab_size / 100)) {
  before_.tallies.resize(vocab_size);
  after_.tallies.resize(vocab_size);
  index_pairs();
}

template <class F>
void BpeTrainer::each_pair(F visit) const {
  for (u32 at = 0; at < cells_.size();) {
    const u32 left = cells_[at];
    const u32 next = at + (left == Cells::kGap ? 1 : lengths_[left]);
    if (left != Cells::kGap && cells_[next] != Cells::kGap) visit(pair_of(left, cells_[next]), at);
    at = next;
  }
}

void BpeTrainer::index_pairs() {
  index_ = {};
  queue_ = {};
  each_pair([&](u64 pair, u32 at) {
    PairIndex::Entry& entry = index_.find_or_add(pair);
    entry.count += cells_.weight(at);
    ++entry.size;
  });
  u64 places = 0;
  for (PairIndex::Entry& entry : index_.entries()) {
    if (entry.count < floor_) continue;
    entry.first = places;
    places += std::exchange(entry.size, 0);
    queue_.emplace(entry.count, ~entry.pair);
  }
  index_.places.extend_to(index_.places.room(places) + places);
  each_pair([&](u64 pair, u32 at) {
    PairIndex::Entry& entry = index_.find(pair);
    if (entry.count >= floor_) index_.places[entry.first + entry.size++] = at;
  });
}

std::optional<BpeTrainer::Choice> BpeTrainer::best() {
  while (!queue_.empty() || floor_ > 1) {
    if (queue_.empty()) {
      floor_ = std::max<u64>(1, floor_ / 8);
      index_pairs();
      continue;
    }
    const auto [queued, inverted] = queue_.top();
    const u64 pair = ~inverted, count = index_.find(pair).count;
    if (count == queued) return Choice{static_cast<u32>(pair >> 32), static_cast<u32>(pair), count};
    queue_.pop();
    if (count >= floor_) queue_.emplace(count, inverted);
  }
  return std::nullopt;
}

inline void BpeTrainer::Side::note(u32 neighbour, u32 place, u64 weight) {
  Tally& tally = tallies[neighbour];
  if (tally.size++ == 0) neighbours.push_back(neighbour);
  tally.count += weight;
  sightings.push({neighbour, place});
}

void BpeTrainer::merge(u32 left, u32 right, u32 product) {
  if (std::max({left, right, product}) >= lengths_.size()) throw InputError("The id is too large.");
  const PairIndex::Entry merged = index_.find(pair_of(left, right));
  const u32 left_length = lengths_[left],
            length = lengths_[product] = left_length + lengths_[right];
  // Places rise, so a run such as "aaa" is merged from its left.
  const std::span<const u32> places(index_.places.data() + merged.first, merged.size);
  for (size_t i = 0; i < places.size(); ++i) {
    cells_.prefetch(places[std::min(i + 24, places.size() - 1)]);
    const u32 at = places[i];
    if (cells_[at] != left || cells_[at + left_length] != right) continue;
    const u64 weight = cells_.weight(at);
    tokens_ -= weight;
    if (cells_[at - 1] != Cells::kGap) {
      const u32 neighbour = cells_[at - 1] & ~Cells::kTail;
      before_.note(neighbour, at - lengths_[neighbour], weight);
    }
    if (cells_[at + length] != Cells::kGap) after_.note(cells_[at + length], at, weight);
    cells_[at] = product;
    cells_[at + left_length] = cells_[at + length - 1] = product | Cells::kTail;
  }
  for (const u32 neighbour : before_.neighbours) index_.prefetch(pair_of(neighbour, left));
  for (const u32 neighbour : after_.neighbours) index_.prefetch(pair_of(right, neighbour));
  // In "abab" the pair (ab, a) appears and goes again, so additions come before removals.
  add_pairs(before_, [&](u32 neighbour) { return pair_of(neighbour, product); });
  add_pairs(after_, [&](u32 neighbour) { return pair_of(product, neighbour); });
  remove_pairs(before_, [&](u32 neighbour) { return pair_of(neighbour, left); });
  remove_pairs(after_, [&](u32 neighbour) { return pair_of(right, neighbour); });
  index_.find(merged.pair).count = 0;
}

void BpeTrainer::add_pairs(Side& side, Callback<u64(u32)> new_pair) {
  Buffer<u32>& places = index_.places;
  for (const u32 neighbour : side.neighbours) {
    Side::Tally& tally = side.tallies[neighbour];
    if (tally.count < floor_) continue;
    const u64 pair = new_pair(neighbour);
    tally.next_place = places.size();
    index_.find_or_add(pair) = {pair, tally.count, places.size(), tally.size};
    places.extend_to(places.room(tally.size) + tally.size);
    queue_.emplace(tally.count, ~pair);
  }
  for (const auto [neighbour, place] : side.sightings) {
    Side::Tally& tally = side.tallies[neighbour];
    if (tally.count >= floor_) places[tally.next_place++] = place;
  }
  side.sightings.clear();
}

void BpeTrainer::remove_pairs(Side& side, Callback<u64(u32)> old_pair) {
  for (const u32 neighbour : side.neighbours) {
    PairIndex::Entry& entry = index_.find(old_pair(neighbour));
    entry.count -= std::min(entry.count, std::exchange(side.tallies[neighbour], {}).count);
  }
  side.neighbours.clear();
}

}  // namespace tokenloom
