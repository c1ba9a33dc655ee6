// Learns merges: the commonest pair first and, of equals, the one with the smallest ids.
#pragma once

#include <optional>
#include <queue>

#include "train/cells.h"
#include "train/pair_index.h"

namespace tokenloom {

class BpeTrainer {
 public:
  struct Choice {
    u32 left, right;
    u64 count;
  };

  // With `tracks_all`, any pair may be merged, and not only the one that `best` gives.
  BpeTrainer(Cells cells, u32 vocab_size, bool tracks_all);
  BpeTrainer(const BpeTrainer&) = delete;

  // The next pair to merge, unless no two tokens are adjacent any more.
  std::optional<Choice> best();
  // The product must be an id below the vocabulary's size that no word holds yet.
  void merge(u32 left, u32 right, u32 product);
  // Passes over the pair that `best` gave.
  void skip(u32 left, u32 right) { index_.find(pair_of(left, right)).count = 0; }

  // How many tokens the corpus now has.
  u64 tokens() const { return tokens_; }

 private:
  // What one merge finds on one side of its places, gathered by the neighbouring token.
  struct Side {
    struct Tally {
      u64 count = 0;
      u64 next_place = 0;
      u32 size = 0;
    };
    struct Sighting {
      u32 neighbour, place;
    };

    void note(u32 neighbour, u32 place, u64 weight);

    std::vector<Tally> tallies;
    std::vector<u32> neighbours;
    Buffer<Sighting> sightings;
  };

  template <class F>
  void each_pair(F visit) const;
  void index_pairs();
  void add_pairs(Side& side, Callback<u64(u32)> new_pair);
  void remove_pairs(Side& side, Callback<u64(u32)> old_pair);

  Cells cells_;
  u64 tokens_;
  std::vector<u32> lengths_;
  // Counts only fall, so pairs rarer than this are left out until all others are used up.
  u64 floor_;
  PairIndex index_;
  // A count, and the pair inverted so that small ids come first. The count may be stale.
  std::priority_queue<std::pair<u64, u64>> queue_;
  Side before_, after_;
};

}  // namespace tokenloom
