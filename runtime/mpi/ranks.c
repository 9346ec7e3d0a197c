// The only code that knows MPI. Its libraries share no binary interface, so gradc carries this file as text, and the
// user's mpicc compiles it.
#include "abi.h"

#include <mpi.h>
#include <stdlib.h>

// MPI counts in ints.
enum { most_in_a_call = 1 << 28 };

static int part_of(int64_t left) { return left < most_in_a_call ? (int)left : most_in_a_call; }

static void abort_unless_left(void) {
  int left = 0;
  MPI_Finalized(&left);
  if (!left)
    MPI_Abort(MPI_COMM_WORLD, 1);
}

void gradc_ranks_join(int *rank, int *count, int *neighbours) {
  int provided = 0;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  atexit(abort_unless_left);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, count);
  MPI_Comm machine;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, neighbours);
  MPI_Comm_free(&machine);
}

void gradc_ranks_leave(void) { MPI_Finalize(); }

void gradc_ranks_combine(void *values, int64_t count, enum gradc_combination how) {
  int64_t size = how == gradc_sum_float32 ? sizeof(float) : sizeof(double);
  for (int64_t done = 0; done < count; done += most_in_a_call)
    MPI_Allreduce(MPI_IN_PLACE, (char *)values + done * size, part_of(count - done),
                  how == gradc_sum_float32 ? MPI_FLOAT : MPI_DOUBLE, how == gradc_max_float64 ? MPI_MAX : MPI_SUM,
                  MPI_COMM_WORLD);
}

void gradc_ranks_broadcast(void *data, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += most_in_a_call)
    MPI_Bcast((char *)data + done, part_of(bytes - done), MPI_BYTE, 0, MPI_COMM_WORLD);
}
