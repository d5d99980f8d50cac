// What a rank needs to join a communicator of real RCCL.
#include <hip/hip_runtime.h>
#include <rccl/rccl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

// Ends the program if a call of HIP or RCCL fails. In both, 0 is success.
#define CHECK(call) check(call, #call)

static inline void check(int status, const char *call) {
  if (status == 0) return;
  fprintf(stderr, "%s gave %d\n", call, status);
  exit(1);
}

static inline int launcher_variable(const char *open_mpi, const char *slurm) {
  const char *value = getenv(open_mpi) ? getenv(open_mpi) : getenv(slurm);
  return value ? atoi(value) : 0;
}

static inline int world_rank() { return launcher_variable("OMPI_COMM_WORLD_RANK", "SLURM_PROCID"); }
static inline int world_size() { return launcher_variable("OMPI_COMM_WORLD_SIZE", "SLURM_NTASKS"); }

// Rank 0 makes the id and leaves it in the working folder for the others. A folder serves one job.
static inline ncclUniqueId shared_id() {
  ncclUniqueId id;
  if (world_rank() == 0) {
    CHECK(ncclGetUniqueId(&id));
    std::ofstream("id.new").write(id.internal, sizeof id);
    CHECK(rename("id.new", "id"));
  }
  while (!std::ifstream("id").read(id.internal, sizeof id)) usleep(10000);
  return id;
}

// On the current GPU, and large enough for any collective of the tests.
static inline void *device_buffer() {
  void *buffer;
  CHECK(hipMalloc(&buffer, 16 << 20));
  return buffer;
}
