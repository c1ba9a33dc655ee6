// The loops that compiling a tokenizer needs, which would be too slow in Python.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <charconv>
#include <utility>

#include "core/trie.h"
#include "models/last_merges.h"
#include "models/token_index.h"
#include "normalize/charsmap.h"
#include "python/bridge.h"
#include "read/json_scanner.h"

namespace tokenloom {
namespace {

using MergeRows = nb::ndarray<const u32, nb::shape<-1, 4>, nb::c_contig>;

std::span<const Merge> merges_of(const MergeRows& rows) {
  return {reinterpret_cast<const Merge*>(rows.data()), rows.shape(0)};
}

std::string_view bytes_in(nb::handle item) {
  Py_ssize_t size = 0;
  char* data = nullptr;
  if (PyUnicode_Check(item.ptr())) {
    data = const_cast<char*>(PyUnicode_AsUTF8AndSize(item.ptr(), &size));
  } else {
    PyBytes_AsStringAndSize(item.ptr(), &data, &size);
  }
  if (!data) throw nb::python_error();
  return {data, static_cast<size_t>(size)};
}

// A copy of the bytes of each item of a sequence, end to end, where they are quick to revisit.
// A str's are its UTF-8, and None's view has no data.
struct Strings {
  explicit Strings(nb::handle sequence) {
    const nb::tuple items(sequence);
    bounds.reserve(items.size() + 1);
    for (const nb::handle item : items) {
      if (!item.is_none()) joined.append(bytes_in(item));
      if (joined.size() >= kNone)
        throw InputError("The vocabulary's tokens are too long in total.");
      bounds.push_back(joined.size());
    }
    views.resize(items.size());
    for (size_t i = 0; i < views.size(); ++i) {
      if (PyTuple_GET_ITEM(items.ptr(), i) == Py_None) continue;
      views[i] = {joined.data() + bounds[i], bounds[i + 1] - bounds[i]};
    }
  }
  Strings(const Strings&) = delete;

  std::string joined;
  std::vector<u32> bounds{0};
  std::vector<std::string_view> views;
};

TokenIndex index_of(const Strings& tokens) {
  TokenIndex index(tokens.views);
  for (u32 id = 0; id < tokens.views.size(); ++id) {
    if (tokens.views[id].data()) index.add(id);
  }
  return index;
}

// Whether two merges have the same parts. Rows are grouped by their left part, and each right
// part notes the last left one that it was seen with.
bool has_repeats(const std::vector<Merge>& merges, size_t id_limit) {
  std::vector<u32> latest(id_limit, kNone), earlier(merges.size()), seen_with(id_limit, kNone);
  for (u32 i = 0; i < merges.size(); ++i) earlier[i] = std::exchange(latest[merges[i].left], i);
  for (u32 left = 0; left < id_limit; ++left) {
    for (u32 i = latest[left]; i != kNone; i = earlier[i]) {
      if (std::exchange(seen_with[merges[i].right], left) == left) return true;
    }
  }
  return false;
}

// The strings end to end, and where each starts, followed by the end.
std::pair<nb::bytes, nb::bytes> join(nb::handle sequence) {
  const Strings strings(sequence);
  return {nb::bytes(strings.joined.data(), strings.joined.size()), bytes_from(strings.bounds)};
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

// The keys of a JSON object, without a dict of them. None unless they are distinct, and their
// values are 0, 1, 2 and so on.
nb::object counted_keys(nb::handle object) {
  const ExportedBuffer json(object);
  Buffer<u8> scratch;
  JsonScanner<false> scanner(json.text(), scratch.room(json.text().size()));
  std::string joined;
  std::vector<size_t> bounds{0};
  const auto member = [&](std::string_view key) {
    const size_t place = bounds.size() - 1;
    bounds.push_back(joined.append(key).size());
    std::string_view digits;
    if (scanner.scalar(digits) != kJsonInteger) return false;
    u32 value = kNone;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value == place;
  };
  if (!scanner.object(member)) return nb::none();
  std::vector<std::string_view> views(bounds.size() - 1);
  TokenIndex index(views);
  nb::list keys;
  for (u32 i = 0; i < views.size(); ++i) {
    views[i] = {joined.data() + bounds[i], bounds[i + 1] - bounds[i]};
    if (!index.add(i)) return nb::none();
  }
  for (const std::string_view view : views) {
    const nb::object key = nb::steal(PyUnicode_DecodeUTF8(view.data(), view.size(), nullptr));
    if (!key) {
      PyErr_Clear();
      return nb::none();
    }
    keys.append(key);
  }
  return nb::tuple(nb::handle(keys));
}

// The pair of ids for each row of a JSON array, without an object for each string. A row is an
// array of two tokens, or a string with one space between them. None unless every row is so, and no
// two are the same.
nb::object pair_ids(nb::handle sequence, nb::handle rows) {
  const Strings tokens(sequence);
  const TokenIndex ids = index_of(tokens);
  const ExportedBuffer json(rows);
  Buffer<u8> scratch;
  JsonScanner<false> scanner(json.text(), scratch.room(json.text().size()));
  std::vector<Merge> merges;
  const auto row = [&] {
    u32 parts[2] = {kNone, kNone}, count = 0;
    std::string_view text;
    const auto part = [&] {
      if (count == 2 || !scanner.passing_string(text)) return false;
      parts[count++] = ids.find(text);
      return true;
    };
    if (scanner.is_at('[')) {
      if (!scanner.array(part)) return false;
    } else {
      const size_t cut = scanner.passing_string(text) ? text.find(' ') : text.npos;
      if (cut == text.npos || cut != text.rfind(' ')) return false;
      parts[0] = ids.find(text.substr(0, cut));
      parts[1] = ids.find(text.substr(cut + 1));
    }
    merges.push_back({parts[0], parts[1]});
    return parts[0] != kNone && parts[1] != kNone;
  };
  if (!scanner.array(row) || has_repeats(merges, tokens.views.size())) return nb::none();
  // The pairs share one object for each id, and are no work for the garbage collector.
  std::vector<nb::int_> numbers;
  numbers.reserve(tokens.views.size());
  for (u32 id = 0; id < tokens.views.size(); ++id) numbers.emplace_back(id);
  nb::object pairs = nb::steal(PyTuple_New(merges.size()));
  if (!pairs) throw nb::python_error();
  PyObject_GC_UnTrack(pairs.ptr());
  for (size_t i = 0; i < merges.size(); ++i) {
    PyObject* pair = PyTuple_Pack(2, numbers[merges[i].left].ptr(), numbers[merges[i].right].ptr());
    if (!pair) throw nb::python_error();
    PyObject_GC_UnTrack(pair);
    PyTuple_SET_ITEM(pairs.ptr(), i, pair);
  }
  return pairs;
}

// A Merge for each pair of ids, whose product is the left token and then the right one without its
// first `cut` bytes, and whether any pair is repeated. It stops at a pair with an id or a product
// that no token has.
std::pair<nb::bytes, bool> merge_rows(nb::handle sequence, nb::handle pairs, size_t cut) {
  const Strings strings(sequence);
  const std::vector<std::string_view>& tokens = strings.views;
  const TokenIndex ids = index_of(strings);
  // Each loop waits for memory, and two short ones overlap more of their waits than a long one.
  const nb::tuple listed(pairs);
  std::vector<Merge> merges;
  merges.reserve(listed.size());
  for (const nb::handle pair : listed) {
    std::pair<u32, u32> parts;
    if (!nb::try_cast(pair, parts)) break;
    if (std::max(parts.first, parts.second) >= tokens.size()) break;
    merges.push_back({parts.first, parts.second, static_cast<u32>(merges.size())});
  }
  std::string product;
  for (Merge& merge : merges) {
    const std::string_view left = tokens[merge.left], right = tokens[merge.right];
    product.assign(left).append(right.substr(std::min(cut, right.size())));
    merge.product = left.data() && right.data() ? ids.find(product) : kNone;
  }
  merges.erase(std::ranges::find(merges, kNone, &Merge::product), merges.end());
  return {bytes_from(merges), has_repeats(merges, tokens.size())};
}

}  // namespace

void bind_builders(nb::module_& module) {
  module.def("join", join);
  module.def("heads", heads);
  module.def("to_bytes", to_bytes);
  module.def("counted_keys", counted_keys);
  module.def("pair_ids", pair_ids);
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
  module.def("last_ranks", [](nb::handle tokens, const MergeRows& rows, bool by_character) {
    return bytes_from(last_ranks(Strings(tokens).views, merges_of(rows), by_character));
  });
  module.def(
      "derive_merges",
      [](nb::handle tokens, const std::vector<std::int64_t>& ranks, bool by_character) {
        const Strings strings(tokens);
        std::vector<std::tuple<u32, u32, u32>> merges;
        for (const auto& [left, right, token] : derive_merges(strings.views, ranks, by_character)) {
          merges.emplace_back(left, right, token);
        }
        return merges;
      },
      nb::arg("tokens"), nb::arg("ranks"), nb::arg("by_character"));
  module.def("charsmap_triggers",
             [](const nb::bytes& blob) { return bytes_from(Charsmap(view_of(blob)).triggers()); });
}

}  // namespace tokenloom
