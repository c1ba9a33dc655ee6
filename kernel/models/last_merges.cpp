#include "models/last_merges.h"

#include <optional>

#include "core/utf8.h"
#include "models/token_index.h"

namespace tokenloom {
namespace {

// Tracing takes time quadratic in a token's length.
constexpr size_t kLongestTraced = 8192;

struct Part {
  u32 id, begin, end;
  PairTable::Found with_next = {kNoRank, 0};
};

// Merges `parts` by the plain rule, and gives the last merge if it leaves a single part.
template <class Find>
std::optional<Merge> last_merge(std::vector<Part>& parts, Find find) {
  const auto refresh = [&](size_t i) {
    if (i >= parts.size()) return;
    parts[i].with_next =
        i + 1 < parts.size() ? find(parts[i], parts[i + 1]) : PairTable::Found{kNoRank, 0};
  };
  for (size_t i = 0; i < parts.size(); ++i) refresh(i);
  std::optional<Merge> last;
  while (parts.size() > 1) {
    const auto best =
        std::ranges::min_element(parts, {}, [](const Part& p) { return p.with_next.rank; });
    if (best->with_next.rank == kNoRank) return std::nullopt;
    last = {best->id, best[1].id, best->with_next.rank, best->with_next.product};
    *best = {last->product, best->begin, best[1].end};
    parts.erase(best + 1);
    refresh(best - parts.begin());
    refresh(best - parts.begin() - 1);
  }
  return last;
}

}  // namespace

std::vector<std::array<u32, 3>> derive_merges(const std::vector<std::string_view>& tokens,
                                              const std::vector<std::int64_t>& ranks,
                                              bool by_character) {
  if (ranks.size() != tokens.size()) throw InputError("Give one rank for each token.");
  TokenIndex indices(tokens);
  for (u32 i = 0; i < tokens.size(); ++i) {
    if (ranks[i] < 0) continue;
    if (ranks[i] >= kNoRank || tokens[i].size() > kLongestTraced) {
      throw InputError("Token " + std::to_string(i) + " has over 8192 bytes or too high a rank.");
    }
    indices.add(i);
  }
  std::vector<std::array<u32, 3>> merges;
  std::vector<Part> parts;
  for (u32 i = 0; i < tokens.size(); ++i) {
    if (ranks[i] < 0) continue;
    const std::string_view token = tokens[i];
    parts.clear();
    for (u32 at = 0, end; at < token.size(); at = end) {
      end = std::min<u32>(token.size(), at + (by_character ? char_width(token[at]) : 1));
      parts.push_back({indices.find(token.substr(at, end - at)), at, end});
    }
    const auto last = last_merge(parts, [&](const Part& left, const Part& right) {
      const u32 made = indices.find(token.substr(left.begin, right.end - left.begin));
      return PairTable::Found{made == kNone ? kNoRank : static_cast<u32>(ranks[made]), made};
    });
    if (last && last->product == i && last->left != kNone && last->right != kNone) {
      merges.push_back({last->left, last->right, i});
    }
  }
  std::ranges::stable_sort(merges, {}, [&](const auto& merge) { return ranks[merge[2]]; });
  return merges;
}

std::vector<u32> last_ranks(const std::vector<std::string_view>& tokens,
                            std::span<const Merge> merges, bool by_character) {
  TokenIndex symbols(tokens);
  std::vector<u32> byte_ids(256, kNone);
  for (u32 i = 0; i < tokens.size(); ++i) {
    if (tokens[i].size() == 1) byte_ids[static_cast<u8>(tokens[i][0])] = i;
    if (by_character && tokens[i].size() <= 4) symbols.add(i);
  }
  // With each merge's position for its product, the table gives positions for ranks.
  std::vector<Merge> numbered(merges.begin(), merges.end());
  for (Merge& merge : numbered) merge.product = merge.rank = &merge - numbered.data();
  const PairTable::Layout layout = PairTable::lay_out(numbered);
  const PairTable pairs(layout);
  std::vector<u32> ranks(tokens.size(), kNoRank);
  std::vector<Part> parts;
  for (u32 i = 0; i < tokens.size(); ++i) {
    if (tokens[i].size() > kLongestTraced) continue;
    parts.clear();
    for (u32 at = 0, width; at < tokens[i].size(); at += width) {
      const u8 byte = tokens[i][at];
      width = by_character ? char_width(byte) : 1;
      parts.push_back({width > 1 ? symbols.find(tokens[i].substr(at, width)) : byte_ids[byte]});
    }
    const auto last = last_merge(parts, [&](const Part& a, const Part& b) {
      const u32 rank = pairs.find(a.id, b.id).rank;
      return PairTable::Found{rank, rank == kNoRank ? 0 : merges[rank].product};
    });
    ranks[i] = last ? last->rank : kNone;
  }
  return ranks;
}

}  // namespace tokenloom
