// The cache holds two values for each token: its id, then its first byte, its last byte and the
// words begun so far, all counted within the piece.
#include "encode/offset_encoder.h"

namespace tokenloom {

void OffsetEncoder::encode(const Source& source, const Call& call) {
  const auto frame = [&](std::span<const u32> ids) {
    for (const u32 id : ids.first(call.framed ? ids.size() : 0)) placed.push({id, {0, 0}, kNone});
  };
  placed.clear();
  frame(pipeline_.opening);
  walk(source, call, true);
  frame(pipeline_.closing);
}

void OffsetEncoder::on_added(u32 id, const Text& text) {
  placed.push({id, {text.origin[0].start, text.origin[text.size - 1].end}, words_ - 1});
}

void OffsetEncoder::on_word(const Text& text) {
  Text word = text;
  u32 start = 0, end = 0;
  for (const Token& token : run_model(word)) {
    if (token.end != end) start = std::exchange(end, token.end);
    const u32 first = std::min(start, word.size - 1), last = std::min(end, word.size) - 1;
    placed.push({token.id, {word.origin[first].start, word.origin[last].end}, words_ - 1});
  }
}

inline void OffsetEncoder::place(const Span* origin, const u32* values, u32 count) {
  Placed* to = placed.room(count);
  const u32 word = words_ - 1;
  for (const u32* stop = values + count; values < stop; values += 2) {
    const u32 where = values[1];
    *to++ = {
        values[0], {origin[where & 255].start, origin[where >> 8 & 255].end}, word + (where >> 16)};
  }
  words_ += values[-1] >> 16;
  placed.extend_to(to);
}

void OffsetEncoder::on_cached_pieces(const Text& text, const Pieces& pieces) {
  PieceCache::Probe probes[PieceCache::kBatch];
  for (u32 first = 0; first < pieces.count; first += PieceCache::kBatch) {
    const Pieces batch{pieces.begins + first, pieces.ends + first,
                       std::min(PieceCache::kBatch, pieces.count - first)};
    cache_.prepare(text, batch, probes);
    for (u32 i = 0; i < batch.count; ++i) {
      const PieceCache::Slot& slot = cache_.view().likely_slot(probes[i]);
      if (PieceCache::answers(slot, probes[i].key)) {
        place(text.origin + batch.begins[i], slot.wide, slot.count());
      } else {
        resolve(text.slice(batch.begins[i], batch.ends[i]), probes[i]);
      }
    }
  }
}

void OffsetEncoder::resolve(const Text& piece, const PieceCache::Probe& probe) {
  values_.clear();
  if (!cache_.find(piece, probe, values_)) {
    if (!learn(piece)) return run_stages(pipeline_.cached_stage + 1, piece);
    cache_.insert(piece, probe, values_);
  }
  place(piece.origin, values_.data(), values_.size());
}

// Encodes the piece as if it stood alone. False if the cache cannot hold the result.
bool OffsetEncoder::learn(const Text& piece) {
  if (piece.size > PieceCache::kLongestPiece) return false;
  Span alone[PieceCache::kLongestPiece + 4];
  for (u32 at = 0, width; at < piece.size; at += width) {
    width = char_width(piece.data[at]);
    std::fill_n(alone + at, 4, Span{at, std::min(at + width, piece.size)});
  }
  const size_t first = placed.size();
  const u32 words_before = std::exchange(words_, 0);
  met_control_ = false;
  run_stages(pipeline_.cached_stage + 1, {piece.data, piece.size, alone});
  for (const Placed& token : std::span(placed.begin() + first, placed.end())) {
    values_.push(token.id);
    values_.push(token.span.start | (token.span.end - 1) << 8 | (token.word + 1) << 16);
  }
  placed.truncate(first);
  const u32 words = std::exchange(words_, words_before);
  return !met_control_ && !values_.empty() && values_.back() >> 16 == words;
}

}  // namespace tokenloom
