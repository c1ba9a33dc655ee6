// A model turns one word into tokens. It runs only when the cache does not know the word.
#pragma once

#include <memory>

#include "core/pacer.h"
#include "core/tables.h"
#include "core/text.h"
#include "models/lattices.h"
#include "models/noise.h"

namespace tokenloom {

// A token starts where the one before it ends. If both end at one place, they share their span.
// An end past the word's means the word's.
struct Token {
  u32 id;
  u32 end;
};

struct Request {
  // Where set, ids that are flagged here must not come out.
  const u8* banned = nullptr;
  // Count a token's end in the UTF-8 of the byte-level alphabet, as tokenizers does.
  bool byte_level_ends = false;
  // The word may not be UTF-8.
  bool raw_bytes = false;
  // Where set, it is told of the work inside a long word.
  Pacer* pacer = nullptr;
  // Where set, BPE and Unigram draw the tokens at random.
  Noise* noise = nullptr;

  void spend(size_t bytes) const {
    if (pacer) pacer->spend(bytes);
  }
  bool allows(u32 id) const { return !banned || !banned[id]; }
};

struct ModelScratch {
  Buffer<Token> tokens, symbols;
  Buffer<u64> lattice;
  Buffer<Span> rows;
  Lattices lattices;
  // sentencepiece's Unigram adds up over a whole text, so each word starts from the sum so far.
  float carried = 0;

  void reset() {
    tokens.reset();
    symbols.reset();
    lattice.reset();
  }
};

class Model {
 public:
  virtual ~Model() = default;
  // Fills scratch.tokens, which is empty. The word never is.
  virtual void encode(const Text& word, const Request& request, ModelScratch& scratch) const = 0;

  // Whether a row of tokens is right if each two neighbours are, so that it can be made in slices.
  virtual bool is_pairwise() const { return false; }

  // Adds the ids that `encode_many` gave for a word of this size to the carried sum, as `encode`
  // would. False if only `encode` can tell.
  virtual bool carry(std::span<const u32>, u32, ModelScratch&) const { return false; }

  // Calls done(i, tokens) for each word in order, as `encode` would give them for a plain request.
  // There are no tokens if they could depend on the carried sum.
  using Done = Callback<void(size_t, std::span<const Token>)>;
  virtual void encode_many(std::span<const Text> words, ModelScratch& scratch, Done done) const {
    for (size_t i = 0; i < words.size(); ++i) {
      scratch.tokens.clear();
      encode(words[i], {}, scratch);
      done(i, scratch.tokens);
    }
  }
};

// Every id in the tables, of a token or of a mere step towards one, is below `id_limit`.
std::unique_ptr<Model> make_bpe(const Section& section, u32 id_limit);
std::unique_ptr<Model> make_unigram(const Section& section, u32 id_limit);
std::unique_ptr<Model> make_wordpiece(const Section& section, u32 id_limit);
std::unique_ptr<Model> make_word_level(const Section& section, u32 id_limit);

inline void require_ids(const Section& section, const std::string& name, std::span<const u32> ids,
                        u32 id_limit) {
  u32 top = 0;
  for (const u32 id : ids) top = std::max(top, id + 1);
  section.require(top <= id_limit, name);
}

// What stands in for text that the vocabulary lacks: its bytes' tokens, or the unknown token.
class Fallback {
 public:
  Fallback(const Section& section, u32 id_limit)
      : byte_ids_(section.array<u32>("byte_fallback", 256)), unknown_(section.number("unknown")) {
    require_ids(section, "byte_fallback", {byte_ids_, 256}, id_limit);
    require_ids(section, "unknown", {&unknown_, 1}, id_limit);
  }

  bool has_unknown() const { return unknown_ != kNone; }
  bool is_unknown(u32 id) const { return id == unknown_; }

  u32 unknown() const {
    if (has_unknown()) return unknown_;
    throw InputError(
        "The text holds something that the vocabulary lacks, and the tokenizer has no unknown "
        "token. Add one to the vocabulary, or use a tokenizer that covers this text.");
  }

  bool spells(std::span<const u8> bytes, const Request& request) const {
    return std::ranges::all_of(bytes, [&](u8 byte) {
      return byte_ids_[byte] != kNone && request.allows(byte_ids_[byte]);
    });
  }
  bool spells_all() const { return std::count(byte_ids_, byte_ids_ + 256, kNone) == 0; }
  u32 byte_id(u8 byte) const { return byte_ids_[byte]; }

  // As sentencepiece does it: bytes if they have tokens, or else one unknown token for a whole run.
  void add(const Text& word, u32 begin, u32 end, const Request& request, Buffer<Token>& out) const {
    if (spells({word.data + begin, end - begin}, request)) {
      for (u32 at = begin; at < end; ++at) out.push({byte_ids_[word.data[at]], at + 1});
    } else if (!out.empty() && is_unknown(out.back().id)) {
      out.back().end = end;
    } else {
      out.push({unknown(), end});
    }
  }

 private:
  const u32* byte_ids_;
  u32 unknown_;
};

}  // namespace tokenloom
