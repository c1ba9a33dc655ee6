// The loops that compiling a tokenizer needs, which would be too slow in Python.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "core/trie.h"
#include "models/last_merges.h"
#include "normalize/charsmap.h"
#include "python/bridge.h"

namespace tokenloom {
namespace {

using MergeRows = nb::ndarray<const u32, nb::shape<-1, 4>, nb::c_contig>;
using ByteIds = nb::ndarray<const u32, nb::shape<256>, nb::c_contig>;

std::span<const Merge> merges_of(const MergeRows& rows) {
  return {reinterpret_cast<const Merge*>(rows.data()), rows.shape(0)};
}

}  // namespace

void bind_builders(nb::module_& module) {
  module.def("build_trie", [](const std::vector<nb::bytes>& keys) {
    return bytes_from(build_trie(views_of(keys)));
  });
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
  module.def("last_ranks", [](const std::vector<nb::bytes>& tokens, const ByteIds& byte_ids,
                              const MergeRows& rows) {
    return bytes_from(last_ranks(views_of(tokens), byte_ids.data(), merges_of(rows)));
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
