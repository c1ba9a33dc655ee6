// The door to the measures of quality.
#include "python/bridge.h"
#include "quality/gauge.h"

namespace tokenloom {
namespace {

using Traits = nb::ndarray<const u16, nb::shape<kCodePoints>, nb::c_contig>;

// `words` gives the bits of each word in the lexicon. The array has the Measures of each text.
auto measure_quality(const nb::tuple& texts, const Traits& traits, const nb::dict& words) {
  Lexicon lexicon;
  for (const auto [word, bits] : words) {
    const Source source = source_of(word);
    const auto hash = [&](const auto* units) { return hash_units(units, units + source.count); };
    lexicon.add(source.with_units(hash), nb::cast<u32>(bits));
  }
  const std::vector<Source> sources = sources_of(texts);
  Buffer<Measures> measures;
  {
    nb::gil_scoped_release unlocked;
    Gauge gauge(traits.data(), lexicon);
    for (const Source& source : sources) {
      const auto measure = [&](const auto* units) { return gauge.measure(units, source.count); };
      measures.push(source.with_units(measure));
    }
  }
  return array_from<u32>(measures);
}

}  // namespace

void bind_quality(nb::module_& module) {
  module.attr("MEASURED_CHARACTERS") = Gauge::kMostCharacters;
  module.def("measure_quality", &measure_quality, nb::arg(), nb::arg().noconvert(), nb::arg());
}

}  // namespace tokenloom
