// Profiles' door to Python. One caller uses a counter at a time.
#include <unordered_map>

#include "profile/document_counter.h"
#include "profile/token_script.h"
#include "python/bridge.h"

namespace tokenloom {
namespace {

template <class T>
using Array = nb::ndarray<const T, nb::ndim<1>, nb::c_contig>;

template <class T>
std::span<const T> span_of(const Array<T>& array) {
  return {array.data(), array.size()};
}

// Document i is `ids[starts[i]:stops[i]]`. Nothing is counted unless all of it can be.
template <class Id>
void add(DocumentCounter& counter, const Array<Id>& ids, const Array<int64_t>& starts,
         const Array<int64_t>& stops, bool ends) {
  nb::gil_scoped_release unlocked;
  std::make_unsigned_t<Id> highest = 0;
  for (const Id id : span_of(ids)) highest = std::max<decltype(highest)>(highest, id);
  if (ids.size() && highest >= counter.totals().size())
    throw InputError("An id is outside the vocabulary. Use the tokenizer that made the ids.");
  bool fits = starts.size() == stops.size();
  for (size_t i = 0; fits && i < starts.size(); ++i)
    fits = 0 <= starts(i) && starts(i) <= stops(i) && static_cast<size_t>(stops(i)) <= ids.size();
  if (!fits) throw InputError("The documents' bounds do not fit their ids.");
  for (size_t i = 0; i < starts.size(); ++i) {
    counter.add(span_of(ids).subspan(starts(i), stops(i) - starts(i)));
    if (ends) counter.end_document();
  }
}

// Rows of an id, its count and its documents, and then the documents of each script.
nb::tuple totals(const DocumentCounter& counter) {
  Buffer<u64> rows, by_script;
  for (size_t id = 0; id < counter.totals().size(); ++id) {
    const auto [count, documents] = counter.totals()[id];
    if (!count) continue;
    for (const u64 value : {u64{id}, count, documents}) rows.push(value);
  }
  for (const u64 documents : counter.by_script()) by_script.push(documents);
  return nb::make_tuple(array_from<int64_t>(rows), array_from<int64_t>(by_script));
}

// How often each id occurs; for each document, how many of its ids have kind 1 and kind 2; and for
// each id, the hashes of the first three different documents that hold it, or 0.
template <class Id>
nb::tuple count_kinds(const Array<Id>& ids, const Array<int64_t>& bounds, const Array<u8>& kinds) {
  constexpr size_t kHolders = 3;
  // Beside an id's kind, while it has room for a holder. The common ids soon have none.
  constexpr u8 kOpen = 0x80;
  Buffer<u64> uses, rows;
  Buffer<u32> holders;
  {
    nb::gil_scoped_release unlocked;
    const size_t size = kinds.size();
    uses.fill(size, 0);
    holders.fill(size * kHolders, 0);
    Buffer<u8> states;
    for (const u8 kind : span_of(kinds)) states.push(kind | kOpen);
    for (size_t i = 0; i + 1 < bounds.size(); ++i) {
      if (bounds(i) < 0 || bounds(i) > bounds(i + 1) ||
          static_cast<size_t>(bounds(i + 1)) > ids.size())
        throw InputError("The documents' bounds do not fit their ids.");
      u64 ones = 0, twos = 0, *counts = uses.data();
      const auto own = span_of(ids).subspan(bounds(i), bounds(i + 1) - bounds(i));
      const std::string_view bytes(reinterpret_cast<const char*>(own.data()), own.size_bytes());
      const u32 hash = static_cast<u32>(std::hash<std::string_view>{}(bytes)) | 1;
      for (u8* state = states.data(); const std::make_unsigned_t<Id> id : own) {
        if (id >= size) throw InputError("An id is outside the vocabulary.");
        ++counts[id];
        if (!state[id]) continue;
        const u8 kind = state[id] & ~kOpen;
        ones += kind == 1, twos += kind == 2;
        if (kind == state[id]) continue;
        u32* held = holders.data() + id * kHolders;
        const size_t place = (held[0] != 0) + (held[1] != 0);
        if (held[0] == hash || held[1] == hash) continue;
        held[place] = hash;
        if (place == kHolders - 1) state[id] = kind;
      }
      rows.push(ones), rows.push(twos);
    }
  }
  return nb::make_tuple(array_from<int64_t>(uses), array_from<int64_t>(rows),
                        array_from<u32>(holders));
}

// For each span of the text, the number of the first one that reads the same.
auto first_alike(const Array<u32>& text, const Array<int64_t>& starts, const Array<int64_t>& ends) {
  Buffer<u64> firsts;
  {
    nb::gil_scoped_release unlocked;
    std::unordered_map<std::string_view, u64> seen(starts.size());
    for (size_t i = 0; i < starts.size(); ++i) {
      if (i >= ends.size() || starts(i) < 0 || starts(i) > ends(i) ||
          static_cast<size_t>(ends(i)) > text.size())
        throw InputError("The spans do not fit their text.");
      const auto* first = reinterpret_cast<const char*>(text.data() + starts(i));
      firsts.push(seen.try_emplace({first, (ends(i) - starts(i)) * sizeof(u32)}, i).first->second);
    }
  }
  return array_from<int64_t>(firsts);
}

auto token_scripts(const Array<u8>& spellings, const Array<u32>& bounds, const Array<u8>& scripts) {
  Buffer<u8> found;
  {
    nb::gil_scoped_release unlocked;
    for (size_t id = 0; id + 1 < bounds.size(); ++id) {
      if (bounds(id) > bounds(id + 1) || bounds(id + 1) > spellings.size())
        throw InputError("The tokens' bounds do not fit their spellings.");
      const auto token = span_of(spellings).subspan(bounds(id), bounds(id + 1) - bounds(id));
      found.push(token_script(token, span_of(scripts)));
    }
  }
  return array_from<u8>(found);
}

}  // namespace

void bind_profiling(nb::module_& module) {
  module.def("count_kinds", &count_kinds<u16>, nb::arg().noconvert(), nb::arg(), nb::arg());
  module.def("count_kinds", &count_kinds<int32_t>, nb::arg(), nb::arg(), nb::arg());
  module.def("first_alike", &first_alike);
  module.def("token_scripts", &token_scripts);
  nb::class_<DocumentCounter>(module, "DocumentCounter")
      .def("__init__",
           [](DocumentCounter* self, const Array<u8>& scripts) {
             new (self) DocumentCounter(span_of(scripts));
           })
      .def("add", &add<u16>, nb::arg().noconvert(), nb::arg(), nb::arg(), nb::arg())
      .def("add", &add<int32_t>, nb::arg().noconvert(), nb::arg(), nb::arg(), nb::arg())
      .def("totals", &totals);
}

}  // namespace tokenloom
