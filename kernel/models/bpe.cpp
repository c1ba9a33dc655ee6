// BPE: turns a word into its first symbols, by bytes or by characters, and merges them.

#include "core/trie.h"
#include "models/dropout.h"
#include "models/lockstep.h"
#include "models/merging.h"

namespace tokenloom {
namespace {

class Bpe : public Model {
 public:
  void encode(const Text& word, const Request& request, ModelScratch& scratch) const final {
    scratch.symbols.clear();
    if (request.noise) {
      add_symbols(word, request, scratch.symbols);
      merge_with_dropout(pairs_, scratch.symbols, retries_merges(), request, scratch.tokens);
    } else {
      spell(word, request, scratch.symbols);
      merge_symbols(pairs_, scratch.symbols, request, scratch.tokens);
    }
    scratch.symbols.clear();
    if (mend(word, request, scratch.tokens, scratch.symbols))
      std::swap(scratch.tokens, scratch.symbols);
  }

  bool is_pairwise() const override { return true; }

  void encode_many(std::span<const Text> words, ModelScratch& scratch, Done done) const final {
    Buffer<Token>& symbols = scratch.symbols;
    symbols.clear();
    scratch.rows.clear();
    for (const Text& word : words) {
      const u32 start = symbols.size();
      spell(word, {}, symbols);
      if (symbols.size() - start > kLongestInLockstep) {
        scratch.tokens.clear();
        merge_symbols(pairs_, {symbols.begin() + start, symbols.end()}, {}, scratch.tokens);
        symbols.truncate(start);
        symbols.append(scratch.tokens.data(), scratch.tokens.size());
      }
      scratch.rows.push({start, static_cast<u32>(symbols.size())});
    }
    symbols.push({kNone, 0});
    merge_in_lockstep(pairs_, symbols.data(), scratch.rows);
    for (size_t i = 0; i < words.size(); ++i) {
      const std::span<const Token> merged(&symbols[scratch.rows[i].start],
                                          &symbols[scratch.rows[i].end]);
      scratch.tokens.clear();
      done(i, mend(words[i], {}, merged, scratch.tokens) ? scratch.tokens : merged);
    }
  }

 protected:
  Bpe(const Section& section, u32 id_limit)
      : pairs_(section["pairs"], id_limit), whole_words_(section, "whole_words", id_limit) {}

  // Appends the symbols that the word starts as.
  virtual void add_symbols(const Text& word, const Request& request, Buffer<Token>& out) const = 0;

  // See merge_with_dropout.
  virtual bool retries_merges() const { return true; }

  // If some merged symbols are no tokens, fills the empty `out` with tokens and returns true.
  virtual bool mend(const Text&, const Request&, std::span<const Token>, Buffer<Token>&) const {
    return false;
  }

 private:
  void spell(const Text& word, const Request& request, Buffer<Token>& out) const {
    const Trie::Match whole = whole_words_.longest_prefix(word.data, word.size);
    if (whole.size == word.size && request.allows(whole.value))
      return out.push({whole.value, kNone});
    add_symbols(word, request, out);
  }

  PairTable pairs_;
  // Under ignore_merges, the tokens that a word may spell although merging does not reach them.
  Trie whole_words_;
};

// A character that is one token may start as that token, and so skip its merges, unless a
// neighbouring byte could take part of it first. The masks hold those bytes: ASCII in the first
// and the rest in the second, each by its low six bits.
struct Fold {
  u64 before[2], after[2];
  u32 id, unused;
};

class ByteBpe final : public Bpe {
 public:
  ByteBpe(const Section& section, u32 id_limit)
      : Bpe(section, id_limit),
        byte_ids_(section.array<u32>("byte_ids", 256)),
        fold_numbers_(section["fold_numbers"]),
        folds_(section.array<Fold>("folds")) {
    require_ids(section, "byte_ids", {byte_ids_, 256}, id_limit);
    section.require(std::ranges::max(fold_numbers_.values()) < folds_.size(), "fold_numbers");
    for (const Fold& fold : folds_) require_ids(section, "folds", {&fold.id, 1}, id_limit);
  }

 private:
  void add_symbols(const Text& word, const Request& request, Buffer<Token>& out) const override {
    Token* to = out.room(word.size);
    if (request.banned || request.byte_level_ends || request.raw_bytes) {
      for (u32 at = 0, end = 0; at < word.size; ++at) {
        const u32 id = byte_ids_[word.data[at]];
        if (id == kNone || !request.allows(id)) continue;
        end += request.byte_level_ends ? byte_level_width(word.data[at]) : 1;
        *to++ = {id, end};
      }
    } else {
      to = fold_characters(word, to);
    }
    out.extend_to(to);
  }

  Token* fold_characters(const Text& word, Token* to) const {
    const auto among = [](const u64* masks, u8 byte) {
      return masks[byte >> 7] >> (byte & 63) & 1;
    };
    for (u32 at = 0; at < word.size;) {
      if (word.data[at] >= 0xC0) {
        const Char next = read_char(word.data + at);
        const Fold& fold = folds_[fold_numbers_[next.code]];
        const u32 end = at + next.width;
        if (fold.id != kNone && !(at > 0 && among(fold.before, word.data[at - 1])) &&
            !(end < word.size && among(fold.after, word.data[end]))) {
          *to++ = {fold.id, at = end};
          continue;
        }
      }
      const u32 id = byte_ids_[word.data[at++]];
      *to = {id, at};
      to += id != kNone;
    }
    return to;
  }

  const u32* byte_ids_;
  CodeTable<u16> fold_numbers_;
  std::span<const Fold> folds_;
};

// tokenizers' rules for characters that the vocabulary lacks, quirks included: byte tokens go
// before a waiting unknown token, and a character that gets no token shifts all later spans.
class CharacterBpe final : public Bpe {
 public:
  CharacterBpe(const Section& section, u32 id_limit)
      : Bpe(section, id_limit),
        fallback_(section, id_limit),
        prefix_(bytes_of(section.text("prefix"))),
        suffix_(bytes_of(section.text("suffix"))),
        drops_unknown_(section.flag("drops_unknown")),
        fuses_unknown_(section.flag("fuses_unknown")) {
    for (u32 form = 0; form < 4; ++form) {
      const u32 distinct = form & ((prefix_.empty() ? 0 : 1) | (suffix_.empty() ? 0 : 2));
      alphabets_[form] = CodeTable<u32>(section["alphabets"][distinct]);
      require_ids(section, "alphabets", alphabets_[form].values(), id_limit);
    }
  }

  bool is_pairwise() const override {
    return prefix_.empty() && suffix_.empty() && fallback_.spells_all();
  }

 private:
  void add_symbols(const Text& word, const Request& request,
                   Buffer<Token>& symbols) const override {
    u32 end = 0, unknown_size = 0;
    const auto flush_unknown = [&] {
      if (unknown_size) symbols.push({fallback_.unknown(), end += std::exchange(unknown_size, 0)});
    };
    for (u32 at = 0, width; at < word.size; at += width) {
      const Char next = read_char(word.data + at);
      width = next.width;
      const bool continues = at > 0, finishes = at + width == word.size;
      const u32 id = alphabets_[continues | finishes << 1][next.code];
      if (id != kNone && request.allows(id)) {
        flush_unknown();
        symbols.push({id, end += width});
        continue;
      }
      const std::span<const u8> parts[] = {prefix_.first(continues ? prefix_.size() : 0),
                                           {word.data + at, width},
                                           suffix_.first(finishes ? suffix_.size() : 0)};
      if (std::ranges::all_of(parts, [&](auto part) { return fallback_.spells(part, request); })) {
        for (const auto part : parts) {
          for (const u8 byte : part) symbols.push({fallback_.byte_id(byte), ++end});
        }
      } else if (!drops_unknown_) {
        if (!fuses_unknown_) flush_unknown();
        unknown_size += width;
      }
    }
    flush_unknown();
  }

  Fallback fallback_;
  std::span<const u8> prefix_, suffix_;
  bool drops_unknown_, fuses_unknown_;
  // Each character's id: bit 0 of the index asks for the prefix, bit 1 for the suffix.
  CodeTable<u32> alphabets_[4];
};

// sentencepiece merges first and asks later what is unknown, so a character may be part of a piece
// without being one. Such characters have ids from `piece_count` up.
class SentencePieceBpe final : public Bpe {
 public:
  SentencePieceBpe(const Section& section, u32 id_limit)
      : Bpe(section, id_limit),
        fallback_(section, id_limit),
        alphabet_(section["alphabet"]),
        piece_count_(section.number("piece_count")) {
    require_ids(section, "alphabet", alphabet_.values(), id_limit);
    section.require(piece_count_ <= id_limit, "piece_count");
  }

 private:
  void add_symbols(const Text& word, const Request&, Buffer<Token>& out) const override {
    for (u32 at = 0; at < word.size;) {
      const Char next = read_char(word.data + at);
      out.push({alphabet_[next.code], at += next.width});
    }
  }

  bool retries_merges() const override { return false; }

  bool mend(const Text& word, const Request& request, std::span<const Token> merged,
            Buffer<Token>& out) const override {
    u32 begin = 0;
    for (const Token& token : merged) {
      if (token.id < piece_count_ && request.allows(token.id)) {
        out.push(token);
      } else {
        fallback_.add(word, begin, std::min(token.end, word.size), request, out);
      }
      begin = token.end;
    }
    return true;
  }

  Fallback fallback_;
  CodeTable<u32> alphabet_;
  u32 piece_count_;
};

}  // namespace

std::unique_ptr<Model> make_bpe(const Section& section, u32 id_limit) {
  if (section.has("byte_ids")) return std::make_unique<ByteBpe>(section, id_limit);
  if (section.has("piece_count")) return std::make_unique<SentencePieceBpe>(section, id_limit);
  return std::make_unique<CharacterBpe>(section, id_limit);
}

}  // namespace tokenloom
