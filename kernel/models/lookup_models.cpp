// The models that only look text up: WordPiece and whole words.
#include "core/trie.h"
#include "models/model.h"

namespace tokenloom {
namespace {

Trie::Match longest_allowed(const Trie& trie, const Text& word, u32 at, const Request& request) {
  if (!request.banned) return trie.longest_prefix(word.data + at, word.size - at);
  Trie::Match longest;
  trie.each_prefix(word.data + at, word.size - at, [&](u32 size, u32 id) {
    if (request.allows(id)) longest = {size, id};
  });
  return longest;
}

class WordPiece final : public Model {
 public:
  WordPiece(const Section& section, u32 id_limit)
      : first_(section, "first", id_limit),
        later_(section, "later", id_limit),
        fallback_(section, id_limit),
        longest_word_(section.number("longest_word")) {}

  void encode(const Text& word, const Request& request, ModelScratch& scratch) const override {
    if (spell(word, request, scratch.tokens)) return;
    scratch.tokens.clear();
    scratch.tokens.push({fallback_.unknown(), word.size});
  }

 private:
  bool spell(const Text& word, const Request& request, Buffer<Token>& out) const {
    if (word.size > longest_word_ &&
        word.size - std::count_if(word.data, word.data + word.size, is_continuation) >
            longest_word_) {
      return false;
    }
    for (u32 at = 0; at < word.size;) {
      const Trie::Match match = longest_allowed(at ? later_ : first_, word, at, request);
      if (match.size == 0) return false;
      out.push({match.value, at += match.size});
      request.spend(match.size);
    }
    return true;
  }

  Trie first_, later_;
  Fallback fallback_;
  u32 longest_word_;
};

// With a marker, this is sentencepiece's model: it finds the words itself, and fuses unknown ones.
class WordLevel final : public Model {
 public:
  WordLevel(const Section& section, u32 id_limit)
      : words_(section, "words", id_limit),
        fallback_(section, id_limit),
        marker_(section.text("marker")) {}

  void encode(const Text& text, const Request& request, ModelScratch& scratch) const override {
    for (u32 begin = 0, end; begin < text.size; begin = end) {
      end = marker_.empty() ? text.size
                            : std::min<size_t>(text.size, text.view().find(marker_, begin + 1));
      const Trie::Match match = longest_allowed(words_, text.slice(begin, end), 0, request);
      if (match.size == end - begin) {
        scratch.tokens.push({match.value, end});
      } else {
        fallback_.add(text, begin, end, request, scratch.tokens);
      }
      request.spend(end - begin);
    }
  }

 private:
  Trie words_;
  Fallback fallback_;
  std::string_view marker_;
};

}  // namespace

std::unique_ptr<Model> make_wordpiece(const Section& section, u32 id_limit) {
  return std::make_unique<WordPiece>(section, id_limit);
}

std::unique_ptr<Model> make_word_level(const Section& section, u32 id_limit) {
  return std::make_unique<WordLevel>(section, id_limit);
}

}  // namespace tokenloom
