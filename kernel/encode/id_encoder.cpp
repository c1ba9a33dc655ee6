#include "encode/id_encoder.h"

namespace tokenloom {

void IdEncoder::encode(const Source& source, const Call& call, Buffer<u32>& out) {
  out_ = &out;
  dropped_ = nullptr;
  if (call.framed && source.opens) out.append(pipeline_.opening.data(), pipeline_.opening.size());
  walk(source, call, false);
  if (call.framed && source.closes) out.append(pipeline_.closing.data(), pipeline_.closing.size());
}

u64 IdEncoder::count(const Source& source, const Call& call) {
  u64 total = call.framed ? pipeline_.opening.size() + pipeline_.closing.size() : 0;
  spare.clear();
  out_ = &spare;
  dropped_ = &total;
  walk(source, call, false);
  total += spare.size();
  spare.reset();
  return total;
}

void IdEncoder::on_cached_pieces(const Text& text, const Pieces& pieces) {
  for (u32 first = 0; first < pieces.count; first += PieceCache::kBatch) {
    const Pieces batch{pieces.begins + first, pieces.ends + first,
                       std::min(PieceCache::kBatch, pieces.count - first)};
    cache_.narrow() ? look_up<true>(text, batch) : look_up<false>(text, batch);
  }
  if (dropped_) {
    *dropped_ += out_->size();
    out_->clear();
  }
}

template <bool kNarrow>
void IdEncoder::look_up(const Text& text, const Pieces& pieces) {
  PieceCache::Probes probes;
  cache_.prepare(text, pieces, probes);
  const u32 count = pieces.count;
  for (u32 i = 0; i < count; ++i) {
    const PieceCache::View table = cache_.view();
    u32* to = out_->room(8 * count);
    for (; i < count; ++i) {
      const PieceCache::Slot* slot = table.find_quickly(probes.keys[i], probes.hashes[i]);
      if (!slot) [[unlikely]]
        break;
      to = PieceCache::unpack<kNarrow>(*slot, to);
    }
    out_->extend_to(to);
    if (i < count) {
      resolve({text.data + pieces.begins[i], pieces.ends[i] - pieces.begins[i]}, probes.keys[i],
              probes.hashes[i]);
    }
  }
}

void IdEncoder::resolve(const Text& piece, const Key& key, u32 hash) {
  if (cache_.find(piece, key, hash, *out_)) return;
  const size_t first = out_->size();
  met_control_ = false;
  run_stages(pipeline_.cached_stage + 1, piece);
  if (!met_control_) cache_.insert(piece, key, hash, {out_->begin() + first, out_->end()});
}

void IdEncoder::on_word(const Text& text) {
  Text word{text.data, text.size};
  const std::span<const Token> tokens = run_model(word);
  u32* to = out_->room(tokens.size());
  for (const Token& token : tokens) *to++ = token.id;
  out_->extend_to(to);
}

}  // namespace tokenloom
