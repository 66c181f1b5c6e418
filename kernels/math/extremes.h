// The larger and the smaller of two real numbers, or NaN if either is.
#pragma once

#define TR_LARGER(a, b) ((((a) < (b)) | ((b) != (b))) ? (b) : (a))
#define TR_SMALLER(a, b) ((((b) < (a)) | ((b) != (b))) ? (b) : (a))
