/* A calibration that opens is also put to use. */
#include "calibration/certifier.h"
#include "calibration/file.h"
#include "calibration/novelty.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Error error;
    Calibration calibration = {0};
    bool read = calibration_read(as_file(bytes, size), &calibration, &error) && calibration.subject_count;
    for (int task = NO_TASK; read && task < calibration.shape.tasks; task++) {
        Certifier certifier;
        Goal goal = {(Rule)(size % 3), (Metric)(size / 3 % METRICS), task, (IntervalMethod)(size / 9 % 3), 30, 0.4, 0};
        if (certifier_init(&certifier, &goal, calibration.subjects, calibration.subject_count, calibration.shape))
            certifier_judge(&certifier, calibration.subjects, calibration.shape.rounds - 1);
        novelty_p_value(calibration.subjects, calibration.subject_count, calibration.subjects->descriptors);
    }
    calibration_close(&calibration);
    return 0;
}
