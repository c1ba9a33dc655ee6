// Each check throws at the first difference, saying where it is.
#pragma once

#include <string>

#include "vector/backend.h"

namespace tokenloom {

void compare_backends(const Backend& tested, const Backend& twin);

// Runs a file from write_cases.py, and returns the number of texts in it.
size_t replay_cases(const std::string& path);

}  // namespace tokenloom
