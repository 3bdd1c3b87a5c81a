#include "runtime/terminal/meter.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/terminal/watcher.h"

enum { MIN_BAR = 5, MAX_BAR = 30 };
static const double TERMINAL_INTERVAL = 0.1, PLAIN_INTERVAL = 5; // in seconds

Meter meter_start(const FILE *messages, const char *unit, int64_t first, int64_t total) {
    const char *terminal = getenv("TERM");
    Meter meter = {
        .unit = unit, .first = first, .total = total, .start = clock_seconds(), .is_shown = messages != NULL};
    meter.is_terminal = !thread_watcher && isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    meter.shown = meter.start;
    return meter;
}

bool meter_advance(Meter *meter, int64_t rows, int64_t tokens) {
    meter->rows += rows;
    meter->tokens += tokens;
    double interval = meter->is_terminal || thread_watcher ? TERMINAL_INTERVAL : PLAIN_INTERVAL;
    return meter->is_shown && clock_seconds() - meter->shown >= interval;
}

static Description describe_duration(double seconds) {
    Description result;
    long whole = lround(fmin(seconds, 1e12));
    if (seconds < 59.5)
        snprintf(result.text, sizeof result.text, "%.*fs", seconds < 10, seconds);
    else if (whole < 3600)
        snprintf(result.text, sizeof result.text, "%ldm%02lds", whole / 60, whole % 60);
    else
        snprintf(result.text, sizeof result.text, "%ldh%02ldm", whole / 3600, whole / 60 % 60);
    return result;
}

static int terminal_width(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

// The bar takes what room the text leaves, and the line never wraps.
static void draw_bar(const Meter *meter, int64_t done, const char *text) {
    int room = terminal_width() - 1, width = MIN(MAX(room - (int)strlen(text) - 3, MIN_BAR), MAX_BAR);
    char bar[MAX_BAR + 1] = {0}, line[512];
    for (int i = 0; i < width; i++)
        bar[i] = (double)(i + 1) * (double)meter->total <= (double)done * width ? '#' : '-';
    snprintf(line, sizeof line, "[%s] %s", bar, text);
    fprintf(stderr, "\r%.*s\033[K", room, line);
}

static void show(Meter *meter, int64_t done, const char *status, bool is_final) {
    meter->shown = clock_seconds();
    double spent = fmax(meter->shown - meter->start, 1e-9);
    double left = spent * (double)(meter->total - done) / (double)MAX(done - meter->first, 1);
    char text[448];
    snprintf(text, sizeof text, "%s %lld/%lld  %.0f %s/s  %s %s%s%s", meter->unit, (long long)done,
             (long long)meter->total, (double)(meter->tokens ? meter->tokens : meter->rows) / spent,
             meter->tokens ? "tokens" : "rows", describe_duration(is_final ? spent : left).text,
             is_final ? "spent" : "left", *status ? "  " : "", status);
    if (thread_watcher && !is_final) {
        thread_watcher->show_progress(thread_watcher, done, meter->total, text);
    } else if (meter->is_terminal) {
        draw_bar(meter, done, text);
        if (is_final)
            fputc('\n', stderr);
    } else {
        note(stderr, "%s", text);
    }
    meter->is_on_screen = meter->is_terminal && !is_final;
}

void meter_show(Meter *meter, int64_t done, const char *status) {
    show(meter, done, status, false);
}

void meter_hide(Meter *meter) {
    if (meter->is_on_screen)
        fputs("\r\033[K", stderr);
    meter->is_on_screen = false;
}

void meter_finish(Meter *meter, int64_t done, const char *status) {
    show(meter, done, status, true);
}
