#include "runtime/data/images/image_doubts.h"

#include "common/base/error.h"

static const char *const WARNINGS[] = {
    [DOUBT_TRANSPARENCY] =
        "its transparency is dropped, so the colours beneath show, and a picture drawn on nothing may "
        "vanish; save it on a background",
    [DOUBT_16_BITS] =
        "the lower 8 of its 16 bits are dropped, so values under 256 become 0; scale it to 8 bits, or give "
        "the values as an f32 array",
    [DOUBT_PALETTE_AS_GREY] = "it is read as the brightness of its palette's colours, not as their numbers; if it is a "
                              "mask of classes, read it with label_image",
    [DOUBT_STRAY_BYTES] =
        "it decodes whole, but has stray bytes after some of its pixels, as a damaged file may; check "
        "that it looks right",
};

void image_doubt_tell(ImageDoubt doubt, const char *image, FILE *notes) {
    note(notes, "warning: %s: %s. Other such images are not named", image, WARNINGS[doubt]);
}
