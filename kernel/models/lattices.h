// Finds every token in many words at once, for Unigram.
#pragma once

#include "core/text.h"
#include "core/trie.h"

namespace tokenloom {

// A walk of the trie waits for memory at each byte, and ends where no one can predict. So the
// walks from all places advance together, a byte at a time, without a branch.
class Lattices {
 public:
  // Places run through all the words, with one more after each.
  static constexpr u32 kPlaces = 2048;

  struct Edge {
    u16 start, end;
    u32 id;
  };

  // Takes as many of the first words as fit, and returns how many.
  size_t fill(const Trie& trie, std::span<const Text> words);

  // In the order of their starts, and then of their ends.
  std::span<const Edge> edges(u32 start, u32 stop) const {
    return {sorted_.data() + first_[start], sorted_.data() + first_[stop]};
  }

  std::span<const Edge> all_edges() const { return edges(0, text_.size()); }

  // Whether each character is a token by itself.
  bool covers(u32 start, u32 stop) const;

 private:
  struct Walk {
    u32 start, base;
  };
  struct Found {
    Edge edge;
    // Among those with the same start.
    u32 rank;
  };

  // No UTF-8 has this byte.
  static constexpr u8 kBetween = 0xFF;

  Buffer<u8> text_;
  Buffer<Walk> walks_;
  Buffer<Found> found_;
  Buffer<Edge> sorted_;
  Buffer<u32> first_;
};

}  // namespace tokenloom
