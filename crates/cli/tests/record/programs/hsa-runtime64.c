// An HSA runtime as AMD builds it, in a process with a rocprofiler-sdk tool: it loads HSA_TOOLS_LIB
// only on the conditions of `Runtime::LoadTools`, and says whether it would.
#include <stdlib.h>

int hsa_init(void) { return 0; }

int start(void) {
  hsa_init();
  return !getenv("HSA_TOOLS_DISABLE_REGISTER") && getenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS") ? 0 : 1;
}
