// Unigram: the best path through all the ways to spell a word.
//
// Ties depend on rounding, so the sums have the reference's width and order: doubles for
// tokenizers, and floats that are moved back to zero now and then for sentencepiece.
#include <cmath>
#include <limits>

#include "core/trie.h"
#include "models/model.h"

namespace tokenloom {
namespace {

template <class Score>
class Unigram final : public Model {
 public:
  Unigram(const Section& section, u32 id_limit)
      : scores_(section.array<Score>("scores")),
        trie_(section, "trie", std::min<size_t>(id_limit, scores_.size())),
        runs_(section.has("runs") ? Trie(section, "runs", id_limit) : trie_),
        piece_count_(section.has("piece_count") ? section.number("piece_count") : id_limit),
        fallback_(section, id_limit),
        unknown_score_(*section.array<Score>("unknown_score", 1)),
        longest_(std::max(4u, section.number("longest"))) {
    // A place that no path reaches, as with a score that is no number, gives the id 0.
    section.require(id_limit > 0, "scores");
  }

  void encode(const Text& word, const Request& request, ModelScratch& scratch) const override {
    static_assert(sizeof(Node) == 2 * sizeof(u64));
    scratch.lattice.clear();
    Node* nodes = reinterpret_cast<Node*>(scratch.lattice.room(2 * (size_t{word.size} + 1)));
    nodes[0] = {0, 0};
    search(word, request, nodes);
    read_path(word, request, nodes, scratch.tokens);
  }

 private:
  // The best path to a place: its score, and its last token's size above that token's id.
  struct Node {
    Score score;
    u64 last;
  };
  static constexpr bool kSentencePiece = std::is_same_v<Score, float>;
  static constexpr Score kRebaseBeyond = 100000;

  static void offer(Node& node, Score score, u32 size, u32 id) {
    const u64 better = -u64{score > node.score};
    node.last ^= (node.last ^ (u64{size} << 32 | id)) & better;
    node.score = score > node.score ? score : node.score;
  }

  void search(const Text& word, const Request& request, Node* nodes) const {
    u32 frontier = 0;
    size_t ready = 1;
    for (u32 at = 0, width; at < word.size; at += width) {
      width = std::min(char_width(word.data[at]), word.size - at);
      // Nodes are set up just ahead of their use, so a long word passes through memory only once.
      if (ready <= word.size && ready <= size_t{at} + longest_) [[unlikely]] {
        const size_t stop = std::min<size_t>(word.size, size_t{at} + longest_ + 256) + 1;
        std::fill(nodes + ready, nodes + stop, Node{-std::numeric_limits<Score>::infinity(), 0});
        request.spend(stop - std::exchange(ready, stop));
      }
      if constexpr (kSentencePiece) {
        if (const Score offset = nodes[at].score; std::abs(offset) > kRebaseBeyond) {
          for (u32 i = at; i <= std::max(at, frontier); ++i) nodes[i].score -= offset;
        }
      }
      const Score so_far = nodes[at].score;
      bool covered = false;
      trie_.each_prefix(word.data + at, std::min(word.size - at, longest_), [&](u32 size, u32 id) {
        if (!request.allows(id)) return;
        offer(nodes[at + size], scores_[id] + so_far, size, id);
        covered |= size == width;
        frontier = std::max(frontier, at + size);
      });
      if (!covered && unknown_score_ + so_far > nodes[at + width].score) {
        offer(nodes[at + width], unknown_score_ + so_far, width, fallback_.unknown());
      }
    }
  }

  // The path is found backwards.
  void read_path(const Text& word, const Request& request, const Node* nodes,
                 Buffer<Token>& out) const {
    const auto id_at = [&](u32 end) { return static_cast<u32>(nodes[end].last); };
    const auto start_of = [&](u32 end) { return end - std::max<u32>(nodes[end].last >> 32, 1); };
    for (u32 end = word.size, start; end > 0; end = start) {
      start = start_of(end);
      if (!fallback_.is_unknown(id_at(end))) {
        out.push({id_at(end) < piece_count_ ? id_at(end) : fallback_.unknown(), end});
        continue;
      }
      while (start > 0 && fallback_.is_unknown(id_at(start))) start = start_of(start);
      const Trie::Match spelled = runs_.longest_prefix(word.data + start, end - start);
      if (spelled.size == end - start && request.allows(spelled.value)) {
        out.push({spelled.value, end});
      } else if (fallback_.spells({word.data + start, end - start}, request)) {
        for (u32 at = end; at-- > start;) {
          // tokenizers gives each byte the span of the whole run of unknown characters.
          out.push({fallback_.byte_id(word.data[at]), kSentencePiece ? at + 1 : end});
        }
      } else {
        out.push({fallback_.unknown(), end});
      }
    }
    std::reverse(out.begin(), out.end());
  }

  std::span<const Score> scores_;
  Trie trie_;
  // Where a whole run of unknown characters is looked up.
  Trie runs_;
  // Later ids take part in the search, and each comes out as an unknown token of its own.
  u32 piece_count_;
  Fallback fallback_;
  Score unknown_score_;
  // The most bytes that a token or a character has.
  u32 longest_;
};

}  // namespace

std::unique_ptr<Model> make_unigram(const Section& section, u32 id_limit) {
  if (section.flag("single_precision")) return std::make_unique<Unigram<float>>(section, id_limit);
  return std::make_unique<Unigram<double>>(section, id_limit);
}

}  // namespace tokenloom
