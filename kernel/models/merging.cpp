#include "models/merging.h"

#include <queue>

#include "models/merge_keys.h"

namespace tokenloom {
namespace {

constexpr u32 kLongestScan = (1 << kPlaceBits) - 16;

void merge_by_scan(const PairTable pairs, std::span<const Token> symbols, Buffer<Token>& out) {
  const u32 count = symbols.size();
  // Places run from 1, between two symbols that merge with nothing.
  u32 ids[kLongestScan + 16];
  PairTable::Slot slots[kLongestScan + 16];
  u16 next[kLongestScan + 16], previous[kLongestScan + 16];
  int keys[kLongestScan + 16];
  const auto key_at = [&](u32 place, u32 left, u32 right) {
    const u64 pair = PairTable::pair_of(left, right);
    return merge_key(pairs.rank_in(slots[place] = *pairs.slot_of(pair), pair), place);
  };
  int best = keys[0] = kNoKey;
  ids[0] = ids[count + 1] = kNone;
  ids[count] = symbols[count - 1].id;
  for (u32 place = 1; place < count; ++place) {
    ids[place] = symbols[place - 1].id;
    next[place] = place + 1;
    previous[place] = place - 1;
    keys[place] = key_at(place, ids[place], symbols[place].id);
    best = std::min(best, keys[place]);
  }
  next[count] = count + 1;
  previous[count] = count - 1;
  std::fill_n(keys + count, 8, kNoKey);
  while (best < kNoKey) {
    const u32 place = place_of(best);
    const u32 before = previous[place], gone = next[place], after = next[gone];
    const u32 product = ids[place] = pairs.product_in(slots[place]);
    next[place] = after;
    previous[after] = place;
    // The scan leaves out the new pairs, so that it runs while their look-ups wait for memory.
    keys[before] = keys[place] = keys[gone] = kNoKey;
    const int left = key_at(before, ids[before], product),
              right = key_at(place, product, ids[after]);
    // In a run of one symbol the next merge is the same one again, just to the right.
    const bool repeats = keys[after] == best + static_cast<int>(after - place);
    best = std::min({repeats ? keys[after] : least_key(keys, (count + 7) & ~7u), left, right});
    keys[before] = left;
    keys[place] = right;
  }
  Token* to = out.room(count);
  for (u32 place = 1; place <= count; place = next[place]) {
    *to++ = {ids[place], symbols[next[place] - 2].end};
  }
  out.extend_to(to);
}

void merge_by_heap(const PairTable& pairs, std::span<const Token> symbols, const Request& request,
                   Buffer<Token>& out) {
  struct Link {
    u32 id, previous, next;
  };
  const u32 count = symbols.size();
  std::vector<Link> links(count);
  std::priority_queue<u64, std::vector<u64>, std::greater<>> heap;
  const auto merge_at = [&](u32 place) -> PairTable::Found {
    if (place >= count || links[place].next == count) return {kNoRank, 0};
    return pairs.find(links[place].id, links[links[place].next].id);
  };
  const auto offer = [&](u32 place) {
    const auto [rank, product] = merge_at(place);
    if (rank != kNoRank && request.allows(product)) heap.push(u64{rank} << 32 | place);
  };
  for (u32 place = 0; place < count; ++place)
    links[place] = {symbols[place].id, place - 1, place + 1};
  for (u32 place = 0; place < count; ++place) offer(place);
  while (!heap.empty()) {
    const u32 place = heap.top(), offered = heap.top() >> 32;
    heap.pop();
    request.spend(1);
    const auto [rank, product] = merge_at(place);
    if (rank != offered || !request.allows(product)) continue;
    Link& link = links[place];
    Link& gone = links[link.next];
    gone.id = kNone;
    link = {product, link.previous, gone.next};
    if (link.next < count) links[link.next].previous = place;
    offer(link.previous);
    offer(place);
  }
  for (u32 place = 0; place < count; place = links[place].next) {
    out.push({links[place].id, symbols[links[place].next - 1].end});
  }
}

void merge_at_once(const PairTable& pairs, std::span<const Token> symbols, const Request& request,
                   Buffer<Token>& out) {
  if (symbols.size() <= kLongestScan && !request.banned) return merge_by_scan(pairs, symbols, out);
  merge_by_heap(pairs, symbols, request, out);
}

// In a long run of one pattern, the same few windows come again and again.
class RecentWindows {
 public:
  void merge(const PairTable& pairs, std::span<const Token> symbols, const Request& request,
             Buffer<Token>& out) {
    for (const auto& [known, tokens] : windows_) {
      if (!std::ranges::equal(symbols, known, {}, &Token::id, &Token::id)) continue;
      size_t at = 0;
      for (const Token& token : tokens) {
        while (known[at].end < token.end) ++at;
        out.push({token.id, symbols[at].end});
      }
      return;
    }
    auto& [known, tokens] = windows_[merged_++ % std::size(windows_)];
    tokens.clear();
    merge_at_once(pairs, known = symbols, request, tokens);
    out.append(tokens.data(), tokens.size());
  }

 private:
  struct Window {
    std::span<const Token> symbols;
    Buffer<Token> tokens;
  };

  Window windows_[8];
  size_t merged_ = 0;
};

}  // namespace

// A row of tokens is the BPE result exactly when each two neighbours, merged alone, stay as they
// are. So a long word grows by windows that start a few tokens back: if the window's first token
// comes out as before, every two neighbours are known to be sound. If not, it starts further back.
void merge_symbols(const PairTable& pairs, std::span<const Token> symbols, const Request& request,
                   Buffer<Token>& out) {
  constexpr size_t kStep = 48;
  if (symbols.size() < 2 || pairs.empty()) return out.append(symbols.data(), symbols.size());
  size_t done = symbols.size() <= 2 * kStep ? symbols.size() : kStep;
  merge_at_once(pairs, symbols.first(done), request, out);
  RecentWindows recent;
  for (size_t back = 2; done < symbols.size();) {
    const size_t kept = out.size() - std::min(back, out.size());
    const Token anchor = out[kept];
    size_t start = done;
    while (start > 0 && (kept == 0 || symbols[start - 1].end > out[kept - 1].end)) --start;
    // As much again as is redone, unless a little less keeps the window short enough to scan.
    size_t size = done - start + std::max(kStep, done - start);
    if (size > kLongestScan && size <= kLongestScan * 3 / 2) size = kLongestScan;
    const size_t stop = std::min(symbols.size(), start + size);
    const size_t old_size = out.size();
    request.spend(stop - start);
    recent.merge(pairs, symbols.subspan(start, stop - start), request, out);
    if (kept > 0 && (out[old_size].end != anchor.end || out[old_size].id != anchor.id)) {
      out.truncate(old_size);
      back *= 2;
      continue;
    }
    out.extend_to(std::copy(out.begin() + old_size, out.end(), out.begin() + kept));
    done = stop;
    back = 2;
  }
}

}  // namespace tokenloom
