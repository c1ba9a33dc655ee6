#pragma once

#include <nanobind/nanobind.h>

namespace tokenloom {

void bind_redacting(nanobind::module_& module);

}  // namespace tokenloom
