// The loops that compiling a tokenizer needs, which would be too slow in Python.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "core/trie.h"
#include "models/last_merges.h"
#include "models/token_index.h"
#include "normalize/charsmap.h"
#include "python/bridge.h"

namespace tokenloom {
namespace {

using MergeRows = nb::ndarray<const u32, nb::shape<-1, 4>, nb::c_contig>;
using ByteIds = nb::ndarray<const u32, nb::shape<256>, nb::c_contig>;

std::span<const Merge> merges_of(const MergeRows& rows) {
  return {reinterpret_cast<const Merge*>(rows.data()), rows.shape(0)};
}

// Borrows the bytes of each item of a sequence: a str's are its UTF-8, and None has no data.
struct Strings {
  explicit Strings(nb::handle sequence) : items(sequence) {
    views.reserve(items.size());
    for (const nb::handle item : items) {
      char* data = nullptr;
      Py_ssize_t size = 0;
      if (PyUnicode_Check(item.ptr())) {
        data = const_cast<char*>(PyUnicode_AsUTF8AndSize(item.ptr(), &size));
      } else if (!item.is_none()) {
        PyBytes_AsStringAndSize(item.ptr(), &data, &size);
      }
      if (!data && !item.is_none()) throw nb::python_error();
      views.emplace_back(data, data ? size : 0);
    }
  }

  nb::tuple items;
  std::vector<std::string_view> views;
};

// The strings end to end, and where each starts, followed by the end.
std::pair<nb::bytes, nb::bytes> join(nb::handle sequence) {
  const Strings strings(sequence);
  std::string joined;
  std::vector<u32> bounds{0};
  for (const std::string_view view : strings.views) {
    if (joined.append(view).size() >= kNone)
      throw InputError("The vocabulary's tokens are too long in total.");
    bounds.push_back(joined.size());
  }
  return {nb::bytes(joined.data(), joined.size()), bytes_from(bounds)};
}

// Sixteen bytes for each string: its first fifteen, padded, and then its size, or 16 if greater.
nb::bytes heads(nb::handle sequence) {
  const Strings strings(sequence);
  std::vector<std::array<char, 16>> rows(strings.views.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    std::ranges::copy(strings.views[i].substr(0, 15), rows[i].begin());
    rows[i][15] = std::min<size_t>(strings.views[i].size(), 16);
  }
  return bytes_from(rows);
}

// Each token as the places of its characters in `alphabet`, or None if one is not there.
nb::list to_bytes(nb::handle sequence, const nb::str& alphabet) {
  if (nb::len(alphabet) != 256) throw InputError("Give one character for each byte.");
  std::vector<int> places;
  for (int byte = 0; byte < 256; ++byte) {
    const Py_UCS4 code = PyUnicode_READ_CHAR(alphabet.ptr(), byte);
    if (code >= places.size()) places.resize(code + 1, -1);
    places[code] = byte;
  }
  nb::list spelled;
  std::string bytes;
  for (const nb::handle token : nb::tuple(sequence)) {
    bool known = PyUnicode_Check(token.ptr());
    bytes.clear();
    for (Py_ssize_t at = 0; known && at < PyUnicode_GET_LENGTH(token.ptr()); ++at) {
      const Py_UCS4 code = PyUnicode_READ_CHAR(token.ptr(), at);
      known = code < places.size() && places[code] >= 0;
      if (known) bytes.push_back(places[code]);
    }
    spelled.append(known ? nb::object(nb::bytes(bytes.data(), bytes.size())) : nb::none());
  }
  return spelled;
}

// A Merge for each pair of ids, whose product is the left token and then the right one without its
// first `cut` bytes. It stops at a pair with an id or a product that no token has.
nb::bytes merge_rows(nb::handle sequence, nb::handle pairs, size_t cut) {
  const Strings strings(sequence);
  const std::vector<std::string_view>& tokens = strings.views;
  TokenIndex ids(tokens);
  for (u32 id = 0; id < tokens.size(); ++id) {
    if (tokens[id].data()) ids.add(id);
  }
  std::vector<Merge> merges;
  std::string product;
  for (const nb::handle pair : nb::tuple(pairs)) {
    std::pair<u32, u32> parts;
    if (!nb::try_cast(pair, parts)) break;
    const auto [left, right] = parts;
    if (std::max(left, right) >= tokens.size() || !tokens[left].data() || !tokens[right].data())
      break;
    product.assign(tokens[left]).append(tokens[right].substr(std::min(cut, tokens[right].size())));
    const u32 made = ids.find(product);
    if (made == kNone) break;
    merges.push_back({left, right, static_cast<u32>(merges.size()), made});
  }
  return bytes_from(merges);
}

}  // namespace

void bind_builders(nb::module_& module) {
  module.def("join", join);
  module.def("heads", heads);
  module.def("to_bytes", to_bytes);
  module.def("merge_rows", merge_rows);
  module.def("build_trie",
             [](nb::handle keys) { return bytes_from(build_trie(Strings(keys).views)); });
  module.def("build_pair_table", [](const MergeRows& rows) {
    const PairTable::Layout layout = PairTable::lay_out(merges_of(rows));
    nb::dict tables;
    tables["seed"] = layout.seed;
    tables["spread"] = layout.spread;
    tables["buckets"] = bytes_from(layout.buckets);
    tables["slots"] = bytes_from(layout.slots);
    tables["ranks"] = bytes_from(layout.ranks);
    tables["products"] = bytes_from(layout.products);
    return tables;
  });
  module.def("last_ranks", [](nb::handle tokens, const ByteIds& byte_ids, const MergeRows& rows) {
    return bytes_from(last_ranks(Strings(tokens).views, byte_ids.data(), merges_of(rows)));
  });
  module.def(
      "derive_merges",
      [](const std::vector<nb::bytes>& tokens, const std::vector<std::int64_t>& ranks,
         bool by_character) {
        std::vector<std::tuple<u32, u32, u32>> merges;
        for (const auto& [left, right, token] :
             derive_merges(views_of(tokens), ranks, by_character)) {
          merges.emplace_back(left, right, token);
        }
        return merges;
      },
      nb::arg("tokens"), nb::arg("ranks"), nb::arg("by_character"));
  module.def("charsmap_triggers",
             [](const nb::bytes& blob) { return bytes_from(Charsmap(view_of(blob)).triggers()); });
}

}  // namespace tokenloom
