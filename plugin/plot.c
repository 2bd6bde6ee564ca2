#include "plugin/plot.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { WIDTH = 640, HEIGHT = 380, LEFT = 70, RIGHT = 610, TOP = 50, BOTTOM = 310, TICKS = 5 };
static const char ESTIMATE_COLOUR[] = "#777", BOUND_COLOUR[] = "#0b62a4", TARGET_COLOUR[] = "#b2301e";

typedef struct {
    FILE *file;
    const Output *output;
    double low, high;
} Plot;

/* For a width there is no estimate apart from the bound. */
static double expected(const Plot *plot, int round) {
    const RoundReport *report = &plot->output->rounds[round];
    return plot->output->goal.task == NO_TASK ? report->estimate : report->width;
}

static int x_of(const Plot *plot, int round) {
    return LEFT + (RIGHT - LEFT) * (2 * round + 1) / (2 * plot->output->round_count);
}
static int y_of(const Plot *plot, double value) {
    return BOTTOM - (int)lround((BOTTOM - TOP) * (value - plot->low) / (plot->high - plot->low));
}

static void label(const Plot *plot, int x, int y, const char *anchor, const char *colour, const char *text) {
    fprintf(plot->file, "<text x='%d' y='%d' text-anchor='%s' fill='%s'>%s</text>\n", x, y, anchor, colour,
            text ? text : "");
}

static void rule(const Plot *plot, double value, const char *colour) {
    fprintf(plot->file, "<path d='M%d %dH%d' stroke='%s'/>\n", LEFT, y_of(plot, value), RIGHT, colour);
}

static void draw_axes(Plot *plot, Arena *arena) {
    const Output *output = plot->output;
    const Goal *goal = &output->goal;
    plot->low = plot->high = goal->target;
    for (int round = 0; round < output->round_count; round++) {
        double bound = output->rounds[round].bound;
        plot->low = fmin(plot->low, fmin(expected(plot, round), bound));
        plot->high = fmax(plot->high, fmax(expected(plot, round), bound));
    }
    double span = fmax(plot->high - plot->low, 0.01 * fabs(goal->target) + 1e-30) / TICKS,
           step = pow(10, floor(log10(span)));
    step *= span > 5 * step ? 10 : span > 2 * step ? 5 : 2;
    plot->low = step * (ceil(plot->low / step - 0.2) - 1);
    plot->high = step * (floor(plot->high / step + 0.2) + 1);
    for (int tick = 0; tick <= lround((plot->high - plot->low) / step); tick++) {
        double value = plot->low + tick * step;
        rule(plot, value, "#e4e4e4");
        label(plot, LEFT - 6, y_of(plot, value) + 4, "end", "#000",
              goal_format(goal, output->series[0].volume->modality, value, false, arena));
    }
    rule(plot, goal->target, TARGET_COLOUR);
    label(plot, LEFT + 4, y_of(plot, goal->target) - 5, "start", TARGET_COLOUR, "target");
    label(plot, LEFT, TOP - 22, "start", "#000",
          goal->task == NO_TASK ? arena_print(arena, "%s of the worst slice", METRIC_NAMES[goal->metric])
                                : "width of the interval");
    label(plot, RIGHT - 150, TOP - 22, "end", ESTIMATE_COLOUR, "&#9675; estimate, no guarantee");
    label(plot, RIGHT, TOP - 22, "end", BOUND_COLOUR, "&#9679; guaranteed bound");
    label(plot, (LEFT + RIGHT) / 2, HEIGHT - 8, "middle", "#000", "round, and share of the full scan");
}

static void draw_round(const Plot *plot, int round, Arena *arena) {
    const RoundReport *report = &plot->output->rounds[round];
    int x = x_of(plot, round);
    label(plot, x, BOTTOM + 18, "middle", "#000", arena_print(arena, "%d", round + 1));
    label(plot, x, BOTTOM + 34, "middle", "#555",
          arena_print(arena, "%.0f%%", 100.0 * report->acquired / report->total));
    if (report->decision != DECISION_CONTINUE)
        label(plot, x, BOTTOM - 8, "middle", "#000", DECISION_NAMES[report->decision]);
    if (!isfinite(expected(plot, round)))
        return;
    int y = y_of(plot, expected(plot, round));
    if (round + 1 < plot->output->round_count && isfinite(expected(plot, round + 1)))
        fprintf(plot->file, "<path d='M%d %dL%d %d' stroke='%s'/>\n", x, y, x_of(plot, round + 1),
                y_of(plot, expected(plot, round + 1)), ESTIMATE_COLOUR);
    fprintf(plot->file, "<circle cx='%d' cy='%d' r='4' fill='#fff' stroke='%s'/>\n", x, y, ESTIMATE_COLOUR);
    if (!isnan(report->bound))
        fprintf(plot->file, "<circle cx='%d' cy='%d' r='5' fill='%s'/>\n", x, y_of(plot, report->bound), BOUND_COLOUR);
}

bool plot_write(const char *path, const Output *output, Error *error) {
    SCRATCH(scratch);
    Plot plot = {fopen(path, "we"), output, 0, 0};
    if (plot.file) {
        fprintf(
            plot.file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='13'>\n"
            "<rect width='100%%' height='100%%' fill='#fff'/>\n",
            WIDTH, HEIGHT);
        draw_axes(&plot, &scratch);
        for (int round = 0; round < output->round_count; round++)
            draw_round(&plot, round, &scratch);
        fputs("</svg>\n", plot.file);
        if (!(ferror(plot.file) | fclose(plot.file)))
            return true;
    }
    return FAIL(error, "cannot write the plot: %s", strerror(errno));
}
