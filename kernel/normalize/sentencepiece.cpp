// A .model file's normalizer: the longest match in its map, and its rules for spaces.
// Spaces stay spaces here; a later step gives them their marker.
#include "core/trie.h"
#include "normalize/charsmap.h"
#include "normalize/rewriters.h"
#include "vector/marks.h"

namespace tokenloom {
namespace {

class SentencePieceNormalizer final : public Rewriter {
 public:
  explicit SentencePieceNormalizer(const Section& section)
      : map_(section.text("charsmap")),
        protected_(section, "protected", kNone),
        triggers_(section["triggers"]),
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
    Marks marks(triggers_, text);
    u32 trigger = 0;
    for (bool after_space = squeezes_; at < text.size;) {
      if (trigger <= at) trigger = marks.next(at);
      // A key may start one character before a trigger.
      const u32 plain =
          trigger == text.size || trigger == at ? trigger : char_before(text.data, trigger);
      if (plain > at) {
        copy_plain(text, at, plain, after_space, out);
        if ((at = plain) == text.size) break;
      }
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

  // For text in which no key and no user-defined piece starts.
  void copy_plain(const Text& text, u32 at, u32 stop, bool& after_space, TextBuilder& out) const {
    if (!squeezes_) return out.copy(text, at, stop);
    u8* to = out.bytes.room(stop - at);
    bool after = after_space;
    for (; at < stop; ++at) {
      const bool space = (*to = text.data[at]) == ' ', kept = !(space & after);
      if (text.origin && kept) out.origin.push(text.origin[at]);
      to += kept;
      after = space;
    }
    out.bytes.extend_to(to);
    after_space = after;
  }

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
  // The characters that are keys or continue one, and those that start a user-defined piece.
  ClassTable triggers_;
  std::string_view marker_;
  bool leading_space_, trailing_space_, squeezes_;
};

}  // namespace

std::unique_ptr<Rewriter> make_sentencepiece_normalizer(const Section& section) {
  return std::make_unique<SentencePieceNormalizer>(section);
}

}  // namespace tokenloom
