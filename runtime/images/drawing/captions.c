#include "runtime/images/drawing/captions.h"

#include "common/bytes/unicode.h"
#include "common/macros.h"
#include "runtime/images/drawing/font.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { MOST_NAME_CHARACTERS = 28, LEAST_PICTURE_SIDE = 48, PIXELS_PER_DOT = 600, MARGIN = 1 };

Caption caption_of_class(const LabelMap *names, int64_t label) {
    Span name = names && label >= 0 && label < label_map_count(names) ? label_map_name(names, label) : span_of("");
    uint8_t *plain = NULL;
    int64_t length = utf8proc_map((const uint8_t *)name.text, name.length, &plain,
                                  UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_STRIPMARK);
    Caption caption = {0};
    int64_t shown = 0;
    for (int64_t i = 0, count = 0; i < length && count < MOST_NAME_CHARACTERS; i++) {
        if (!continues_character((char)plain[i]))
            caption.text[count++] = (char)(font_has(plain[i]) ? plain[i] : '?');
        shown += ascii_is_letter((char)plain[i]) || ascii_is_digit((char)plain[i]);
    }
    if (length <= 0 || (shown == 0 && strchr(caption.text, '?')))
        snprintf(caption.text, sizeof caption.text, "#%jd", label);
    free(plain);
    return caption;
}

// The side of one of the font's pixels.
static int64_t dot_side(Planes planes) {
    return 1 + MIN(planes.width, planes.height) / PIXELS_PER_DOT;
}

ImageSize caption_size(Planes planes, const Caption *caption) {
    int64_t length = (int64_t)strlen(caption->text), dot = dot_side(planes);
    if (length == 0 || MIN(planes.width, planes.height) < LEAST_PICTURE_SIDE)
        return (ImageSize){0};
    return (ImageSize){dot * (length * (GLYPH_WIDTH + MARGIN) + MARGIN), dot * (GLYPH_HEIGHT + 2 * MARGIN)};
}

void caption_draw(Planes planes, const Caption *caption, int64_t left, int64_t top, Colour paper) {
    ImageSize size = caption_size(planes, caption);
    left = MAX(MIN(left, planes.width - size.width), 0);
    top = MAX(MIN(top, planes.height - size.height), 0);
    fill_rectangle(planes, left, top, size, paper);
    int64_t dot = dot_side(planes);
    for (int64_t i = 0; size.width > 0 && caption->text[i]; i++)
        for (int y = 0; y < GLYPH_HEIGHT; y++)
            for (int x = 0; x < GLYPH_WIDTH; x++)
                if (font_inks(caption->text[i], x, y))
                    fill_rectangle(planes, left + dot * (MARGIN + i * (GLYPH_WIDTH + MARGIN) + x),
                                   top + dot * (MARGIN + y), (ImageSize){dot, dot}, contrasting_colour(paper));
}
