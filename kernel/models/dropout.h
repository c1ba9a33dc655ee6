// BPE dropout: merging that skips each merge by chance.
#pragma once

#include "models/model.h"
#include "models/pair_table.h"

namespace tokenloom {

// As merge_symbols, with the request's noise. With `retries`, skipped merges come up again after
// the next one that is not skipped, as in tokenizers. Without, they never do, as in sentencepiece.
void merge_with_dropout(const PairTable& pairs, std::span<const Token> symbols, bool retries,
                        const Request& request, Buffer<Token>& out);

}  // namespace tokenloom
