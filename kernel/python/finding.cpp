#include "python/bridge.h"

namespace tokenloom {

void bind_finding(nb::module_&) {}

}  // namespace tokenloom
