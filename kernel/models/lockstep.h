// Merges many short words in lockstep. Alone, each merge of a word would wait for memory twice;
// together, the other words' merges fill that time.
#pragma once

#include "models/model.h"
#include "models/pair_table.h"

namespace tokenloom {

constexpr u32 kLongestInLockstep = 62;

// Each row is a range of `symbols`, and is merged in place: its end moves down. Rows longer than
// kLongestInLockstep stay as they are. One more symbol must follow the last row.
void merge_in_lockstep(const PairTable& pairs, Token* symbols, std::span<Span> rows);

}  // namespace tokenloom
