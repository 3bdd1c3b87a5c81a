#include "runtime/images/annotations/annotations.h"

#include "common/macros.h"

static const double ROUNDING_PIXELS = 0.5; // by which an edge may overshoot unremarked

// Another size means that the image was resized or turned after it was annotated, or that the tool ignored EXIF.
bool check_stated_size(Annotations *annotations, double width, double height, const char *field, Error *error) {
    ImageSize image = annotations->image;
    if (width == 0 || height == 0 || image.width == 0)
        return true;
    annotations->has_size = true;
    if (width == (double)image.width && height == (double)image.height)
        return true;
    bool is_swapped = width == (double)image.height && height == (double)image.width;
    return FAIL(error, "its %s is %g x %g, but the image is %jd x %jd when upright, so the boxes are in doubt; %s",
                field, width, height, image.width, image.height,
                is_swapped ? "if they were drawn on the stored pixels, remove the image's EXIF orientation"
                           : "use the image that was annotated, or scale the size and the boxes");
}

bool fit_box(Object *object, ImageSize image, unsigned *oddities, Error *error) {
    for (int axis = 0; axis < 2; axis++) {
        double *low = &object->box[axis], *high = &object->box[axis + 2];
        double slack = ROUNDING_PIXELS / (double)(axis ? image.height : image.width);
        if (*low > *high)
            return FAIL(error, "has a negative %s", axis ? "height" : "width");
        if (!(*low <= 1 && *high >= 0))
            return FAIL(error, "lies outside the image, which is %jd x %jd", image.width, image.height);
        *oddities |= (*low == *high ? BIT(ODD_FLAT) : 0) | (*low < -slack || *high > 1 + slack ? BIT(ODD_CUT) : 0);
        *low = MAX(*low, 0);
        *high = MIN(*high, 1);
    }
    object_corners_from_box(object);
    return true;
}
