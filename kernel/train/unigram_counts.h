// The loops of Unigram's expectation step and of its pruning.
#pragma once

#include <vector>

#include "core/trie.h"
#include "encode/walker.h"
#include "train/word_counts.h"

namespace tokenloom {

// Products of probabilities stay within a double for words up to this long.
constexpr u32 kLongestUnigramWord = 60;

// How often each piece is expected to occur, over all ways to spell the words. `scores` are log
// probabilities. The sums are in fixed point, so they are the same for any number of threads.
std::vector<double> expected_counts(const WordCounts& words,
                                    const std::vector<std::string_view>& pieces,
                                    const double* scores, size_t threads, const Call& call);

// The best way to spell a piece without that piece.
struct Detour {
  // Minus infinity if there is none.
  double score;
  double length;
};

std::vector<Detour> find_detours(const std::vector<std::string_view>& pieces, const double* scores);

}  // namespace tokenloom
