// Applies BPE merges to a row of symbols, in time near-linear in its length.
#pragma once

#include "models/model.h"
#include "models/pair_table.h"

namespace tokenloom {

// Appends the merged symbols to `out`, which is empty. The symbols' ends must rise.
void merge_symbols(const PairTable& pairs, std::span<const Token> symbols, const Request& request,
                   Buffer<Token>& out);

}  // namespace tokenloom
