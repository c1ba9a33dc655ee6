#include "encode/id_encoder.h"

namespace tokenloom {
namespace {

// A word of twice this size is encoded in slices, which overlap by the second.
constexpr u32 kSliceBytes = 1 << 16, kOverlapBytes = 1 << 10;
// Phrases are cut into words this many bytes at a time, and looked up once there are as many words.
constexpr u32 kWindow = 1024;

}  // namespace

void IdEncoder::encode(const Source& source, const Call& call, Buffer<u32>& out) {
  out_ = &out;
  dropped_ = nullptr;
  collecting_ = nullptr;
  if (call.post_process && source.opens)
    out.append(pipeline_.opening.data(), pipeline_.opening.size());
  walk(source, call, false);
  if (call.post_process && source.closes)
    out.append(pipeline_.closing.data(), pipeline_.closing.size());
}

u64 IdEncoder::count(const Source& source, const Call& call) {
  u64 total = 0;
  if (call.post_process && source.opens) total += pipeline_.opening.size();
  if (call.post_process && source.closes) total += pipeline_.closing.size();
  spare.clear();
  out_ = &spare;
  dropped_ = &total;
  collecting_ = nullptr;
  walk(source, call, false);
  total += spare.size();
  spare.reset();
  return total;
}

void IdEncoder::on_cached_pieces(const Text& text, const Pieces& pieces) {
  if (!pipeline_.superwords) return encode_cached(text, pieces);
  const auto phrase = [&](u32 i) { return text.slice(pieces.begins[i], pieces.ends[i]); };
  const auto is_taken = [&](u32 i) { return !escaped_ && pipeline_.superwords->takes(phrase(i)); };
  for (u32 first = 0, stop = 1; first < pieces.count; first = stop++) {
    if (!is_taken(first)) {
      on_word(phrase(first));
      continue;
    }
    while (stop < pieces.count && pieces.begins[stop] == pieces.ends[stop - 1] && is_taken(stop))
      ++stop;
    encode_phrases(text, {pieces.begins + first, pieces.ends + first, stop - first});
  }
  if (dropped_) *dropped_ += out_->size(), out_->clear();
}

void IdEncoder::encode_phrases(const Text& text, const Pieces& phrases) {
  const Superwords& superwords = *pipeline_.superwords;
  const size_t first = out_->size();
  model_ = &superwords.early();
  u64* const dropped = std::exchange(dropped_, nullptr);
  u32* const bounds = word_bounds_.room(2 * kWindow + 2);
  u32* next = bounds;
  // The last bound stays, since its word may go on.
  const auto look_up_words = [&] {
    encode_cached(text, {bounds, bounds + 1, static_cast<u32>(next - bounds - 1)});
    spend(next[-1] - bounds[0]);
    bounds[0] = next[-1];
    next = bounds + 1;
  };
  *next++ = phrases.begins[0];
  for (u32 i = 0; i < phrases.count; ++i) {
    const u32 end = phrases.ends[i];
    for (u32 at = phrases.begins[i] + 1, stop; at < end; at = stop) {
      stop = at + std::min(kWindow, end - at);
      next = superwords.word_starts(text.data, at, stop, next);
      if (next - bounds > kWindow) look_up_words();
    }
    *next++ = end;
    if (next - bounds > kWindow || i + 1 == phrases.count) look_up_words();
  }
  model_ = pipeline_.model.get();
  dropped_ = dropped;
  merge_late(*out_, first, phrases.begins[0], {phrases.ends, phrases.count});
}

// Most pieces are answered in a loop without branches. The rest are put off and dealt with
// together, so that their waits for memory overlap, and their ids are spliced in afterwards.
void IdEncoder::encode_cached(const Text& text, const Pieces& pieces) {
  cache_.narrow() ? look_up<true>(text, pieces) : look_up<false>(text, pieces);
  resolve(text, pieces);
  if (pipeline_.carries_score) return carry_through(text, pieces);
  if (dropped_) {
    *dropped_ += quick_ids_.size() + late_ids_.size();
  } else {
    splice();
  }
  late_ids_.reset();
}

template <bool kNarrow>
void IdEncoder::look_up(const Text& text, const Pieces& pieces) {
  quick_ids_.clear();
  stragglers_.clear();
  PieceCache::Probe* const probes = probes_.room(pieces.count);
  u32* const ids = quick_ids_.room(8 * pieces.count);
  Straggler* straggler = stragglers_.room(pieces.count);
  const PieceCache::View table = cache_.view();
  size_t place = 0;
  for (u32 first = 0; first < pieces.count; first += PieceCache::kBatch) {
    const u32 stop = std::min(first + PieceCache::kBatch, pieces.count);
    cache_.prepare(text, {pieces.begins + first, pieces.ends + first, stop - first},
                   probes + first);
#pragma GCC unroll 2
    for (size_t i = first; i < stop; ++i) {
      const Key key = probes[i].key;
      const PieceCache::Slot& slot = table.likely_slot({key, probes[i].hash});
      const size_t missed = !PieceCache::answers(slot, key);
      const size_t count = slot.count() & (missed - 1);
      PieceCache::unpack<kNarrow>(slot, ids + place);
      straggler->piece = i;
      straggler->place = place;
      straggler += missed;
      place += count;
    }
  }
  quick_ids_.extend_to(ids + place);
  stragglers_.extend_to(straggler);
}

void IdEncoder::resolve(const Text& text, const Pieces& pieces) {
  late_ids_.clear();
  misses_.clear();
  missed_words_.clear();
  for (const Straggler& straggler : stragglers_) cache_.prefetch_rest(probes_[straggler.piece]);
  for (Straggler& straggler : stragglers_) {
    const u32 begin = pieces.begins[straggler.piece], first = late_ids_.size();
    const Text piece{text.data + begin, pieces.ends[straggler.piece] - begin};
    if (cache_.find(piece, probes_[straggler.piece], late_ids_)) {
      straggler.ids = {first, static_cast<u32>(late_ids_.size())};
    } else if (piece.size > PieceCache::kLongestPiece || escaped_) {
      encode_alone(piece, straggler);
    } else if (pieces_are_words()) {
      misses_.push(&straggler);
      missed_words_.push(piece);
    } else {
      collect_words(piece, straggler);
    }
  }
  if (!misses_.empty()) learn_misses(text, pieces);
}

void IdEncoder::collect_words(const Text& piece, Straggler& straggler) {
  if (misses_.empty()) collected_.reset();
  straggler.ids = {};
  collecting_ = &straggler;
  run_stages(pipeline_.cached_stage + 1, piece);
  collecting_ = nullptr;
}

// A model is quicker on many words at once.
void IdEncoder::learn_misses(const Text& text, const Pieces& pieces) {
  if (!pieces_are_words()) {
    const u8* copy = collected_.data();
    for (Text& word : missed_words_) word.data = std::exchange(copy, copy + word.size);
  }
  const auto piece_of = [&](const Straggler* straggler) {
    const u32 begin = pieces.begins[straggler->piece];
    return Text{text.data + begin, pieces.ends[straggler->piece] - begin};
  };
  misses_.push(nullptr);
  u32 first = late_ids_.size();
  bool whole = true;
  size_t left_over = 0;
  run_model_on(missed_words_, [&](size_t i, std::span<const Token> tokens) {
    u32* const ids = late_ids_.room(tokens.size());
    late_ids_.extend_to(std::ranges::transform(tokens, ids, &Token::id).out);
    whole &= !tokens.empty();
    Straggler* const straggler = misses_[i];
    if (misses_[i + 1] == straggler) return;
    if (std::exchange(whole, true)) {
      straggler->ids = {first, checked_size(late_ids_.size())};
      cache_.insert(piece_of(straggler), probes_[straggler->piece],
                    {late_ids_.begin() + first, late_ids_.end()});
      first = late_ids_.size();
    } else {
      late_ids_.truncate(first);
      misses_[left_over++] = straggler;
    }
  });
  for (Straggler* straggler : std::span(misses_.data(), left_over)) {
    encode_alone(piece_of(straggler), *straggler);
  }
}

// The cache holds only words whose ids no sum before them can change. The rest are searched again.
void IdEncoder::carry_through(const Text& text, const Pieces& pieces) {
  for (u32 i = 0; i < pieces.count; ++i) {
    const Text piece{text.data + pieces.begins[i], pieces.ends[i] - pieces.begins[i]};
    const size_t first = out_->size();
    if (cache_.find(piece, probes_[i], *out_) &&
        carry({out_->begin() + first, out_->end()}, piece.size)) {
      continue;
    }
    out_->truncate(first);
    on_word(piece);
  }
  if (dropped_) *dropped_ += out_->size(), out_->clear();
}

void IdEncoder::encode_alone(const Text& piece, Straggler& straggler) {
  if (pipeline_.carries_score) return;
  const u32 first = late_ids_.size();
  Buffer<u32>* const out = std::exchange(out_, &late_ids_);
  met_control_ = false;
  run_stages(pipeline_.cached_stage + 1, piece);
  out_ = out;
  straggler.ids = {first, checked_size(late_ids_.size())};
  if (met_control_) return;
  cache_.insert(piece, probes_[straggler.piece], {late_ids_.begin() + first, late_ids_.end()});
}

void IdEncoder::splice() {
  u32* to = out_->room(quick_ids_.size() + late_ids_.size());
  const auto copy = [&](const u32* from, u32 count) {
    u32 i = 0;
    do std::memcpy(to + i, from + i, 64);
    while ((i += 16) < count);
    to += count;
  };
  late_ids_.room(0);
  u32 done = 0;
  for (const Straggler& straggler : stragglers_) {
    copy(quick_ids_.data() + done, straggler.place - done);
    copy(late_ids_.data() + straggler.ids.start, straggler.ids.end - straggler.ids.start);
    done = straggler.place;
  }
  copy(quick_ids_.data() + done, quick_ids_.size() - done);
  out_->extend_to(to);
}

void IdEncoder::on_word(const Text& text) {
  if (collecting_) {
    collected_.append(text.data, text.size);
    misses_.push(collecting_);
    return missed_words_.push({nullptr, text.size});
  }
  Text word{text.data, text.size};
  if (word.size < 2 * kSliceBytes || !encode_in_slices(word)) write(run_model(word));
}

// A model takes several times a word's size. If a slice starts with the token that the slice before
// it had there, each two neighbours are known to be right. If not, nothing is written.
bool IdEncoder::encode_in_slices(const Text& word) {
  if (!pipeline_.model->is_pairwise() || escaped_ || met_control_) return false;
  const size_t first = out_->size();
  Token anchor{};
  for (u32 start = 0;;) {
    u32 stop = word.size - start < 2 * kSliceBytes ? word.size : start + kSliceBytes;
    while (stop < word.size && is_continuation(word.data[stop])) ++stop;
    Text slice = word.slice(start, stop);
    const std::span<const Token> tokens = run_model(slice);
    if (met_control_ || tokens.size() < 2) break;
    if (start && (tokens[0].id != anchor.id || tokens[0].end != anchor.end)) break;
    if (stop == word.size) return write(tokens), true;
    size_t kept = tokens.size() - 1;
    const auto suits = [&](u32 end) {
      return end < slice.size - kOverlapBytes && !is_continuation(slice.data[end]);
    };
    while (kept && !suits(tokens[kept - 1].end)) --kept;
    if (!kept) break;
    write(tokens.first(kept));
    anchor = {tokens[kept].id, tokens[kept].end - tokens[kept - 1].end};
    start += tokens[kept - 1].end;
  }
  out_->truncate(first);
  return false;
}

void IdEncoder::write(std::span<const Token> tokens) {
  out_->extend_to(std::ranges::transform(tokens, out_->room(tokens.size()), &Token::id).out);
}

}  // namespace tokenloom
