#include "plugin/cli/commands.h"
#include "plugin/cli/reconstruction.h"

static int run(int argc, char **argv) {
    Reconstruction job;
    Option options[1 + RECONSTRUCTION_OPTIONS] = {parameters_option(&job.sampler.parameters, "metric")};
    reconstruction_declare(&job, options + 1);
    Inputs inputs = options_parse(&RECON_COMMAND, options, COUNT(options), argc, argv);
    job.certify = certification_of_scan;
    return reconstruction_run(&job, &RECON_COMMAND, inputs.items[0]);
}

const Command RECON_COMMAND = {
    "recon",
    "INPUT -o DIR [options]",
    "Reconstructs an ISMRMRD, Data Exchange or NXtomo file, a DICOM-CT-PD folder, or with - an MRD stream\n"
    "on standard input, into DICOM. "
    "Series 1 is the direct image, series 2 the method's image,\n"
    "and series 3 the standard deviation of posterior samples. With a calibration, a scan whose sampling\n"
    "is one of its rounds gets a certificate.",
    "  conrecon recon scan.h5 -o images\n"
    "  conrecon recon scan.h5 -o images-tv --method tv\n"
    "  conrecon recon ct.h5 -o smooth --method direct --filter hann\n"
    "  conrecon recon scan.h5 -o certified --calibration brain.json\n",
    1,
    1,
    run};
