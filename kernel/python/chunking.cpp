// Chunking's door to Python, and the loop for the chunks that end at one of their best boundaries.
// It asks chunking/cutting.py for all counts, and leaves the other chunks to it.
#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "chunk/prose.h"
#include "python/bridge.h"

namespace tokenloom {
namespace {

using chunk::Position;

Position position_in(Position position, Position floor, Position ceiling) {
  if (position < floor || position > ceiling) throw InputError("A position is out of place.");
  return position;
}

Source source_to_cut(nb::handle text) {
  if (!PyUnicode_Check(text.ptr())) throw nb::type_error("Only str can be chunked.");
  return source_of(text);
}

// How far some number of one tokenizer's tokens go, by those of a long block of the text.
class RoughReach {
 public:
  RoughReach(nb::object block_at, Position tokens)
      : block_at_(block_at), tokens_(position_in(tokens, 0, Position{1} << 48)) {}

  Position from(Position start, Position size) {
    for (;;) {
      const bool inside = start_ <= start && start < stop_;
      if (inside) {
        const size_t count = edges_.size() / 2;
        size_t low = 0;
        for (size_t high = count; low < high;) {
          const size_t middle = (low + high) / 2;
          start - start_ < edges_.data()[2 * middle + 1] ? high = middle : low = middle + 1;
        }
        const size_t last = low + tokens_;
        const Position reach = last < count ? start_ + edges_.data()[2 * last] : stop_;
        if (reach <= trusted_ || stop_ == size) return position_in(reach, 0, size);
      }
      const nb::object block = block_at_(start, inside ? 2 * (stop_ - start) : 0);
      stop_ = position_in(nb::cast<Position>(block[0]), start + 1, size);
      trusted_ = nb::cast<Position>(block[1]);
      edges_ = nb::cast<decltype(edges_)>(block[2]);
      start_ = start;
    }
  }

 private:
  nb::object block_at_;
  Position tokens_, start_ = 0, stop_ = 0, trusted_ = 0;
  nb::ndarray<const std::int32_t, nb::ndim<1>, nb::c_contig> edges_;
};

class ChunkFinder {
 public:
  ChunkFinder(const chunk::Rules& rules, nb::handle text, nb::type_object chunk_type,
              nb::object count_within, nb::object is_edge, const nb::list& reaches, u32 stretch,
              u32 rough_tries, const std::vector<std::array<Position, 3>>& headings,
              std::vector<Position> fence_edges, nb::object ends)
      : rules_(rules),
        text_(nb::borrow(text)),
        matcher_(rules.sets, source_to_cut(text)),
        prose_(rules, source_of(text), headings_of(headings), std::move(fence_edges)),
        chunk_type_(chunk_type),
        count_within_(count_within),
        is_edge_(is_edge),
        ends_(ends),
        stretch_(stretch),
        rough_tries_(rough_tries) {
    for (const nb::handle reach : reaches)
      reaches_.emplace_back(reach[0], nb::cast<Position>(reach[1]));
  }

  nb::object within(Position start, Position done, Position reach) {
    return find(start, done, reach, kNone).chunk;
  }

  nb::object roughly(Position start, Position done) {
    return find(start, done, rough_reach(start), rough_tries_).chunk;
  }

  void extend(nb::list chunks, Position done) {
    while (done < matcher_.size()) {
      const Found found = find(done, done, rough_reach(done), rough_tries_);
      if (found.chunk.is_none()) return;
      chunks.append(found.chunk);
      done = found.end;
    }
  }

 private:
  struct Found {
    nb::object chunk = nb::none();
    Position end = 0;
  };

  static std::vector<chunk::Heading> headings_of(std::span<const std::array<Position, 3>> rows) {
    std::vector<chunk::Heading> headings;
    for (const auto& [start, level, end] : rows) headings.push_back({start, level, end});
    return headings;
  }

  Position rough_reach(Position start) {
    Position reach = matcher_.size();
    position_in(start, 0, reach - 1);
    for (RoughReach& each : reaches_) reach = std::min(reach, each.from(start, matcher_.size()));
    return reach;
  }

  Found find(Position start, Position done, Position reach, u32 tries) const {
    const Position size = matcher_.size();
    position_in(start, 0, position_in(done, 0, size));
    Found found;
    const auto take = [&](Position end) {
      const nb::object part = slice(start, end), count = count_within_(part);
      if (!count.is_none()) found = {make_chunk(part, start, end, count), end};
      return !count.is_none();
    };
    if (position_in(reach, 0, size) == size && take(size)) return found;
    reach = matcher_.skip(rules_.spaces, reach, reach + stretch_);
    const auto offer = [&](Position end) {
      return (is_edge(start, position_in(end, 0, size)) && take(end)) || !--tries;
    };
    if (ends_.is_none()) {
      const auto fits = [&](Position a, Position b) {
        return !count_within_(slice(a, b)).is_none();
      };
      prose_.ends(done, reach, fits, offer);
    } else {
      for (const nb::handle end : ends_(start, done, reach)) {
        if (offer(nb::cast<Position>(end))) break;
      }
    }
    return found;
  }

  bool is_edge(Position floor, Position position) const {
    return matcher_.match(rules_.sure_edge, position, matcher_.size()) != chunk::kNoMatch ||
           nb::cast<bool>(is_edge_(text_, floor, position));
  }

  nb::object slice(Position start, Position end) const {
    nb::object part = nb::steal(PyUnicode_Substring(text_.ptr(), start, end));
    if (!part) throw nb::python_error();
    return part;
  }

  // As a frozen dataclass's __init__ does, which would take a tenth of the time of chunking.
  nb::object make_chunk(nb::handle part, Position start, Position end, nb::handle count) const {
    static PyObject* const kNames[] = {
        PyUnicode_InternFromString("text"), PyUnicode_InternFromString("start"),
        PyUnicode_InternFromString("end"), PyUnicode_InternFromString("count")};
    const nb::object values[] = {nb::borrow(part), nb::int_(start), nb::int_(end),
                                 nb::borrow(count)};
    nb::object made =
        nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(chunk_type_.ptr()), 0));
    for (size_t i = 0; i < std::size(values); ++i) {
      if (!made || PyObject_GenericSetAttr(made.ptr(), kNames[i], values[i].ptr()) != 0)
        throw nb::python_error();
    }
    return made;
  }

  const chunk::Rules& rules_;
  nb::object text_;
  chunk::Matcher matcher_;
  chunk::Prose prose_;
  nb::object chunk_type_, count_within_, is_edge_, ends_;
  std::vector<RoughReach> reaches_;
  u32 stretch_, rough_tries_;
};

chunk::Rules make_chunk_rules(std::vector<std::vector<u32>> sets, u32 spaces, u32 line_ends,
                              chunk::Pattern sure_edge, std::vector<chunk::Pattern> levels,
                              std::vector<chunk::Pattern> fenced_levels, u32 lookahead) {
  chunk::Rules rules{
      chunk::Sets(std::move(sets)), spaces, line_ends, sure_edge, levels, fenced_levels, lookahead};
  rules.validate();
  return rules;
}

}  // namespace

void bind_chunking(nb::module_& module) {
  using nb::arg;
  nb::class_<chunk::Rules>(module, "ChunkRules")
      .def(nb::new_(&make_chunk_rules), arg("sets"), arg("spaces"), arg("line_ends"),
           arg("sure_edge"), arg("levels"), arg("fenced_levels"), arg("lookahead"));
  nb::class_<ChunkFinder>(module, "ChunkFinder")
      .def(nb::init<const chunk::Rules&, nb::handle, nb::type_object, nb::object, nb::object,
                    const nb::list&, u32, u32, const std::vector<std::array<Position, 3>>&,
                    std::vector<Position>, nb::object>(),
           arg("rules"), arg("text"), arg("chunk_type"), arg("count_within"), arg("is_edge"),
           arg("reaches"), arg("stretch"), arg("rough_tries"), arg("headings"), arg("fence_edges"),
           arg("ends").none(), nb::keep_alive<1, 2>())
      .def("within", &ChunkFinder::within)
      .def("roughly", &ChunkFinder::roughly)
      .def("extend", &ChunkFinder::extend);
}

}  // namespace tokenloom
