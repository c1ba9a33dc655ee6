// What a model needs to draw one of a word's encodings at random.
#pragma once

#include <cmath>

#include "core/memory.h"

namespace tokenloom {

class Noise {
 public:
  Noise(double dropout, double alpha) : dropout(dropout), alpha(alpha) {}

  // Each part of each text has a stream of its own, so the order of the work makes no difference.
  void start(u64 seed, u64 text, u64 part) {
    state_ = scrambled(scrambled(scrambled(seed + kStep) + text) + part);
  }

  // From 0 to below 1, by SplitMix64.
  double uniform() { return (scrambled(state_ += kStep) >> 11) * 0x1p-53; }

  bool drops() { return uniform() < dropout; }

  // Adds a choice's weight to the `sum` of those so far, both as logarithms, and says whether it
  // takes the place of the one chosen. In the end each is chosen in proportion to its weight.
  bool prefers(double weight, double& sum) {
    if (std::isinf(sum)) return sum = weight, true;
    const double ratio = std::exp(-std::abs(weight - sum));
    const double share = (weight > sum ? 1 : ratio) / (1 + ratio);
    sum = std::max(weight, sum) + std::log1p(ratio);
    return uniform() < share;
  }

  // The chance that BPE skips a merge.
  const double dropout;
  // Unigram draws a path in proportion to its probability to this power.
  const double alpha;

  // Working memory.
  struct Link {
    u32 id, previous, next;
  };
  struct Candidate {
    u64 rank_and_place;
    u32 product;
  };
  Buffer<Link> links;
  Buffer<Candidate> queue, skipped;
  Buffer<double> sums;

 private:
  static constexpr u64 kStep = 0x9E3779B97F4A7C15;

  static u64 scrambled(u64 x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  }

  u64 state_ = 0;
};

}  // namespace tokenloom
