// One cell's text as a key, a time and a number.
#include "runtime/data/values/instant_text.h"
#include "runtime/data/values/key.h"
#include "runtime/data/values/number.h"
#include "tests/fuzz/fuzzer.h"

#include <stdlib.h>

enum { MOST_EXACT_BYTES = 64 };

static void check_number(Span text) {
    double scanned;
    char whole[MOST_EXACT_BYTES + 1];
    if (text.length > MOST_EXACT_BYTES || number_scan(text.text, span_end(text), '.', &scanned) != span_end(text) ||
        !(fabs(scanned) > 1e-100 && fabs(scanned) < 1e100))
        return;
    snprintf(whole, sizeof whole, "%.*s", (int)text.length, text.text);
    if (number_exact(text, scanned) != strtod(whole, NULL))
        abort();
}

static bool check_time(const Cell *cell, Error *error) {
    Instant instant, again;
    Description room;
    bool has_date;
    if (!cell_instant(cell, (TimeStyle){"%d.%m.%Y %H:%M:%S,%f %z", 1000}, &instant, &has_date, error))
        return false;
    int64_t year = instant_to_civil(instant).year;
    bool reads_back = instant_from_iso(instant_spell(instant, &room), &again) && again.seconds == instant.seconds &&
                      again.nanoseconds == instant.nanoseconds;
    if (year >= 0 && year <= 9999 && !reads_back)
        abort();
    return true;
}

// "read" means that it is a time, as any plain number is.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Cell cell = cell_of(CELL_QUOTED, (Span){(const char *)bytes, (int64_t)size});
    Key key = {0};
    Error error = {0};
    check_number(cell.span);
    puts(cell_key(&cell, true, &key, &error) && check_time(&cell, &error) ? "read" : error.message);
    key_free(&key);
    return FUZZ_DONE;
}
