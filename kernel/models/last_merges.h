// Wherever BPE makes a token, it makes it by the merge that comes last when the token is encoded
// alone. So that merge is the only one that the token needs, and without one it is never made.
#pragma once

#include <array>

#include "models/pair_table.h"

namespace tokenloom {

// For a vocabulary that is ranked by token, as tiktoken's is: (left, right, token) by index, in
// order of rank. A negative rank keeps a token out of merging.
std::vector<std::array<u32, 3>> derive_merges(const std::vector<std::string_view>& tokens,
                                              const std::vector<std::int64_t>& ranks,
                                              bool by_character);

// The position in `merges` of each token's last merge: kNone if it has none, kNoRank if
// it is too long to be worth finding out.
std::vector<u32> last_ranks(const std::vector<std::string_view>& tokens,
                            std::span<const Merge> merges, bool by_character);

}  // namespace tokenloom
