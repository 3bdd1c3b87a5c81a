#include "runtime/mpi/library.h"

#include <dlfcn.h>

// Open MPI's plug-ins look for its names in the global scope.
bool mpi_load(MpiLibrary *mpi, Error *error) {
    void *library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_GLOBAL);
    bool is_whole = library;
#define FIND(name) is_whole = is_whole && (mpi->name = (__typeof__(name) *)dlsym(library, #name));
    MPI_FUNCTIONS(FIND)
    MPI_OBJECTS(FIND)
#undef FIND
    return is_whole || FAIL(error,
                            "a launcher started several ranks, but Open MPI cannot be loaded (%s). Install it on every "
                            "machine, as with apt-get install openmpi-bin, or put its folder on LD_LIBRARY_PATH",
                            dlerror());
}

bool mpi_check(const MpiLibrary *mpi, int result, Error *error) {
    if (result == MPI_SUCCESS)
        return true;
    char meaning[MPI_MAX_ERROR_STRING] = "";
    int length;
    mpi->MPI_Error_string(result, meaning, &length);
    return FAIL(error, "MPI failed: %s", meaning);
}
