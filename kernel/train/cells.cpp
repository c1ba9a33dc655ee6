#include "train/cells.h"

#include <unordered_map>

namespace tokenloom {

Cells::Cells(const WordCounts& words, const Model& model, const u8* barred) {
  // For each count: first the cells that its words may need, then where the next of them goes.
  std::unordered_map<u64, u64> places;
  words.each([&](const WordCounts::Word& word) { places[word.count] += word.size + 1; });
  // A first group of gaps gives the first word a neighbour.
  weights_.push_back(0);
  for (auto& [count, place] : places) {
    const u64 groups = (place + kGroup - 1) / kGroup;
    place = weights_.size() * kGroup;
    weights_.insert(weights_.end(), groups, count);
  }
  if (weights_.size() * kGroup >= kNone) {
    throw InputError("The corpus has over 4 GB of distinct words. Set a memory limit.");
  }
  cells_.fill(weights_.size() * kGroup, kGap);
  ModelScratch scratch;
  words.each([&](const WordCounts::Word& word) {
    scratch.tokens.clear();
    model.encode({word.data, word.size}, {}, scratch);
    total_ += scratch.tokens.size() * word.count;
    u64& place = places[word.count];
    const u64 stop = place + word.size;
    for (const Token& token : scratch.tokens) {
      if (barred[token.id] && cells_[place - 1] == kGap) continue;
      if (place < stop) cells_[place++] = barred[token.id] ? kGap : token.id;
    }
    ++place;
  });
}

}  // namespace tokenloom
