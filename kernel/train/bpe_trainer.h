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
  void skip(u32 left, u32 right) { index_.find(pair_of(left + 1, right + 1)).count = 0; }

  // Lets `run` merge these tokens, and the tokens that are made of them alone.
  void trust(std::span<const u32> ids);
  // Merges up to `most` best pairs into the ids from `product` on. It stops before a pair that it
  // may not merge, or that is over `longest` symbols long.
  std::vector<Choice> run(u32 product, u32 most, u32 longest, const std::function<void()>& poll);

  // How many tokens the corpus now has.
  u64 tokens() const { return tokens_; }

 private:
  // What one merge finds on one side of its places, gathered by the neighbouring token.
  struct Side {
    struct Tally {
      u64 count = 0;
      u32 size = 0;
      // Where its places start among this side's.
      u32 first = 0;
    };
    struct Sighting {
      u32 neighbour, place;
      // First how many of that neighbour came before it, and then where it goes.
      u32 rank;
    };

    // Keeps as many sightings as there are weights, which were written past the end.
    void note(std::span<const u64> weights);
    void list_neighbours();

    std::vector<Tally> tallies;
    Buffer<u32> neighbours;
    Buffer<Sighting> sightings;
  };

  // From here on, tokens go by their marks.
  void index_first_pairs();
  void index_pairs();
  template <class Cell>
  void replace(Cell* cells, std::span<const u32> places, u32 left, u32 right, u32 product);
  template <class F>
  void add_pairs(Side& side, F new_pair);
  template <class F>
  void remove_pairs(Side& side, F old_pair);

  Cells cells_;
  u64 tokens_;
  std::vector<u32> lengths_;
  std::vector<bool> trusted_;
  // Counts only fall, so pairs rarer than this are left out until all others are used up.
  u64 floor_;
  PairIndex index_;
  // A count, and the pair inverted so that small ids come first. The count may be stale.
  std::priority_queue<std::pair<u64, u64>> queue_;
  Side before_, after_;
};

}  // namespace tokenloom
