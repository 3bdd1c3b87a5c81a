"""Running executables on the simulated GPU, and reading what it counted."""

import json

import pytest


def simulator(build, **settings):
    """The environment that selects the simulated GPU: `devices=2` sets GPUSIM_DEVICES. Skips the test without one.

    devices           how many, up to 16. The default is 1, and with 0 cuInit finds none.
    memory            of each; 8G by default
    capability        80 by default. PTX for a later one is refused.
    driver_version    12040 acts a driver for CUDA 12.4, which refuses newer PTX
    cublas_version, nccl_version
                      what those libraries say; like the driver's, their headers' by default
    init_error        what cuInit gives: 34 for the stub library, 803 for a half-updated driver
    context_error     what cuDevicePrimaryCtxRetain gives: 46 for a device that another program holds
    cublas_error, nccl_error
                      what making a handle, or a communicator, gives
    nccl_unreachable  with 1, making a communicator never ends
    nccl_memory       what a communicator takes of its device
    nccl_timeout      the seconds that a rank may wait for the others; 120 by default
    cudnn_device      a file that describes a GPU, for which NVIDIA's own cuDNN then plans
    report            a file to which the counts are appended at exit
    faulty_device     the one to which the next four apply; 0 by default
    failing_launch    its kernel of this number, from 1, fails. Later waits and launches there give error 719.
    stalling_launch   that kernel is held for stall_seconds, or else for ever
    spoiling_launch   its captured kernel of this number finds the capture invalidated, as if by another thread
    faults            such as "wrong:cublasLt,crash:attention": each kind, for the kernels and calls with such a name

    The kinds of fault reach each fallback of the self-checks:

    wrong, unwritten  one element of the first result becomes 1,000, or keeps what it had
    coarse            every element loses the bits that TF32 lacks
    unrepeatable      one bit differs in every other run
    overrun           the byte after the tensor is written
    crash             the device fails
    refused           a product, cudnnCreate, cudnnBackendFinalize of a plan or cudnnBackendExecute gives an error
    unplanned         cuBLASLt's heuristic finds no algorithm
    unopened          cublasLtCreate fails

    CUDA_VISIBLE_DEVICES and NCCL_HOSTID work as they do with NVIDIA's libraries. To act a machine without cuBLAS or
    NCCL, use a folder with only libcuda.so.1, and an empty file with the other library's name.
    """
    folder = build / "gpusim"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("the simulated GPU needs the CUDA toolkit")
    # With nowhere to remember its self-checks, no run depends on an earlier one.
    environment = {"LD_LIBRARY_PATH": folder, "XDG_CACHE_HOME": "/dev/null"}
    return environment | {f"GPUSIM_{name.upper()}": value for name, value in settings.items()}


def has_nccl(build):
    return (build / "gpusim/libnccl.so.2").exists()


def require_nccl(build):
    if not has_nccl(build):
        pytest.skip("the simulated NCCL needs nccl.h")


def read_report(path, kind):
    """The lines of one kind from the file that `report=` named. Each has its `process`.

    A "step" is what a `device` was given since its previous graph launch, up to and with this one. A "total" is a
    device's whole run, with its `peak_bytes`. A "kernel" is all launches of the one with that `name`. The counts:

    launches, products, tf32_products, convolutions, collectives, graph_launches
                          kernels, cuBLAS calls, those of them in TF32, cuDNN calls, NCCL calls, graphs
    instantiations        graphs that were made ready to launch
    product_flops, tensor_core_flops, fma_flops
                          the arithmetic of library calls and mma, of tensor cores, and of kernels' multiply-adds
    bytes_moved           the distinct bytes that each kernel or library call reads, and those that it writes
    host_waits, throttle_waits
                          calls that synchronise: those that leave no kernel or product queued, and the others
    allocations           calls that take device or pinned memory
    bytes_to_device, bytes_to_host, bytes_on_device, pageable_bytes
                          copies, and the part whose host side was not pinned
    collective_bytes      the rank's element counts times their sizes
    load_bytes, store_bytes
                          kernels' accesses to global memory. An atomic counts as a store.
    load_sectors, store_sectors
                          the 32-byte sectors that each warp's instruction touches
    bank_conflicts, matrix_bank_conflicts
                          the further turns that accesses to shared memory take, and those of ldmatrix alone
    warp_instructions     interpreted instructions, which are not a GPU's
    undescribed_pointers  pointer arguments that were checked only against their allocation
    """
    return [line for line in map(json.loads, path.read_text().splitlines()) if line["kind"] == kind]
