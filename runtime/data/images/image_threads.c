#include "runtime/data/images/image_threads.h"

#include "common/macros.h"
#include "runtime/data/images/image_column.h"
#include "runtime/data/images/image_support.h"
#include "runtime/thread.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct {
    const Target *target;
    const int64_t *rows;
    uint8_t *pixels;
    int64_t count; // a fault lowers it to the place of the image at fault
    int64_t taken;
    Error *error;
    ImageDoubts doubts;
    int64_t first_in_doubt[DOUBT_COUNT]; // for each of those
} Work;

struct ImageThreads {
    const DatasetRequest *request;
    ImageDoubts told;
    int unhurried_count, helper_count;
    pthread_mutex_t lock; // over all that follows
    pthread_cond_t has_work, is_idle;
    Work work;
    int busy_helpers;
    bool is_hurried, is_closing;
    pthread_t helpers[];
};

static bool decode_row(const ImageThreads *threads, const Target *target, int64_t row, uint8_t *pixels,
                       ImageDoubts *doubts, Error *error) {
    EncodedImage image;
    bool ok = encoded_image_open(target, row, &image, error) &&
              (!image.bytes.store || threads->request->images->decode(image.bytes, target, pixels, doubts, error) ||
               encoded_image_blame(&image, error));
    encoded_image_close(&image);
    return ok;
}

// Called with the lock, which it lets go of meanwhile.
static void decode_next(ImageThreads *threads) {
    Work *work = &threads->work;
    int64_t i = work->taken++;
    Error error;
    ImageDoubts doubts = 0;
    pthread_mutex_unlock(&threads->lock);
    bool ok = decode_row(threads, work->target, work->rows[i], work->pixels + i * work->target->column.row_bytes,
                         &doubts, &error);
    pthread_mutex_lock(&threads->lock);
    FOR_BITS (doubt, doubts)
        if (!HAS_BIT(work->doubts, doubt) || i < work->first_in_doubt[doubt])
            work->first_in_doubt[doubt] = i;
    work->doubts |= doubts;
    if (!ok && i < work->count) {
        work->count = i;
        *work->error = error;
    }
}

static void *run_helper(void *argument) {
    ImageThreads *threads = argument;
    pthread_mutex_lock(&threads->lock);
    while (!threads->is_closing) {
        bool has_core = threads->is_hurried || 1 + threads->busy_helpers < threads->unhurried_count;
        if (!has_core || threads->work.taken >= threads->work.count) {
            pthread_cond_wait(&threads->has_work, &threads->lock);
            continue;
        }
        threads->busy_helpers++;
        decode_next(threads);
        if (--threads->busy_helpers == 0)
            pthread_cond_signal(&threads->is_idle);
    }
    pthread_mutex_unlock(&threads->lock);
    return NULL;
}

int64_t image_threads_try(ImageThreads *threads, const Target *target, const int64_t *rows, int64_t count,
                          uint8_t *pixels, Error *error) {
    pthread_mutex_lock(&threads->lock);
    threads->work = (Work){target, rows, pixels, count, .error = error};
    if (threads->is_hurried || threads->unhurried_count > 1)
        pthread_cond_broadcast(&threads->has_work);
    while (threads->work.taken < threads->work.count)
        decode_next(threads);
    while (threads->busy_helpers > 0)
        pthread_cond_wait(&threads->is_idle, &threads->lock);
    int64_t decoded = threads->work.count;
    pthread_mutex_unlock(&threads->lock);
    return decoded;
}

// The helpers are idle, so the work needs no lock.
static bool tell_of_new_doubts(ImageThreads *threads, Error *error) {
    const Work *work = &threads->work;
    FOR_BITS (doubt, work->doubts & ~threads->told) {
        EncodedImage image;
        bool ok = encoded_image_open(work->target, work->rows[work->first_in_doubt[doubt]], &image, error);
        encoded_image_close(&image);
        if (!ok)
            return false;
        image_doubt_tell(doubt, encoded_image_name(&image).text, threads->request->notes);
    }
    threads->told |= work->doubts;
    return true;
}

bool image_threads_run(ImageThreads *threads, const Target *target, const int64_t *rows, int64_t count, uint8_t *pixels,
                       Error *error) {
    if (image_threads_try(threads, target, rows, count, pixels, error) == count)
        return tell_of_new_doubts(threads, error);
    if (!threads->request->options->skips_unreadable)
        error_append(error, "; --unreadable-images skip names every such image first, and leaves their rows out");
    return false;
}

void image_threads_hurry(ImageThreads *threads, bool is_hurried) {
    pthread_mutex_lock(&threads->lock);
    threads->is_hurried = is_hurried;
    if (is_hurried && threads->work.taken < threads->work.count)
        pthread_cond_broadcast(&threads->has_work);
    pthread_mutex_unlock(&threads->lock);
}

// If some helpers cannot be started, the others do their work.
ImageThreads *image_threads_open(const DatasetRequest *request, int count, int unhurried_count, Error *error) {
    ImageThreads *threads = allocate(1, sizeof *threads + count * sizeof(pthread_t), error);
    if (!threads)
        return NULL;
    threads->request = request;
    threads->unhurried_count = unhurried_count;
    pthread_mutex_init(&threads->lock, NULL);
    pthread_cond_init(&threads->has_work, NULL);
    pthread_cond_init(&threads->is_idle, NULL);
    while (1 + threads->helper_count < count &&
           start_background_thread(&threads->helpers[threads->helper_count], NULL, run_helper, threads) == 0)
        threads->helper_count++;
    return threads;
}

void image_threads_close(ImageThreads *threads) {
    if (!threads)
        return;
    pthread_mutex_lock(&threads->lock);
    threads->is_closing = true;
    pthread_cond_broadcast(&threads->has_work);
    pthread_mutex_unlock(&threads->lock);
    for (int i = 0; i < threads->helper_count; i++)
        pthread_join(threads->helpers[i], NULL);
    pthread_mutex_destroy(&threads->lock);
    pthread_cond_destroy(&threads->has_work);
    pthread_cond_destroy(&threads->is_idle);
    free(threads);
}
