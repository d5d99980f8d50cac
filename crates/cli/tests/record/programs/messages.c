// Three ranks go through MPI's ways to communicate. Each message has a tag of its own, and that
// many integers.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int out[1000], in[1000], more[1000];

static void point_to_point(int rank, int next, int previous) {
  MPI_Request requests[2];
  MPI_Status status;
  int index, is_done = 0;
  // Rank 1 waits 200 ms for this one.
  if (rank == 0) usleep(200000), MPI_Send(out, 10, MPI_INT, 1, 10, MPI_COMM_WORLD);
  if (rank == 1) MPI_Recv(in, 1000, MPI_INT, 0, 10, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

  MPI_Irecv(in, 1000, MPI_INT, MPI_ANY_SOURCE, 11, MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(out, 11, MPI_INT, next, 11, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

  MPI_Sendrecv(out, 12, MPI_INT, previous, 12, in, 1000, MPI_INT, next, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
  if (status.MPI_TAG != 12 || status.MPI_SOURCE != next) abort();

  MPI_Recv_init(in, 1000, MPI_INT, previous, 13, MPI_COMM_WORLD, &requests[0]);
  MPI_Send_init(out, 13, MPI_INT, next, 13, MPI_COMM_WORLD, &requests[1]);
  for (int round = 0; round < 2; round++) {
    MPI_Startall(2, requests);
    for (int request = 0; request < 2; request++) MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
  }
  for (int request = 0; request < 2; request++) MPI_Request_free(&requests[request]);

  MPI_Irecv(in, 1000, MPI_INT, previous, 14, MPI_COMM_WORLD, &requests[0]);
  MPI_Send(out, 14, MPI_INT, next, 14, MPI_COMM_WORLD);
  while (!is_done) MPI_Test(&requests[0], &is_done, MPI_STATUS_IGNORE);

  MPI_Send(out, 15, MPI_INT, MPI_PROC_NULL, 15, MPI_COMM_WORLD);
  MPI_Irecv(in, 1000, MPI_INT, previous, 16, MPI_COMM_WORLD, &requests[0]);
  MPI_Cancel(&requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

static void collectives(int rank) {
  MPI_Request request;
  const int counts[] = {1, 2, 3}, offsets[] = {0, 1, 3};
  MPI_Bcast(out, 20, MPI_INT, 2, MPI_COMM_WORLD);
  MPI_Allreduce(out, in, 21, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Ialltoall(out, 2, MPI_INT, in, 2, MPI_INT, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  // Only the root's second datatype counts.
  MPI_Gatherv(out, counts[rank], MPI_INT, more, counts, offsets, rank ? MPI_DATATYPE_NULL : MPI_INT, 0, MPI_COMM_WORLD);
}

// In this communicator, ranks 2 and 0 of the world are 0 and 1.
static void among_two(int rank) {
  MPI_Comm pair;
  MPI_Comm_split(MPI_COMM_WORLD, rank == 1 ? MPI_UNDEFINED : 0, -rank, &pair);
  if (pair == MPI_COMM_NULL) return;
  if (rank == 2) MPI_Send(out, 30, MPI_INT, 1, 30, pair);
  if (rank == 0) MPI_Recv(in, 30, MPI_INT, 0, 30, pair, MPI_STATUS_IGNORE);
  MPI_Reduce(out, in, 31, MPI_INT, MPI_SUM, 0, pair);
  MPI_Comm_free(&pair);
}

int main(int count, char **arguments) {
  int rank;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  point_to_point(rank, (rank + 1) % 3, (rank + 2) % 3);
  collectives(rank);
  among_two(rank);
  MPI_Finalize();
  if (rank == 0) puts("done");
}
