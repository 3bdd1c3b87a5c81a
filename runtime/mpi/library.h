// Open MPI, opened at run time, so that a process without a launcher starts at once and needs no MPI at all.
#pragma once

#include <mpi.h>

#include "common/base/error.h"

// clang-format off
#define MPI_FUNCTIONS(X) \
    X(MPI_Init_thread) X(MPI_Finalize) X(MPI_Abort) X(MPI_Comm_rank) X(MPI_Comm_size) X(MPI_Comm_set_errhandler) \
    X(MPI_Error_string) X(MPI_Iallreduce) X(MPI_Iallgatherv) X(MPI_Ibcast) X(MPI_Ibarrier) \
    X(MPI_Isend) X(MPI_Iprobe) X(MPI_Recv) X(MPI_Test) X(MPI_Request_free) X(MPI_Irecv) X(MPI_Igatherv) \
    X(MPI_Comm_dup) X(MPI_Testall)
#define MPI_OBJECTS(X) \
    X(ompi_mpi_comm_world) X(ompi_mpi_errors_return) X(ompi_mpi_byte) X(ompi_mpi_uint8_t) X(ompi_mpi_int32_t) \
    X(ompi_mpi_int64_t) X(ompi_mpi_float) X(ompi_mpi_double) X(ompi_mpi_op_sum)
// clang-format on

typedef struct {
#define DECLARE(name) __typeof__(name) *name;
    MPI_FUNCTIONS(DECLARE)
    MPI_OBJECTS(DECLARE)
#undef DECLARE
} MpiLibrary;

// Constants such as MPI_COMM_WORLD are addresses in the library. This takes them from a variable called `mpi`.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)mpi->global)

// The library stays open, since it runs threads of its own.
bool mpi_load(MpiLibrary *mpi, Error *error);

// True on success. Otherwise the message has the library's account of the failure.
bool mpi_check(const MpiLibrary *mpi, int result, Error *error);
