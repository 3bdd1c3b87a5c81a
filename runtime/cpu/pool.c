// Each thread is dealt a run of tasks, so that it meets the same data in kernel after kernel, and takes from the
// others' runs when its own is done. The caller waits for tasks, never for threads: one that the system has put aside
// holds nothing up unless it is in the middle of a task.
#include "runtime/cpu/pool.h"

#include "common/base/clock.h"
#include "runtime/cpu/shared_run.h"
#include "runtime/thread.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    CACHE_LINE = 128,
    SPINS_PER_ROUND = 256,     // a few microseconds, which is about what waking a thread costs
    ROUNDS_BEFORE_SLEEP = 200, // about a millisecond, which outlasts the gap between two steps
    STACK_BYTES = 8 << 20,
    USUAL_CACHE_BYTES = 512 << 10, // for a system that does not say
};

static const double WATCH_SECONDS = 0.04; // several of the system's time slices
static const double CROWDED_SECONDS =
    0.5; // that a verdict stands, since a thread that sleeps sees little of the others
static const double CROWDED_SHARE =
    0.75; // of the time that a thread was awake: if it ran for less, its core is crowded

// What a thread has seen of its core since it last judged that.
typedef struct {
    double start, asleep; // by the clock
    double ran;           // in all, by the start
    long preemptions;     // likewise
    double crowded_until;
} Watch;

static _Thread_local Watch watch;

typedef struct {
    alignas(CACHE_LINE) SharedRun run; // of tasks
    CpuDevice *cpu;
    void *scratch;
    pthread_t thread;
} Worker;

// Something that threads wait on: it spins at first, and then sleeps.
typedef struct {
    alignas(CACHE_LINE) _Atomic uint32_t value;
    _Atomic uint32_t sleepers;
} Signal;

struct CpuDevice {
    Signal jobs_posted, tasks_left;
    CpuBegin *begin; // or NULL
    CpuTask *task;
    const void *job;
    atomic_bool closing;
    int threads;
    int64_t cache_bytes;
    Worker workers[]; // the first is the caller
};

#if defined(__x86_64__)
static uint64_t flush_denormals(void) {
    uint32_t saved = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(saved | 0x8040u); // flush-to-zero and denormals-are-zero
    return saved;
}

static void restore_float_mode(uint64_t saved) {
    __builtin_ia32_ldmxcsr((uint32_t)saved);
}

static void relax(void) {
    __builtin_ia32_pause();
}
#else
static void restore_float_mode(uint64_t saved) {
    __asm__ volatile("msr fpcr, %0" : : "r"(saved));
}

static uint64_t flush_denormals(void) {
    uint64_t saved;
    __asm__ volatile("mrs %0, fpcr" : "=r"(saved));
    restore_float_mode(saved | 1u << 24); // flush-to-zero
    return saved;
}

static void relax(void) {
    __asm__ volatile("yield");
}
#endif

static bool is_crowded(void) {
    double now = clock_seconds();
    if (now < watch.start + WATCH_SECONDS)
        return now < watch.crowded_until;
    struct rusage usage;
    struct timespec time;
    getrusage(RUSAGE_THREAD, &usage);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    double ran = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec, awake = now - watch.start - watch.asleep;
    bool was_preempted = usage.ru_nivcsw != watch.preemptions; // rather than waiting for a file
    bool is_short = watch.start > 0 && was_preempted && ran - watch.ran < CROWDED_SHARE * awake;
    watch = (Watch){now, 0, ran, usage.ru_nivcsw, is_short ? now + CROWDED_SECONDS : watch.crowded_until};
    return now < watch.crowded_until;
}

// On a crowded core, spinning uses up the thread's share of it, and yielding gives a whole time slice away. A thread
// that sleeps keeps its claim, and gets the core back when it is woken.
static void wait_for_change(Signal *signal, uint32_t seen) {
    for (int round = 0; round < ROUNDS_BEFORE_SLEEP && !(round == 1 && is_crowded()); round++)
        for (int spin = 0; spin < SPINS_PER_ROUND; spin++) {
            if (atomic_load(&signal->value) != seen)
                return;
            relax();
        }
    double start = clock_seconds();
    atomic_fetch_add(&signal->sleepers, 1);
    syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    atomic_fetch_sub(&signal->sleepers, 1);
    watch.asleep += clock_seconds() - start;
}

static void wake_sleepers(Signal *signal) {
    if (atomic_load(&signal->sleepers))
        syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

// The job is read only while holding one of its tasks, so a thread that comes late never sees a stale one.
static void work(Worker *worker) {
    CpuDevice *cpu = worker->cpu;
    uint32_t done = 0;
    for (int i = 0; i < cpu->threads; i++) {
        Worker *owner = &cpu->workers[(worker - cpu->workers + i) % cpu->threads];
        for (int64_t task; (task = take_from_run(&owner->run, i == 0)) != NONE_LEFT; done++) {
            if (!done && cpu->begin)
                cpu->begin(cpu->job, worker->scratch);
            cpu->task(cpu->job, task, worker->scratch);
        }
    }
    if (done && atomic_fetch_sub(&cpu->tasks_left.value, done) == done)
        wake_sleepers(&cpu->tasks_left);
}

static void *worker_main(void *argument) {
    Worker *worker = argument;
    Signal *posted = &worker->cpu->jobs_posted;
    flush_denormals();
    for (;;) {
        uint32_t seen = atomic_load(&posted->value);
        if (atomic_load(&worker->cpu->closing))
            return NULL;
        work(worker);
        wait_for_change(posted, seen);
    }
}

static void post(CpuDevice *cpu) {
    atomic_fetch_add(&cpu->jobs_posted.value, 1);
    wake_sleepers(&cpu->jobs_posted);
}

void cpu_run_tasks(CpuDevice *cpu, CpuTask *task, const void *job, int64_t count) {
    cpu_begin_and_run_tasks(cpu, NULL, task, job, count);
}

void cpu_begin_and_run_tasks(CpuDevice *cpu, CpuBegin *begin, CpuTask *task, const void *job, int64_t count) {
    uint64_t float_mode = flush_denormals();
    if (count == 1 || cpu->threads == 1) {
        if (begin)
            begin(job, cpu->workers[0].scratch);
        for (int64_t i = 0; i < count; i++)
            task(job, i, cpu->workers[0].scratch);
    } else {
        cpu->begin = begin;
        cpu->task = task;
        cpu->job = job;
        atomic_store(&cpu->tasks_left.value, (uint32_t)count);
        for (int i = 0; i < cpu->threads; i++)
            share_run(&cpu->workers[i].run, count * i / cpu->threads, count * (i + 1) / cpu->threads);
        post(cpu);
        work(&cpu->workers[0]);
        for (uint32_t left = atomic_load(&cpu->tasks_left.value); left; left = atomic_load(&cpu->tasks_left.value))
            wait_for_change(&cpu->tasks_left, left);
    }
    restore_float_mode(float_mode);
}

int cpu_thread_count(const CpuDevice *cpu) {
    return cpu->threads;
}

int64_t cpu_cache_bytes(const CpuDevice *cpu) {
    return cpu->cache_bytes > 0 ? cpu->cache_bytes : USUAL_CACHE_BYTES;
}

static void stop_workers(CpuDevice *cpu, int started) {
    atomic_store(&cpu->closing, true);
    post(cpu);
    for (int i = 1; i < started; i++)
        pthread_join(cpu->workers[i].thread, NULL);
    free(cpu);
}

static int start_worker(Worker *worker) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int failure = start_background_thread(&worker->thread, &attributes, worker_main, worker);
    pthread_attr_destroy(&attributes);
    return failure;
}

CpuDevice *cpu_open(int threads, void *scratch, int64_t scratch_bytes_each) {
    size_t bytes = sizeof(CpuDevice) + (size_t)threads * sizeof(Worker);
    CpuDevice *cpu = aligned_alloc(CACHE_LINE, bytes);
    if (!cpu)
        return NULL;
    memset(cpu, 0, bytes);
    cpu->threads = threads;
    cpu->cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    for (int i = 0; i < threads; i++) {
        cpu->workers[i].cpu = cpu;
        cpu->workers[i].scratch = scratch_bytes_each ? (char *)scratch + i * scratch_bytes_each : NULL;
    }
    for (int i = 1; i < threads; i++) {
        int failure = start_worker(&cpu->workers[i]);
        if (failure) {
            stop_workers(cpu, i);
            errno = failure;
            return NULL;
        }
    }
    return cpu;
}

void cpu_close(CpuDevice *cpu) {
    if (cpu)
        stop_workers(cpu, cpu->threads);
}
