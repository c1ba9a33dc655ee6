// A pair's key is its rank and then its place, so the least key is the merge that comes next.
#pragma once

#include "models/pair_table.h"

namespace tokenloom {

constexpr u32 kPlaceBits = 9;
constexpr int kNoKey = kNoRank << kPlaceBits;

inline int merge_key(u32 rank, u32 place) { return rank << kPlaceBits | place; }
inline u32 place_of(int key) { return key & ((1 << kPlaceBits) - 1); }

// Of `count` keys, a multiple of 8.
inline int least_key(const int* keys, u32 count) {
  using Keys = int __attribute__((vector_size(16)));
  const auto lesser = [](Keys a, Keys b) { return a < b ? a : b; };
  Keys a = load<Keys>(keys), b = load<Keys>(keys + 4);
  for (u32 i = 8; i < count; i += 8) {
    a = lesser(a, load<Keys>(keys + i));
    b = lesser(b, load<Keys>(keys + i + 4));
  }
  a = lesser(a, b);
  a = lesser(a, Keys{a[2], a[3], a[0], a[1]});
  return lesser(a, Keys{a[1], a[0], a[3], a[2]})[0];
}

}  // namespace tokenloom
