#include "models/dropout.h"

#include <algorithm>

namespace tokenloom {

void merge_with_dropout(const PairTable& pairs, std::span<const Token> symbols, bool retries,
                        const Request& request, Buffer<Token>& out) {
  if (symbols.size() < 2 || pairs.empty()) return out.append(symbols.data(), symbols.size());
  using Candidate = Noise::Candidate;
  Noise& noise = *request.noise;
  auto& links = noise.links;
  auto &queue = noise.queue, &skipped = noise.skipped;
  links.clear(), queue.clear(), skipped.clear();
  const u32 count = symbols.size();
  const auto later = [](const Candidate& a, const Candidate& b) {
    return a.rank_and_place > b.rank_and_place;
  };
  const auto enqueue = [&](const Candidate& candidate) {
    queue.push(candidate);
    std::push_heap(queue.begin(), queue.end(), later);
  };
  const auto merge_at = [&](u32 place) -> PairTable::Found {
    if (place >= count || links[place].next == count) return {kNoRank, 0};
    return pairs.find(links[place].id, links[links[place].next].id);
  };
  const auto offer = [&](u32 place) {
    const auto [rank, product] = merge_at(place);
    if (rank != kNoRank && request.allows(product)) enqueue({u64{rank} << 32 | place, product});
  };
  for (u32 place = 0; place < count; ++place) links.push({symbols[place].id, place - 1, place + 1});
  for (u32 place = 0; place < count; ++place) offer(place);
  while (!queue.empty()) {
    std::pop_heap(queue.begin(), queue.end(), later);
    const Candidate next = queue.back();
    queue.truncate(queue.size() - 1);
    request.spend(1);
    // tokenizers draws for a candidate that is out of date too, and that shapes its distribution.
    if (noise.drops()) {
      if (retries) skipped.push(next);
      continue;
    }
    for (const Candidate& candidate : skipped) enqueue(candidate);
    skipped.clear();
    const u32 place = next.rank_and_place;
    const auto [rank, product] = merge_at(place);
    if (rank == kNoRank || product != next.product) continue;
    Noise::Link& link = links[place];
    Noise::Link& gone = links[link.next];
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

}  // namespace tokenloom
