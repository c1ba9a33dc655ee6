#include "models/lockstep.h"

#include "models/merge_keys.h"

namespace tokenloom {
namespace {

// A group of words with fewer than kPlaces symbols each. Nothing in a round branches on the data.
template <u32 kPlaces>
class Group {
 public:
  Group(const PairTable& pairs, Token* symbols) : pairs_(pairs), symbols_(symbols) {}

  void add(Span& row) {
    Lane& lane = lanes_[size_++];
    lane.row = &row;
    const Token* symbols = symbols_ + row.start - 1;
    const u32 count = row.end - row.start;
    lane.live = ~u64{0} >> (62 - count);
    for (u32 place = 1; place <= count; ++place) {
      lane.ids[place] = symbols[place].id;
      __builtin_prefetch(lane.slots[place] = pairs_.slot_of(
                             PairTable::pair_of(symbols[place].id, symbols[place + 1].id)));
    }
    lane.ids[0] = lane.ids[count + 1] = kNone;
    if (size_ == kLanes) finish();
  }

  void finish() {
    // A copy, which the compiler can keep in registers.
    const PairTable pairs = pairs_;
    Lane* active[kLanes];
    u32 count = 0;
    for (Lane& lane : std::span(lanes_, size_)) {
      start(pairs, lane);
      active[count] = &lane;
      count += lane.best < kNoKey;
    }
    while (count) {
      for (u32 i = 0; i < count; ++i) merge(pairs, *active[i]);
      for (Lane* lane : std::span(active, std::exchange(count, 0))) {
        choose(pairs, *lane);
        active[count] = lane;
        count += lane->best < kNoKey;
      }
    }
    for (Lane& lane : std::span(lanes_, std::exchange(size_, 0))) write_back(lane);
  }

 private:
  static constexpr u32 kLanes = 768 / kPlaces;

  // Places run from 1, between two symbols that merge with nothing.
  struct Lane {
    int keys[kPlaces];
    // Where the pair that starts at each place would be in the table.
    const PairTable::Slot* slots[kPlaces];
    u32 ids[kPlaces + 1];
    int best;
    // A bit for each place that has not been merged away.
    u64 live;
    // The last merge's place, and its neighbours'.
    u32 before, place, after;
    Span* row;
  };

  static int key_at(const PairTable& pairs, const Lane& lane, u32 place, u32 next) {
    const u64 pair = PairTable::pair_of(lane.ids[place], lane.ids[next]);
    return merge_key(pairs.rank_in(*lane.slots[place], pair), place);
  }

  static void start(const PairTable& pairs, Lane& lane) {
    std::fill_n(lane.keys, kPlaces, kNoKey);
    int best = kNoKey;
    for (u32 place = 1, count = lane.row->end - lane.row->start; place < count; ++place) {
      best = std::min(best, lane.keys[place] = key_at(pairs, lane, place, place + 1));
    }
    lane.best = best;
  }

  static void merge(const PairTable& pairs, Lane& lane) {
    const u32 place = place_of(lane.best);
    const u64 above = lane.live & ~u64{1} << place, rest = above & (above - 1);
    const u32 gone = __builtin_ctzll(above), after = __builtin_ctzll(rest);
    const u32 before = 63 ^ __builtin_clzll((lane.live ^ above) ^ u64{1} << place);
    const u32 product = lane.ids[place] = pairs.product_in(*lane.slots[place]);
    lane.live ^= above ^ rest;
    lane.keys[before] = lane.keys[place] = lane.keys[gone] = kNoKey;
    lane.before = before, lane.place = place, lane.after = after;
    __builtin_prefetch(lane.slots[before] =
                           pairs.slot_of(PairTable::pair_of(lane.ids[before], product)));
    __builtin_prefetch(lane.slots[place] =
                           pairs.slot_of(PairTable::pair_of(product, lane.ids[after])));
  }

  static void choose(const PairTable& pairs, Lane& lane) {
    const u32 before = lane.before, place = lane.place;
    const int left = key_at(pairs, lane, before, place),
              right = key_at(pairs, lane, place, lane.after);
    lane.best = std::min({least_key(lane.keys, kPlaces), left, right});
    lane.keys[before] = left;
    lane.keys[place] = right;
  }

  void write_back(const Lane& lane) const {
    Token* const symbols = symbols_ + lane.row->start;
    Token* to = symbols;
    u32 place = 1;
    for (u64 rest = lane.live & ~u64{3}; rest; rest &= rest - 1) {
      const u32 next = __builtin_ctzll(rest);
      *to++ = {lane.ids[place], symbols[next - 2].end};
      place = next;
    }
    lane.row->end = to - symbols_;
  }

  const PairTable& pairs_;
  Token* symbols_;
  u32 size_ = 0;
  Lane lanes_[kLanes];
};

}  // namespace

void merge_in_lockstep(const PairTable& pairs, Token* symbols, std::span<Span> rows) {
  Group<16> short_words(pairs, symbols);
  Group<32> middling_words(pairs, symbols);
  Group<64> long_words(pairs, symbols);
  for (Span& row : rows) {
    const u32 count = row.end - row.start;
    if (count < 2 || count > kLongestInLockstep) continue;
    count < 16 ? short_words.add(row) : count < 32 ? middling_words.add(row) : long_words.add(row);
  }
  short_words.finish();
  middling_words.finish();
  long_words.finish();
}

}  // namespace tokenloom
