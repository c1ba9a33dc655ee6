// The substrings that a Unigram vocabulary is pruned from.
#pragma once

#include <string>
#include <vector>

#include "train/word_counts.h"

namespace tokenloom {

// The `most` substrings of whole characters that cover the most text, each with its count, best
// first. Each has 2 to `longest` bytes, occurs twice or more, and is not always followed by the
// same character.
std::vector<std::pair<std::string, u64>> find_seeds(const WordCounts& words, size_t most,
                                                    u32 longest);

}  // namespace tokenloom
