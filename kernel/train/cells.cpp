#include "train/cells.h"

#include <map>

#include "encode/id_encoder.h"

namespace tokenloom {
namespace {

constexpr size_t kCacheBytes = 16 << 20;

}  // namespace

Cells::Cells(const WordCounts& words, const Pipeline& pipeline, bool by_byte, const u8* barred,
             u32 vocab_size)
    : narrow_(vocab_size <= 0xFFFF) {
  // For each count: first the cells that its words may need, then where the next of them goes.
  std::array<u64, 1024> of_rare{};
  std::map<u64, u64> of_common;
  const auto place_of = [&](u64 count) -> u64& {
    return count < of_rare.size() ? of_rare[count] : of_common[count];
  };
  words.each([&](const WordCounts::Word& word) { place_of(word.count) += word.size + 1; });
  // A first group of gaps gives the first word a neighbour.
  weights_.push_back(0);
  const auto lay = [&](u64 count, u64& place) {
    const u64 groups = (place + kGroup - 1) / kGroup;
    place = weights_.size() * kGroup;
    weights_.insert(weights_.end(), groups, count);
  };
  for (u64 count = 0; count < of_rare.size(); ++count) lay(count, of_rare[count]);
  for (auto& [count, place] : of_common) lay(count, place);
  if (weights_.size() * kGroup >= kNone) {
    throw InputError("The corpus has over 4 GB of distinct words. Set a memory limit.");
  }
  cells_ = Pages(size_t{size()} * (narrow_ ? sizeof(u16) : sizeof(u32)));

  ModelScratch scratch;
  const auto spelled = [&](const Text& word, const Request& request) -> std::span<const Token> {
    scratch.tokens.clear();
    pipeline.model->encode(word, request, scratch);
    return scratch.tokens;
  };
  const auto mark_of = [&](const Token& token) {
    highest_ = std::max(highest_, token.id + 1);
    return barred[token.id] ? kGap : token.id + 1;
  };
  std::array<u32, 256> byte_marks{};
  for (u32 byte = 0; by_byte && byte < byte_marks.size(); ++byte) {
    const u8 padded[kPadding] = {static_cast<u8>(byte)};
    for (const Token& token : spelled({padded, 1}, {.raw_bytes = true}))
      byte_marks[byte] = mark_of(token);
  }
  // Phrases share their words, so a cache pays, if the pipeline takes them as they are.
  std::optional<IdEncoder> phrases;
  if (pipeline.superwords && pipeline.word_stage == 0 && pipeline.normalizers.empty() &&
      !pipeline.raw_tokens && !pipeline.normalized_tokens) {
    phrases.emplace(pipeline, kCacheBytes);
  }
  const Call call;
  const auto tokens_of = [&](const WordCounts::Word& word) -> std::span<const Token> {
    if (!phrases) return spelled({word.data, word.size}, {});
    phrases->spare.clear();
    phrases->encode({word.data, word.size, Source::kBytes}, call, phrases->spare);
    scratch.tokens.clear();
    for (const u32 id : phrases->spare) scratch.tokens.push({id, 0});
    return scratch.tokens;
  };
  with_cells([&](auto* cells) {
    words.each([&](const WordCounts::Word& word) {
      u64& place = place_of(word.count);
      if (by_byte) {
        for (u32 i = 0; i < word.size; ++i) cells[place + i] = byte_marks[word.data[i]];
        place += word.size + 1;
        total_ += word.size * word.count;
        return;
      }
      const u64 stop = place + word.size;
      for (const Token& token : tokens_of(word)) {
        total_ += word.count;
        const u32 mark = mark_of(token);
        if (place < stop && (mark != kGap || cells[place - 1] != kGap)) cells[place++] = mark;
      }
      ++place;
    });
  });
}

}  // namespace tokenloom
