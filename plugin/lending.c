#include "plugin/lending.h"

#include <stdlib.h>
#include <string.h>

#include "recon/vectors.h"

enum { MOST_FRAMES = 16 }; /* that are pooled for an interleaved calibration */

typedef enum { CALIBRATION, ASIDE, IMAGING } Part;

typedef struct {
    Slice *slice;
    Readouts own; /* before any loan */
    bool has[3];
} Lender;

static bool is_part(const Readout *readout, Part part) {
    return part == CALIBRATION ? readout->calibration : part == ASIDE ? readout->aside : readout->imaging;
}

static bool borrow(Scan *scan, Slice *slice, const Lender *lender, Part part) {
    Readout *readouts = NEW(&scan->arena, Readout, slice->count + lender->own.count);
    if (!readouts)
        return false;
    slice->readouts = memcpy(readouts, slice->readouts, slice->count * sizeof *readouts);
    for (const Readout *lent = lender->own.items; lent < lender->own.items + lender->own.count; lent++)
        if (is_part(lent, part) && lent->channels == readouts->channels) {
            readouts[slice->count] = *lent;
            readouts[slice->count].calibration &= part != IMAGING;
            readouts[slice->count++].imaging = false;
        }
    return true;
}

static int by_number(const void *first, const void *second) {
    const Lender *a = first, *b = second;
    return a->slice->number != b->slice->number ? a->slice->number - b->slice->number
                                                : (a->slice > b->slice) - (a->slice < b->slice);
}

static const Lender *first_with(const Lender *from, const Lender *end, Part part, int channels) {
    for (; from < end; from++)
        if (from->has[part] && from->own.items->channels == channels)
            return from;
    return NULL;
}

static bool same_series(const Slice *a, const Slice *b) {
    return a->first.idx.contrast == b->first.idx.contrast && a->first.idx.set == b->first.idx.set;
}

/* Frames that each skip other lines or spokes make a calibration together. */
static bool pool_frames(Scan *scan, const Lender *borrower, const Lender *from, const Lender *end, Error *error) {
    if (scan->is_part && (scan->header.encoding.frames > 1 || scan->phases.low < scan->phases.high ||
                          scan->repetitions.low < scan->repetitions.high))
        return FAIL(error, "its calibration is not all there yet");
    for (int pooled = 0; from < end && pooled < MOST_FRAMES; from++)
        if (from != borrower && same_series(from->slice, borrower->slice) && ++pooled &&
            !borrow(scan, borrower->slice, from, IMAGING))
            return OUT_OF_MEMORY(error);
    return true;
}

static bool runs_both_ways(Readouts readouts) {
    bool ways[2] = {false};
    for (int i = 0; i < readouts.count; i++)
        ways[readouts.items[i].reversed] |= readouts.items[i].imaging;
    return ways[0] && ways[1];
}

/* `from` to `end` are the frames of the borrower's own slice. A CT detector is the same for every slice, so `anywhere`
 * has the fields of the borrower's row. */
static bool serve(Scan *scan, const Lender *borrower, const Lender *from, const Lender *end, const Lender *anywhere[2],
                  Error *error) {
    Slice *slice = borrower->slice;
    for (Part part = CALIBRATION; part <= ASIDE; part++) {
        const Lender *lender = borrower->has[part] ? NULL : first_with(from, end, part, slice->readouts->channels);
        lender = lender || borrower->has[part] ? lender : anywhere[part];
        bool needed =
            lender && (scan_is_ct(scan) || (part == ASIDE ? runs_both_ways(borrower->own)
                                                          : mri_lacks_calibration(scan_mri(scan), borrower->own)));
        if (needed && !borrow(scan, slice, lender, part))
            return OUT_OF_MEMORY(error);
    }
    return scan_is_ct(scan) || (end - from == 1 && !scan->is_part) ||
           !mri_lacks_calibration(scan_mri(scan), (Readouts){slice->readouts, slice->count}) ||
           pool_frames(scan, borrower, from, end, error);
}

bool lending_share(Scan *scan, Error *error) {
    SCRATCH(scratch);
    int count = scan->slice_count, rows = scan_is_ct(scan) && !scan_ct(scan)->is_cone ? scan->channels : 1;
    Lender *lenders = NEW(&scratch, Lender, count);
    const Lender **fields = NEW(&scratch, const Lender *, (size_t)2 * rows);
    if (scratch.failed)
        return OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++) {
        lenders[i] = (Lender){&scan->slices[i], .own = scan_readouts(scan, i)};
        for (int k = 0; k < 3 * scan->slices[i].count; k++)
            lenders[i].has[k % 3] |= is_part(&scan->slices[i].readouts[k / 3], k % 3);
    }
    qsort(lenders, count, sizeof *lenders, by_number);
    for (int i = 2 * count - 1; scan_is_ct(scan) && i >= 0; i--)
        if (lenders[i / 2].has[i % 2])
            fields[lenders[i / 2].slice->number % rows * 2 + i % 2] = &lenders[i / 2];
    for (Lender *from = lenders, *end = from; from < lenders + count; from = end) {
        while (end < lenders + count && end->slice->number == from->slice->number)
            end++;
        for (const Lender *borrower = from; borrower < end; borrower++)
            if (borrower->has[IMAGING] && !borrower->slice->only_lends &&
                !serve(scan, borrower, from, end, fields + (size_t)2 * (from->slice->number % rows), error))
                return false;
    }
    return true;
}
