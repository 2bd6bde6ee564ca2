#include <stdio.h>
#include <string.h>

#include "plugin/cli/commands.h"
#include "plugin/cli/images.h"
#include "plugin/cli/process.h"
#include "plugin/simulator/phantoms.h"
#include "plugin/simulator/resample.h"
#include "plugin/simulator/simulator.h"
#include "plugin/staging.h"
#include "recon/vectors.h"

static const char PHANTOM_PREFIX[] = "phantom:";

static int run(int argc, char **argv) {
    const char *path = NULL, *choice = NULL;
    CtProtocol ct = {.views = 720};
    MriProtocol mri = SIMULATED_MRI;
    int modality = MODALITY_UNKNOWN, beam = BEAM_PARALLEL, slices = 0, size = 0, seed = 0;
    double extent = 0;
    bool overwrite = false;
    const Option options[] = {
        {"output", "SCAN.h5", "the ISMRMRD file to write", .text = &path, .required = true},
        {"modality", "M", "needed unless DICOM says it", .integer = &modality, .choices = MODALITY_NAMES},
        images_series_option(&choice),
        {"slices", "N", "evenly spread (default: all; 1 for a phantom)", .integer = &slices, .low = 1,
         .high = UINT16_MAX},
        {"extent", "F", "the middle share of the height that they span (default 1; 0.5 for a phantom)",
         .number = &extent, .low = 0.001, .high = 1},
        {"size", "N", "pixels across (default: the image's own; 256 for a phantom)", .integer = &size, .low = 16,
         .high = MAX_MATRIX},
        {"views", "N", "CT (default 720)", .integer = &ct.views, .low = 2, .high = 20000},
        {"beam", "B", "CT (default parallel)", .integer = &beam, .choices = BEAM_NAMES},
        {"photons", "N", "CT: a ray (default 0, no noise)", .number = &ct.photons, .high = 1e12},
        {"accel", "R", "MRI: variable-density undersampling (default 1)", .number = &mri.acceleration, .low = 1,
         .high = 32},
        {"coils", "N", "MRI (default 8)", .integer = &mri.coils, .low = 1, .high = MAX_COILS},
        {"noise", "S", "MRI: over the 99th percentile (default 0.01)", .number = &mri.noise, .high = 10},
        {"seed", "N", "for noise, phase and the random phantom (default 0)", .integer = &seed, .high = INT32_MAX},
        {"overwrite", NULL, "replace SCAN.h5", .flag = &overwrite},
    };
    const char *source = options_parse(&SIMULATE_COMMAND, options, COUNT(options), argc, argv).items[0];
    ct.beam = beam;

    SCRATCH(scratch);
    Error error;
    Volume volume = {.modality = MODALITY_UNKNOWN};
    Random random = {seed};
    bool is_phantom = strncmp(source, PHANTOM_PREFIX, strlen(PHANTOM_PREFIX)) == 0;
    if (!is_phantom && !images_read(source, choice, &scratch, &volume, &(ExportSeries){0}, &error))
        return process_fail(&error);
    if (modality != MODALITY_UNKNOWN)
        volume.modality = modality;
    if (volume.modality == MODALITY_UNKNOWN)
        usage_error(&SIMULATE_COMMAND, "%s does not say whether it is CT or MRI: add --modality ct or --modality mri",
                    source);
    bool ready = true;
    if (is_phantom) {
        size = size ? size : 256;
        int phantom;
        if (!option_set(&(Option){"the phantom", .integer = &phantom, .choices = PHANTOM_NAMES},
                        source + strlen(PHANTOM_PREFIX), &error))
            usage_error(&SIMULATE_COMMAND, "%s", error.message);
        ready = ((double)size * size * slices <= 1 << 30 || FAIL(&error, "the phantom has more than 2^30 voxels")) &&
                (phantom_render(phantom, modality, size, MAX(slices, 1), extent > 0 ? extent : 0.5,
                                random_split(random, 0), &scratch, &volume) ||
                 OUT_OF_MEMORY(&error));
    } else {
        volume_keep_slices(&volume, slices, extent > 0 ? extent : 1);
        ready = !size || volume_resample(&volume, size, &scratch) || OUT_OF_MEMORY(&error);
    }
    process_hold_interrupts(true);
    if (!ready || !staging_write_file(path, overwrite, simulation_write,
                                      &(Simulation){&volume, ct, mri, random_split(random, 1)}, &error))
        return process_fail(&error);
    printf("%s: %s, %d slice%s of %d x %d\n", path, MODALITY_NAMES[volume.modality], volume.slices,
           volume.slices == 1 ? "" : "s", volume.columns, volume.rows);
    return EXIT_DONE;
}

const Command SIMULATE_COMMAND = {
    "simulate",
    "IMAGES -o SCAN.h5 [options]",
    "Makes a raw scan. IMAGES is a folder of DICOM files, or a DICOM, NIfTI or MetaImage file,\n"
    "or phantom:shepp-logan, phantom:water or phantom:random. CT images must be in HU.",
    "  conrecon simulate chest-ct/ --views 23 -o ct.h5\n"
    "  conrecon simulate brain.nii.gz --modality mri --accel 4 --slices 5 -o mri.h5\n"
    "  conrecon simulate phantom:water --modality ct --beam fan-arc --photons 1e5 -o water.h5\n",
    1,
    1,
    run};
