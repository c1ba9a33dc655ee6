// Text to ids, or only to their count.
#pragma once

#include "encode/piece_cache.h"
#include "encode/walker.h"

namespace tokenloom {

class IdEncoder final : public Walker {
 public:
  IdEncoder(const Pipeline& pipeline, size_t cache_limit)
      : Walker(pipeline), cache_(cache_limit, pipeline.id_limit <= 1 << 16) {
    cache_.seed(pipeline.seeds, pipeline.control);
  }

  // Appends the ids to `out`.
  void encode(const Source& source, const Call& call, Buffer<u32>& out);
  u64 count(const Source& source, const Call& call);

  const PieceCache& cache() const { return cache_; }

  // For callers to encode into, so that a short call allocates nothing.
  Buffer<u32> spare;

 private:
  void on_added(u32 id, const Text&) override { out_->push(id); }
  void on_cached_pieces(const Text& text, const Pieces& pieces) override;
  void on_word(const Text& word) override;

  // A piece that its first line of the cache does not answer.
  struct Straggler {
    u32 piece;
    // Where its ids belong among the quick ones.
    u32 place;
    // Its ids, in `late_ids_`.
    Span ids;
  };

  void encode_phrases(const Text& text, const Pieces& phrases);
  void encode_cached(const Text& text, const Pieces& pieces);
  template <bool kNarrow>
  void look_up(const Text& text, const Pieces& pieces);
  void resolve(const Text& text, const Pieces& pieces);
  void collect_words(const Text& piece, Straggler& straggler);
  void learn_misses(const Text& text, const Pieces& pieces);
  void carry_through(const Text& text, const Pieces& pieces);
  bool encode_in_slices(const Text& word);
  void write(std::span<const Token> tokens);
  void encode_alone(const Text& piece, Straggler& straggler);
  void splice();

  PieceCache cache_;
  Buffer<PieceCache::Probe> probes_;
  Buffer<u32> quick_ids_, late_ids_, word_bounds_;
  Buffer<Straggler> stragglers_;
  // The words of the pieces that the cache lacks, and the piece of each.
  Buffer<Text> missed_words_;
  Buffer<Straggler*> misses_;
  // Copies of those words, where later stages make them from the pieces.
  Buffer<u8> collected_;
  Straggler* collecting_ = nullptr;
  Buffer<u32>* out_ = nullptr;
  // While counting, cached pieces' ids are added up here and never written.
  u64* dropped_ = nullptr;
};

}  // namespace tokenloom
