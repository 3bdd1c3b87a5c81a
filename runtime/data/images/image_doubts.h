// Ways in which an image that decodes may still not give the pixels that its user expects.
#pragma once

#include <stdio.h>

typedef enum { DOUBT_TRANSPARENCY, DOUBT_16_BITS, DOUBT_PALETTE_AS_GREY, DOUBT_STRAY_BYTES, DOUBT_COUNT } ImageDoubt;

typedef unsigned ImageDoubts; // a mask of those

void image_doubt_tell(ImageDoubt doubt, const char *image, FILE *notes);

// EXIF has eight orientations. The later ones swap the sides.
enum { EXIF_UPRIGHT = 1, EXIF_FIRST_TRANSPOSED = 5 };
