// Does for a HIP that was built without rocprofiler-register what AMD's builds do: it offers HIP's
// dispatch table. Then it calls through that table, as a caller of hipGetProcAddress may.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <link.h>

#include <cstdio>
#include <cstring>

// The table's header needs these before it.
#include <hip/hip_deprecated.h>
#include <hip/hip_gl_interop.h>

#include <hip/amd_detail/hip_api_trace.hpp>

extern "C" int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, uint64_t *);

// It is the place in HIP's data that has the table's size, and then functions of HIP's own.
static int find_table(dl_phdr_info *library, size_t, void *result) {
  if (!strstr(library->dlpi_name, "libamdhip64")) return 0;
  for (int i = 0; i < library->dlpi_phnum; i++) {
    const auto &segment = library->dlpi_phdr[i];
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_W)) continue;
    auto *word = (size_t *)(library->dlpi_addr + segment.p_vaddr);
    for (auto *end = word + segment.p_memsz / 8 - 1; word < end; word++) {
      Dl_info place;
      if (*word == sizeof(HipDispatchTable) && dladdr((void *)word[1], &place) && strstr(place.dli_fname, "libamdhip64"))
        return *(void **)result = word, 1;
    }
  }
  return 0;
}

int main() {
  hipApiName(1);  // HIP fills the table at its first call.
  HipDispatchTable *table = nullptr;
  if (!dl_iterate_phdr(find_table, &table)) return 2;
  uint64_t id;
  rocprofiler_register_library_api_table("hip", nullptr, 70200, (void **)&table, 1, &id);

  void *buffer;
  hipStream_t stream;
  if (table->hipMalloc_fn(&buffer, 4096) || table->hipStreamCreate_fn(&stream)) return 3;
  if (table->hipMemsetD2D8Async_fn(buffer, 100, 0, 100, 3, stream)) return 4;
  // This one passes the exported function and the table, and is one call.
  return hipStreamSynchronize(stream);
}
