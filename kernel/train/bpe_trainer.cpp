#include "train/bpe_trainer.h"

#include <numeric>

namespace tokenloom {
namespace {

// An alphabet of up to this many marks has its pairs counted in a square table.
constexpr u32 kMostInSquare = 512;
// Places are fetched, sifted and merged in blocks of this many.
constexpr size_t kBlock = 32;

}  // namespace

BpeTrainer::BpeTrainer(Cells cells, u32 vocab_size, bool tracks_all)
    : cells_(std::move(cells)),
      tokens_(cells_.total()),
      lengths_(size_t{vocab_size} + 1, 1),
      trusted_(lengths_.size()),
      floor_(1) {
  const u32 most_merges = vocab_size + 1 - cells_.highest();
  if (!tracks_all) floor_ = std::max<u64>(2, cells_.total() / most_merges / 100);
  before_.tallies.resize(lengths_.size());
  after_.tallies.resize(lengths_.size());
  cells_.highest() < kMostInSquare ? index_first_pairs() : index_pairs();
}

// As `index_pairs` before any merge, with neither a hash nor a branch for each cell.
void BpeTrainer::index_first_pairs() {
  struct Tally {
    u64 count;
    u32 next, step;
  };
  const u32 side = cells_.highest() + 1;
  std::vector<Tally> square(side * side);
  // Calls visit(first, pairs) for each group of cells, with each pair's place in the square.
  const auto each_group = [&](auto visit) {
    cells_.with_cells([&](const auto* cells) {
      for (u32 first = 0; first < cells_.size(); first += Cells::kGroup, cells += Cells::kGroup) {
        std::array<u32, Cells::kGroup> pairs;
        for (u32 i = 0; i < pairs.size(); ++i) pairs[i] = cells[i] * side + cells[i + 1];
        visit(first, pairs);
      }
    });
  };
  each_group([&, tallies = square.data()](u32 first, const auto& pairs) {
    for (const u64 weight = cells_.weight(first); const u32 pair : pairs) {
      tallies[pair].count += weight;
      ++tallies[pair].next;
    }
  });
  // The pairs that are left out all write to place 0.
  u32 places = 1;
  for (u32 i = 0; i < square.size(); ++i) {
    const auto [count, size, _] = std::exchange(square[i], {});
    if (count < floor_ || i / side == Cells::kGap || i % side == Cells::kGap) continue;
    const u64 pair = pair_of(i / side, i % side);
    index_.find_or_add(pair) = {pair, count, places, size};
    queue_.emplace(count, ~pair);
    square[i] = {count, std::exchange(places, places + size), 1};
  }
  index_.take_places(places);
  each_group([tallies = square.data(), all = index_.places.data()](u32 first, auto& pairs) {
    for (u32& pair : pairs) {
      Tally& tally = tallies[pair];
      pair = std::exchange(tally.next, tally.next + tally.step);
    }
    for (const u32 place : pairs) all[place] = first++;
  });
}

// Places are sorted by their left token first, so that the many rare pairs never reach the index.
void BpeTrainer::index_pairs() {
  index_ = {};
  queue_ = {};
  cells_.with_cells([&](const auto* cells) {
    const auto each_token = [&](auto visit) {
      for (u32 at = 0; at < cells_.size(); ++at) {
        if (cells[at] == Cells::kGap) continue;
        visit(cells[at], at);
        if (lengths_[cells[at]] > 1) [[unlikely]]
          at += lengths_[cells[at]] - 1;
      }
    };
    std::vector<u32> ends(lengths_.size());
    each_token([&](u32 mark, u32) { ++ends[mark]; });
    u32 count = 0;
    for (u32& end : ends) count += std::exchange(end, count);
    Buffer<u32> sorted;
    u32* const places = sorted.room(count);
    each_token([&](u32 mark, u32 at) { places[ends[mark]++] = at; });
    for (u32 left = 1, next = 0; left < ends.size(); ++left) {
      if (next == ends[left]) continue;
      while (next < ends[left]) {
        u64 weights[kBlock];
        Side::Sighting* const after = after_.sightings.room(kBlock);
        const size_t size = std::min<size_t>(kBlock, ends[left] - next);
        for (size_t i = 0; i < size; ++i, ++next) {
          __builtin_prefetch(cells + places[std::min<size_t>(next + kBlock, count - 1)]);
          after[i] = {cells[places[next] + lengths_[left]], places[next]};
          weights[i] = cells_.weight(places[next]);
        }
        after_.note({weights, size});
      }
      after_.list_neighbours();
      add_pairs(after_, [&](u32 neighbour) { return pair_of(left, neighbour); });
      for (const u32 neighbour : after_.neighbours) after_.tallies[neighbour] = {};
      after_.neighbours.clear();
    }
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
    if (count == queued)
      return Choice{static_cast<u32>(pair >> 32) - 1, static_cast<u32>(pair) - 1, count};
    queue_.pop();
    if (count >= floor_) queue_.emplace(count, inverted);
  }
  return std::nullopt;
}

void BpeTrainer::trust(std::span<const u32> ids) {
  for (const u32 id : ids) {
    if (id >= lengths_.size() - 1) throw InputError("The id is too large.");
    trusted_[id + 1] = true;
  }
}

std::vector<BpeTrainer::Choice> BpeTrainer::run(u32 product, u32 most, u32 longest,
                                                const std::function<void()>& poll) {
  std::vector<Choice> made;
  for (; made.size() < most && product < lengths_.size() - 1; ++product) {
    const std::optional<Choice> next = best();
    if (!next) break;
    const u32 left = next->left + 1, right = next->right + 1;
    if (!trusted_[left] || !trusted_[right] || lengths_[left] + lengths_[right] > longest) break;
    merge(next->left, next->right, product);
    made.push_back(*next);
    if (poll) poll();
  }
  return made;
}

void BpeTrainer::merge(u32 left, u32 right, u32 product) {
  if (std::max({left, right, product}) >= lengths_.size() - 1)
    throw InputError("The id is too large.");
  ++left, ++right, ++product;
  const PairIndex::Entry merged = index_.find(pair_of(left, right));
  lengths_[product] = lengths_[left] + lengths_[right];
  trusted_[product] = trusted_[left] && trusted_[right];
  const std::span<const u32> places(index_.places.data() + merged.first, merged.size);
  cells_.with_cells([&](auto* cells) { replace(cells, places, left, right, product); });
  index_.give_back_places(index_.find(merged.pair));
  for (const u32 neighbour : before_.neighbours) index_.prefetch(pair_of(neighbour, left));
  for (const u32 neighbour : after_.neighbours) index_.prefetch(pair_of(right, neighbour));
  // In "abab" the pair (ab, a) appears and goes again, so additions come before removals.
  add_pairs(before_, [&](u32 neighbour) { return pair_of(neighbour, product); });
  add_pairs(after_, [&](u32 neighbour) { return pair_of(product, neighbour); });
  remove_pairs(before_, [&](u32 neighbour) { return pair_of(neighbour, left); });
  remove_pairs(after_, [&](u32 neighbour) { return pair_of(right, neighbour); });
  index_.find(merged.pair).count = 0;
}

// Whether a place still holds the pair, and whether a neighbour is new, cannot be predicted. So
// neither is a branch, and a gap is noted like any neighbour.
template <class Cell>
void BpeTrainer::replace(Cell* cells, std::span<const u32> places, u32 left, u32 right,
                         u32 product) {
  const u32* const lengths = lengths_.data();
  const u32 left_length = lengths[left], length = lengths[product];
  const auto fetch = [&](u32 at) {
    __builtin_prefetch(cells + at - 1);
    __builtin_prefetch(cells + at + length);
    __builtin_prefetch(&cells_.weight(at));
  };
  for (const u32 at : places.first(std::min(kBlock, places.size()))) fetch(at);
  // Places rise, so a run such as "aaa" is merged from its left.
  for (size_t start = 0; start < places.size(); start += kBlock) {
    u64 live = 0, weights[kBlock];
    for (size_t i = 0; i < std::min(kBlock, places.size() - start); ++i) {
      fetch(places[std::min(start + i + kBlock, places.size() - 1)]);
      const u32 at = places[start + i];
      // A token that took this cell is longer than `left`, so it has another mark.
      live |= static_cast<u64>((cells[at] == left) & (cells[at + left_length] == right)) << i;
    }
    Side::Sighting* const before = before_.sightings.room(kBlock);
    Side::Sighting* const after = after_.sightings.room(kBlock);
    size_t count = 0;
    for (; live; live &= live - 1) {
      const u32 at = places[start + std::countr_zero(live)];
      if (cells[at] != left) continue;
      before[count] = {cells[at - 1], at - lengths[cells[at - 1]]};
      after[count] = {cells[at + length], at};
      weights[count++] = cells_.weight(at);
      cells[at] = cells[at + left_length] = cells[at + length - 1] = product;
    }
    tokens_ -= std::accumulate(weights, weights + count, u64{0});
    before_.note({weights, count});
    after_.note({weights, count});
  }
  before_.list_neighbours();
  after_.list_neighbours();
}

inline void BpeTrainer::Side::note(std::span<const u64> weights) {
  Sighting* sighting = sightings.end();
  for (Tally* const all = tallies.data(); const u64 weight : weights) {
    Tally& tally = all[sighting->neighbour];
    tally.count += weight;
    sighting++->rank = tally.size++;
  }
  sightings.extend_to(sighting);
}

void BpeTrainer::Side::list_neighbours() {
  u32* next = neighbours.room(std::min(sightings.size(), tallies.size()));
  for (const Sighting& sighting : sightings) {
    *next = sighting.neighbour;
    next += sighting.rank == 0;
  }
  neighbours.extend_to(next);
  tallies[Cells::kGap].count = 0;
}

template <class F>
void BpeTrainer::add_pairs(Side& side, F new_pair) {
  u32 size = 0;
  for (const u32 neighbour : side.neighbours) {
    Side::Tally& tally = side.tallies[neighbour];
    tally.first = size;
    size += tally.count >= floor_ ? tally.size : 0;
  }
  // One more takes the places of the pairs that are left out.
  const u64 first = index_.take_places(size + 1);
  for (const u32 neighbour : side.neighbours) {
    const Side::Tally& tally = side.tallies[neighbour];
    if (tally.count < floor_) continue;
    const u64 pair = new_pair(neighbour);
    index_.find_or_add(pair) = {pair, tally.count, first + tally.first, tally.size};
    queue_.emplace(tally.count, ~pair);
  }
  const u64 floor = floor_;
  for (const Side::Tally* const all = side.tallies.data(); auto& sighting : side.sightings) {
    const Side::Tally& tally = all[sighting.neighbour];
    sighting.rank = std::min(size, (tally.first + sighting.rank) | -u32{tally.count < floor});
  }
  for (u32* const places = &index_.places[first]; const auto& sighting : side.sightings)
    places[sighting.rank] = sighting.place;
  side.sightings.clear();
}

template <class F>
void BpeTrainer::remove_pairs(Side& side, F old_pair) {
  for (const u32 neighbour : side.neighbours) {
    PairIndex::Entry& entry = index_.find(old_pair(neighbour));
    entry.count -= std::min(entry.count, std::exchange(side.tallies[neighbour], {}).count);
  }
  side.neighbours.clear();
}

}  // namespace tokenloom
