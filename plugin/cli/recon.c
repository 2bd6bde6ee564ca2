#include "plugin/cli/commands.h"
#include "plugin/cli/reconstruction.h"

static int run(int argc, char **argv) {
    Reconstruction job;
    int metric = METRIC_PSNR;
    Option options[2 + RECONSTRUCTION_OPTIONS] = {
        {"method", "M", "for series 2 (default cosign, if the scan is undersampled)", .integer = &job.method,
         .choices = METHOD_NAMES},
        {"metric", "Q", "to certify (default psnr)", .integer = &metric, .choices = METRIC_NAMES},
    };
    reconstruction_declare(&job, options + 2);
    Inputs inputs = options_parse(&RECON_COMMAND, options, COUNT(options), argc, argv);
    job.request.goal.metric = metric;
    job.certify = certification_of_scan;
    return reconstruction_run(&job, &RECON_COMMAND, inputs.items[0]);
}

const Command RECON_COMMAND = {
    "recon",
    "INPUT -o DIR [options]",
    "Reconstructs an ISMRMRD file into DICOM. Series 1 is the direct image, series 2 the method's image,\n"
    "and series 3 the standard deviation of posterior samples. With a calibration, a scan whose sampling\n"
    "is one of its rounds gets a certificate.",
    "  conrecon recon scan.h5 -o images\n"
    "  conrecon recon scan.h5 -o images-tv --method tv\n"
    "  conrecon recon ct.h5 -o smooth --method direct --filter hann\n"
    "  conrecon recon scan.h5 -o certified --calibration brain.json\n",
    1,
    1,
    run};
