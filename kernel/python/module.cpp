#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/bridge.h"

namespace nb = nanobind;

NB_MODULE(_kernel, module) {
  // Tokenizers often live in module globals until the process ends, and that is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const tokenloom::InputError& error) {
      PyErr_SetString(nb::module_::import_("tokenloom.errors").attr("InputError").ptr(),
                      error.what());
    }
  });

  module.def("backend", [] { return tokenloom::backend().name; });
  module.def("use_backend", &tokenloom::use_backend);
  module.def("backends", [] {
    std::vector<std::string_view> names;
    for (const auto* backend : tokenloom::available_backends()) names.push_back(backend->name);
    return names;
  });
  tokenloom::bind_builders(module);
  tokenloom::bind_chunking(module);
  tokenloom::bind_cleaning(module);
  tokenloom::bind_decoding(module);
  tokenloom::bind_decontaminating(module);
  tokenloom::bind_encoding(module);
  tokenloom::bind_measuring(module);
  tokenloom::bind_profiling(module);
  tokenloom::bind_quality(module);
  tokenloom::bind_reading(module);
  tokenloom::bind_redacting(module);
  tokenloom::bind_training(module);

  if (const char* name = std::getenv("TOKENLOOM_BACKEND"); name && *name)
    tokenloom::use_backend(name);
}
