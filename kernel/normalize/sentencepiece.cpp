// A .model file's normalizer: the longest match in its map, and its rules for spaces.
// Spaces stay spaces here; a later step gives them their marker.
#include "core/trie.h"
#include "normalize/charsmap.h"
#include "normalize/rewriters.h"

namespace tokenloom {
namespace {

class SentencePieceNormalizer final : public Rewriter {
 public:
  explicit SentencePieceNormalizer(const Section& section)
      : map_(section.text("charsmap")),
        protected_(section, "protected", kNone),
        marker_(section.utf8("marker")),
        leading_space_(section.flag("leading_space")),
        trailing_space_(section.flag("trailing_space")),
        squeezes_(section.flag("squeezes")) {
    section.require(!marker_.empty(), "marker");
  }

  Text rewrite(const Text& text, Scratch& scratch) const override {
    TextBuilder& out = scratch.built;
    out.start(text);
    u32 at = 0;
    while (squeezes_ && at < text.size) {
      const Step step = next_step(text, at);
      if (step.content.size() != 1 || step.content[0] != ' ') break;
      at += step.size;
    }
    if (at == text.size) return text.slice(0, 0);
    if (leading_space_) out.add(' ', text.origin_at(at));
    for (bool after_space = squeezes_; at < text.size;) {
      auto [size, content] = next_step(text, at);
      const Span from{text.origin_at(at).start, text.origin_at(at + size - 1).end};
      while (after_space && !content.empty() && content[0] == ' ') content = content.subspan(1);
      if (!content.empty()) after_space = squeezes_ && content.back() == ' ';
      out.add(content, from);
      at += size;
    }
    while (squeezes_) {
      const std::string_view written = out.text().view();
      const size_t cut = written.ends_with(' ')       ? 1
                         : written.ends_with(marker_) ? marker_.size()
                                                      : 0;
      if (cut == 0) break;
      out.truncate(written.size() - cut);
    }
    if (trailing_space_) out.add(' ', text.origin_at(text.size - 1));
    return out.text();
  }

 private:
  struct Step {
    u32 size;
    std::span<const u8> content;
  };

  Step next_step(const Text& text, u32 at) const {
    const u8* rest = text.data + at;
    u32 size = protected_.longest_prefix(rest, text.size - at).size, value = kNone;
    if (size == 0) {
      size = char_width(*rest);
      map_.each_prefix(rest, text.size - at, [&](u32 length, u32 found) {
        size = length, value = found;
        return true;
      });
    }
    // Checked here, since at load it would take a walk of both tries.
    if (!is_boundary(text.data, at + size, text.size)) refuse_table("of the normalizer");
    return {size, value == kNone ? std::span(rest, size) : map_.replacement(value)};
  }

  Charsmap map_;
  // User-defined pieces, which are never normalized.
  Trie protected_;
  std::string_view marker_;
  bool leading_space_, trailing_space_, squeezes_;
};

}  // namespace

std::unique_ptr<Rewriter> make_sentencepiece_normalizer(const Section& section) {
  return std::make_unique<SentencePieceNormalizer>(section);
}

}  // namespace tokenloom
