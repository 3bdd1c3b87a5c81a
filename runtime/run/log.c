#include "runtime/run/log.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "runtime/run/curves_page.h"

static const double EVENTS_INTERVAL = 1, PAGE_INTERVAL = 10; // in seconds

json_t *json_measure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static double number_at(const json_t *line, const char *key) {
    return json_number_value(json_object_get(line, key));
}

static bool add_to_views(RunLog *log, json_t *line, Error *error) {
    int64_t step = json_integer_value(json_object_get(line, "step"));
    log->seconds = number_at(line, "seconds");
    for (void *at = json_object_iter(line); at; at = json_object_iter_next(line, at)) {
        const char *key = json_object_iter_key(at);
        double value;
        if (find_charted_value(key, json_object_iter_value(at), &value))
            events_write_scalar(&log->events, log->wall_start + log->seconds, step, key, value);
    }
    return curves_add_line(&log->curves, line, error);
}

static bool write_page(const RunLog *log, bool is_running, Error *error) {
    return curves_page_write(&(CurvesPage){log->title, &log->curves, 1, is_running}, log->folder->page, error);
}

// A page that cannot be written is no reason to stop before the next checkpoint. log_finish reports it.
static void renew_page(const RunLog *log) {
    write_page(log, true, &(Error){0});
}

// Reads the whole lines from the start while they belong to the run, and sets `bytes` and `seconds` from them.
static bool read_kept_lines(RunLog *log, int64_t logged_step, int64_t validated_step, Error *error) {
    char *text = NULL;
    size_t capacity = 0;
    bool is_kept = logged_step || validated_step;
    bool ok = fseek(log->folder->log, 0, SEEK_SET) == 0 || FAIL_ERRNO(error, "cannot read %s", log->folder->log_path);
    log->bytes = 0;
    for (ssize_t length; ok && is_kept && (length = getline(&text, &capacity, log->folder->log)) > 0;) {
        json_t *line = json_loadb(text, length, 0, NULL);
        double last_step = (double)(json_object_get(line, "loss") ? logged_step : validated_step);
        // A line that someone else put there is left alone.
        is_kept = text[length - 1] == '\n' && number_at(line, "step") <= last_step;
        if (number_at(line, "log_format") > LOG_FORMAT)
            ok = FAIL(error, "%s has format version %g, and this executable writes version %d", log->folder->log_path,
                      number_at(line, "log_format"), LOG_FORMAT);
        log->bytes += is_kept ? length : 0;
        if (ok && is_kept && json_object_get(line, "seconds")) {
            log->seconds = number_at(line, "seconds");
            ok = !log->events.stream || add_to_views(log, line, error);
        }
        json_decref(line);
    }
    free(text);
    return ok && (!ferror(log->folder->log) || FAIL_ERRNO(error, "cannot read %s", log->folder->log_path));
}

bool log_open(RunLog *log, const RunFolder *folder, const char *title, int64_t logged_step, int64_t validated_step,
              Error *error) {
    *log = (RunLog){.folder = folder, .title = title, .page_written = clock_seconds()};
    // The first reading finds how long the run has been going, which dates the events of the second.
    if (!read_kept_lines(log, logged_step, validated_step, error) || !folder_clear_events(folder, error))
        return false;
    if (ftruncate(fileno(folder->log), log->bytes) != 0)
        return FAIL_ERRNO(error, "cannot write %s", folder->log_path);
    log->wall_start = (double)time(NULL) - log->seconds;
    FILE *stream = fopen(folder->events, "we");
    if (!stream)
        return FAIL_ERRNO(error, "cannot write %s", folder->events);
    events_start(&log->events, stream, log->wall_start);
    if (!read_kept_lines(log, logged_step, validated_step, error))
        return false;
    renew_page(log);
    return true;
}

void log_close(RunLog *log) {
    if (log->events.stream)
        fclose(log->events.stream);
    curves_free(&log->curves);
    *log = (RunLog){0};
}

static bool append_text(RunLog *log, const char *text, int64_t length, Error *error) {
    int descriptor = fileno(log->folder->log);
    for (int64_t done = 0; done < length;) {
        ssize_t count = write(descriptor, text + done, length - done);
        if (count < 0 && errno != EINTR) {
            error_format_errno(error, "cannot write %s", log->folder->log_path);
            if (ftruncate(descriptor, log->bytes) != 0)
                error_append(error, "; --resume will mend its last line");
            return false;
        }
        done += count > 0 ? count : 0;
    }
    log->bytes += length;
    return true;
}

static bool flush_events(RunLog *log, Error *error) {
    log->events_flushed = clock_seconds();
    return (fflush(log->events.stream) == 0 && !ferror(log->events.stream)) ||
           FAIL_ERRNO(error, "cannot write %s", log->folder->events);
}

static bool refresh_views(RunLog *log, Error *error) {
    double now = clock_seconds();
    if (now - log->events_flushed >= EVENTS_INTERVAL && !flush_events(log, error))
        return false;
    if (now - log->page_written < PAGE_INTERVAL)
        return true;
    log->page_written = now;
    renew_page(log);
    return true;
}

bool log_write(RunLog *log, json_t *line, Error *error) {
    if (!log->bytes)
        json_object_set_new(line, "log_format", json_integer(LOG_FORMAT));
    char *text = json_dumps(line, JSON_STYLE);
    bool ok = text || FAIL_OUT_OF_MEMORY(error);
    if (ok) {
        int64_t length = (int64_t)strlen(text);
        text[length] = '\n';
        ok = append_text(log, text, length + 1, error) && add_to_views(log, line, error) && refresh_views(log, error);
    }
    free(text);
    json_decref(line);
    return ok;
}

bool log_sync(RunLog *log, Error *error) {
    return fdatasync(fileno(log->folder->log)) == 0 || FAIL_ERRNO(error, "cannot write %s", log->folder->log_path);
}

bool log_finish(RunLog *log, Error *error) {
    return flush_events(log, error) && write_page(log, false, error);
}

bool log_read_curves(const char *path, Curves *curves, Error *error) {
    FILE *stream = fopen(path, "re");
    if (!stream)
        return FAIL_ERRNO(error, "cannot open %s", path);
    char *text = NULL;
    size_t capacity = 0;
    bool ok = true;
    for (ssize_t length; ok && (length = getline(&text, &capacity, stream)) > 0;) {
        json_t *line = json_loadb(text, length, 0, NULL); // NULL for a torn one
        if (number_at(line, "log_format") > LOG_FORMAT)
            ok = FAIL(error, "%s has format version %g, and this executable reads version %d", path,
                      number_at(line, "log_format"), LOG_FORMAT);
        else if (number_at(line, "step") > 0)
            ok = curves_add_line(curves, line, error);
        json_decref(line);
    }
    ok = ok && (!ferror(stream) || FAIL_ERRNO(error, "cannot read %s", path)) &&
         (curves->count > 0 || FAIL(error, "%s has no line of a run's log, with a step and a loss", path));
    free(text);
    fclose(stream);
    return ok;
}
