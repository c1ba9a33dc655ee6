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
    widest_ = std::abs(unknown_score_);
    for (const Score score : scores_) widest_ = std::max(widest_, std::abs(score));
  }

  void encode(const Text& word, const Request& request, ModelScratch& scratch) const override {
    Node* nodes = nodes_for(word, scratch);
    if (request.noise) {
      draw(word, request, nodes);
    } else {
      nodes[0] = {kSentencePiece ? scratch.carried : 0};
      search(word, request, nodes);
      scratch.carried = nodes[word.size].score;
    }
    read_path(word, request, nodes, scratch.tokens);
  }

  void encode_many(std::span<const Text> words, ModelScratch& scratch, Done done) const override {
    const Lattices& lattices = scratch.lattices;
    for (size_t i = 0; i < words.size();) {
      const size_t taken = scratch.lattices.fill(trie_, words.subspan(i));
      for (const Lattices::Edge& edge : lattices.all_edges()) __builtin_prefetch(&scores_[edge.id]);
      u32 start = 0;
      for (const size_t stop = i + std::max<size_t>(taken, 1); i < stop; ++i) {
        const Text& word = words[i];
        scratch.tokens.clear();
        if (taken && lattices.covers(start, start + word.size)) {
          follow(word, start, scratch);
        } else if (!kSentencePiece) {
          encode(word, {}, scratch);
        }
        done(i, scratch.tokens);
        start += word.size + 1;
      }
    }
  }

  bool carry(std::span<const u32> ids, u32 size, ModelScratch& scratch) const override {
    float sum = scratch.carried;
    if (!(std::abs(sum) + size * widest_ < kRebaseBeyond - 1)) return false;
    for (const u32 id : ids) sum = scores_[id] + sum;
    scratch.carried = sum;
    return true;
  }

 private:
  // The best path to a place: its score, and its last token's size above that token's id.
  struct Node {
    Score score;
    u64 last;
  };
  static constexpr bool kSentencePiece = std::is_same_v<Score, float>;
  static constexpr Score kRebaseBeyond = 100000;

  static Node* nodes_for(const Text& word, ModelScratch& scratch) {
    static_assert(sizeof(Node) == 2 * sizeof(u64));
    scratch.lattice.clear();
    return reinterpret_cast<Node*>(scratch.lattice.room(2 * (size_t{word.size} + 1)));
  }

  // As `encode`, for a word of known characters whose place in the lattices is `start`.
  void follow(const Text& word, u32 start, ModelScratch& scratch) const {
    Node* nodes = nodes_for(word, scratch);
    std::fill_n(nodes + 1, word.size, Node{-std::numeric_limits<Score>::infinity(), 0});
    nodes[0] = {0, 0};
    const auto edges = scratch.lattices.edges(start, start + word.size);
    for (const auto [from, to, id] : edges) {
      offer(nodes[to - start], scores_[id] + nodes[from - start].score, to - from, id);
    }
    read_path(word, {}, nodes, scratch.tokens);
    if (kSentencePiece && !wins_anywhere(word, start, edges, nodes, scratch.tokens)) {
      scratch.tokens.clear();
    }
  }

  // Whether the path is the best whatever sum the word starts from. Below kRebaseBeyond, each
  // addition is off by 1/256 at most. A path has at most one for each character, and so has its
  // rival. The rest of the hundredth is for the rounding of the margin itself.
  bool wins_anywhere(const Text& word, u32 start, std::span<const Lattices::Edge> edges,
                     const Node* nodes, std::span<const Token> tokens) const {
    if (!(word.size * widest_ < 1 << 14)) return false;
    // For each end of a token, the margin that it needs.
    float needed[Lattices::kPlaces];
    std::fill_n(needed, word.size + 1, -1.0f);
    u32 at = 0, characters = 0;
    for (const Token& token : tokens) {
      if (fallback_.is_unknown(token.id) || token.id != static_cast<u32>(nodes[token.end].last))
        return false;
      for (; at < token.end; ++at) characters += !is_continuation(word.data[at]);
      needed[token.end] = characters * 0.01f;
    }
    size_t close = 0;
    for (const auto [from, to, id] : edges) {
      const Score behind = nodes[to - start].score - (scores_[id] + nodes[from - start].score);
      close += behind <= needed[to - start];
    }
    // The path's own tokens are behind by nothing.
    return close == tokens.size();
  }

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
        offer(nodes[at + width], unknown_score_ + so_far, width, stand_in());
      }
    }
  }

  // What marks an unknown character on a path. With bytes to fall back on, sentencepiece needs no
  // unknown token, and tokenizers still does.
  u32 stand_in() const {
    return kSentencePiece && !fallback_.has_unknown() ? kNone : fallback_.unknown();
  }

  // As `search`, but each place draws its last token by the weight of all paths that end in it.
  void draw(const Text& word, const Request& request, Node* nodes) const {
    Noise& noise = *request.noise;
    std::fill_n(nodes, size_t{word.size} + 1, Node{});
    noise.sums.clear();
    double* const sums = noise.sums.room(size_t{word.size} + 1);
    sums[0] = 0;
    std::fill_n(sums + 1, word.size, -std::numeric_limits<double>::infinity());
    for (u32 at = 0, width; at < word.size; at += width) {
      width = std::min(char_width(word.data[at]), word.size - at);
      const auto weigh = [&](Score score, u32 size, u32 id) {
        if (noise.prefers(sums[at] + noise.alpha * score, sums[at + size]))
          nodes[at + size].last = u64{size} << 32 | id;
      };
      bool covered = false;
      trie_.each_prefix(word.data + at, std::min(word.size - at, longest_), [&](u32 size, u32 id) {
        if (!request.allows(id)) return;
        weigh(scores_[id], size, id);
        covered |= size == width;
      });
      if (!covered && (kSentencePiece || fallback_.has_unknown()))
        weigh(unknown_score_, width, stand_in());
      request.spend(width);
    }
    // No path reaches the end only if there is no unknown token, which this reports.
    if (std::isinf(sums[word.size])) fallback_.unknown();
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
  Score unknown_score_, widest_;
  // The most bytes that a token or a character has.
  u32 longest_;
};

}  // namespace

std::unique_ptr<Model> make_unigram(const Section& section, u32 id_limit) {
  if (section.flag("single_precision")) return std::make_unique<Unigram<float>>(section, id_limit);
  return std::make_unique<Unigram<double>>(section, id_limit);
}

}  // namespace tokenloom
