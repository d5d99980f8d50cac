// The library that is preloaded into every recorded process.
//
// A preloaded library's exports are visible to the program, and interpose on functions of the same
// name in the program's libraries. So this library exports only names that the C library has
// anyway. It loads the tracer, the file beside it, outside the global scope.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// The tracer's functions, from its `exports` module.
static void (*library_loaded)(void), (*exiting)(void);
static const void *(*wrapped_function)(const void *address, const char **name);

static int next_dladdr(const void *address, Dl_info *info) {
  static int (*next)(const void *, Dl_info *);
  if (!next) next = (int (*)(const void *, Dl_info *))dlsym(RTLD_NEXT, "dladdr");
  return next ? next(address, info) : 0;
}

__attribute__((constructor)) static void load_tracer(void) {
  static int is_tried;
  const int suffix = sizeof "-preload.so" - 1, earlier_errno = errno;
  Dl_info own;
  char path[PATH_MAX];
  // A library that does not need the C library may start before it. `dlopen` would then start the
  // C library itself, without the program's environment.
  if (!environ) return;
  if (is_tried++ || !next_dladdr(&is_tried, &own) || (int)strlen(own.dli_fname) < suffix) return;
  snprintf(path, sizeof path, "%.*s.so", (int)strlen(own.dli_fname) - suffix, own.dli_fname);
  void *tracer = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (tracer) {
    exiting = (void (*)(void))dlsym(tracer, "wavetap_exiting");
    wrapped_function = (const void *(*)(const void *, const char **))dlsym(tracer, "wavetap_wrapped_function");
    library_loaded = (void (*)(void))dlsym(tracer, "wavetap_library_loaded");
  }
  // The program must not mistake our errors for its own.
  dlerror();
  errno = earlier_errno;
}

// The start-up code of every shared library calls `__gmon_start__`, if it is defined. At that point
// the library and its dependencies are relocated, and its constructors have not run yet. The symbol
// has a non-default version, so that start-up code binds to it and `dlsym` does not find it.
__asm__(".symver on_library_start, __gmon_start__@WAVETAP");
void on_library_start(void) {
  load_tracer();
  if (library_loaded) library_loaded();
}

// A program may call `dladdr` on a wrapped function to locate its ROCm. It must get the original
// library, not the tracer.
int dladdr(const void *address, Dl_info *info) {
  const char *name;
  const void *original = wrapped_function ? wrapped_function(address, &name) : NULL;
  const int is_found = next_dladdr(original ? original : address, info);
  if (original && is_found) info->dli_sname = name, info->dli_saddr = (void *)address;
  return is_found;
}

// `_exit` runs no exit handlers, and the workers of Python's `multiprocessing` end with it.
void _exit(int status) {
  if (exiting) exiting();
  for (;;) syscall(SYS_exit_group, status);
}

void _Exit(int status) { _exit(status); }
