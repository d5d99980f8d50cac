// probes [LIBRARY]: prints what a program finds when it looks for optional libraries. With a
// library, it loads that and prints where one of its functions is said to be.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

__attribute__((weak)) int ncclGroupStart(void), roctxRangePushA(const char *), hsa_init(void), hipInit(unsigned);

int main(int argc, char **argv) {
  printf("%d %d %d %d\n", !!ncclGroupStart, !!roctxRangePushA, !!hsa_init, !!hipInit);
  const char *names[] = {"ncclAllReduce", "roctxMarkA", "hsa_init", "rocprofiler_register_library_api_table", "cuInit",
                         "OnLoad", "OnUnload", "HSA_AMD_TOOL_PRIORITY", "InitializeInjection",
                         "InitializeInjectionNvtx2", "__gmon_start__", "_Unwind_Resume"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (dlsym(RTLD_DEFAULT, names[i])) puts(names[i]);
  Dl_info place;
  if (argc > 1 && dladdr(dlsym(dlopen(argv[1], RTLD_NOW), "hipMalloc"), &place))
    printf("%s %s\n", place.dli_fname, place.dli_sname);
  return 0;
}
